//! The views and SQL.

use std::time::SystemTime;

use rusqlite::types::Value as Cell;
use serde_json::{Value, json};
use tole_core::{
    Direction, Entries, Json, Payload, Reply, Scribe, SessionId, Store, Usage,
    payload::{Notice, Origin},
};
use tole_store_postgres::{PostgresStore, QueryError};
use tole_store_sqlite::SqliteStore;

use crate::{assistant, open, server::Server};

fn rows(store: &PostgresStore, query: &str) -> Result<Vec<Vec<Value>>, QueryError> {
    store.sql(query, crate::MINUTE)?.collect()
}

fn copy(from: &dyn Store, id: SessionId, to: &dyn Store, new: SessionId) -> Scribe {
    let source = from.read(id).unwrap();
    let mut scribe = Scribe::new(to, new).unwrap();
    for entry in Entries::new(&*source, 0, Direction::Forward) {
        scribe.copy(entry.unwrap()).unwrap();
    }
    scribe
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_views_give_the_same_rows_as_sqlites() {
    let Some(server) = Server::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let store = open(&server.url());
    let local = SqliteStore::new(folder.path().join("tole.db"));
    let mut reply = Reply::call("look", json!({"say": "a\0b \\u0000 🦀"}))
        .and_call("wipe", json!({"say": "gone"}))
        .and_call("change", json!({"say": "keep"}));
    let mut usage = Usage::new(10, 3);
    usage.cost = Some(0.25);
    reply.usage = Some(usage);
    let mut session = assistant([reply, Reply::text("Done.")]).create(&local).unwrap();
    session.send("Tidy\0up").unwrap();
    session.call("look", json!({"say": "host"}), "").unwrap();
    let id = session.id();
    let fork = SessionId::generate();

    let mut scribe = copy(&local, id, &local, fork);
    let begun = Notice::Begun {
        origin: Origin::Fork,
        source: None,
        name: None,
        title: None,
        workspace: None,
        model: None,
        host: None,
        version: None,
    };
    let own = r#"{"model":"judge","usage":{"input_tokens":5},"note":"\ud83d \ud83e\udd80 \udd80"}"#;
    let own = Payload::Other { kind: "step".into(), json: Json::from_text(own.into()).unwrap() };
    let open_turn = tole_core::payload::User::new("more");
    let mut pending = Reply::call("look", json!({}));
    pending.calls[0].id = "open".into();
    for payload in [begun.into(), own, open_turn.into(), pending.into()] {
        scribe.write(SystemTime::now(), payload).unwrap();
    }
    scribe.finish().unwrap();
    for id in [id, fork] {
        copy(&local, id, &store, id).finish().unwrap();
    }

    let db = rusqlite::Connection::open(local.path()).unwrap();
    let forgery = "INSERT INTO entries SELECT session, 99, id, parent, at, kind, payload, hash
                   FROM entries WHERE kind = 'tool_started' AND payload LIKE '%wipe%'";
    assert!(rows(&store, "TABLE unapproved_destructive").unwrap().is_empty());
    db.execute_batch(forgery).unwrap();
    server.psql(forgery);
    let views = [
        ("messages", 8),
        ("tool_calls", 5),
        ("approvals", 4),
        ("usage", 2),
        ("unapproved_destructive", 2),
    ];
    for (view, count) in views {
        let query = format!("SELECT * FROM {view} ORDER BY 1, 2, 3");
        let mut statement = db.prepare(&query).unwrap();
        assert_eq!(
            store.sql(&query, crate::MINUTE).unwrap().columns(),
            statement.column_names().collect::<Vec<_>>()
        );
        let cell = |cell| match cell {
            Cell::Text(text) => json!(text),
            Cell::Integer(number) => json!(number),
            Cell::Real(number) => json!(number),
            Cell::Null | Cell::Blob(_) => Value::Null,
        };
        let width = statement.column_count();
        let read = |row: &rusqlite::Row| Ok((0..width).map(|i| cell(row.get_unwrap(i))).collect());
        let due: Vec<Vec<_>> = statement.query_map([], read).unwrap().map(Result::unwrap).collect();
        assert_eq!((rows(&store, &query).unwrap(), due.len()), (due, count), "{view}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_calls_steps_are_found_by_index_and_a_query_only_reads() {
    let Some(server) = Server::start() else { return };
    let store = open(&server.url());
    let calls = (0..300).fold(Reply::default(), |reply, _| reply.and_call("wipe", json!({})));
    let mut session = assistant([calls, Reply::text("ok")]).create(&store).unwrap();
    session.send("go").unwrap();
    for statistics in ["SELECT", "ANALYZE"] {
        server.psql(statistics);
        for (view, lookups) in [("tool_calls", 2), ("unapproved_destructive", 1)] {
            let plan = server
                .psql(&format!("EXPLAIN SELECT * FROM {view} WHERE session = '{}'", session.id()));
            let by_call = |line: &&String| line.contains("Index Cond") && line.contains("'call'");
            assert_eq!(plan.iter().filter(by_call).count(), lookups, "{}", plan.join("\n"));
        }
    }

    assert_eq!(
        rows(&store, "SELECT call FROM tool_calls WHERE status = 'ok';").unwrap().len(),
        300
    );
    let query = store
        .sql("SELECT 1 a, 1.5 a, true, NULL, date '2026-01-02' -- remark", crate::MINUTE)
        .unwrap();
    assert_eq!(query.columns()[..2], ["a", "a:2"]);
    assert_eq!(
        json!(query.collect::<Result<Vec<_>, _>>().unwrap()),
        json!([[1, 1.5, true, null, "2026-01-02"]])
    );
    let mut slow = store.sql("SELECT pg_sleep(9)", crate::MINUTE / 200).unwrap();
    assert!(slow.next().unwrap().unwrap_err().to_string().contains("time limit"));
    for refused in [
        "",
        "SELECT nothing",
        "SELECT $1",
        "SELECT 1 / (seq - 5) FROM entries",
        "UPDATE sessions SET name = 'x'",
        "UPDATE sessions SET name = 'x' RETURNING id",
        "WITH w AS (UPDATE sessions SET name = 'x' RETURNING id) TABLE w",
        "SELECT 1; COMMIT; UPDATE sessions SET name = 'x'",
        "SELECT 1 INTO stray",
    ] {
        assert!(matches!(rows(&store, refused), Err(QueryError::Refused(_))), "{refused}");
    }
    assert_eq!(server.psql("SELECT count(name) FROM sessions"), ["0"]);
}
