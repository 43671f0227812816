use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tole_audit::{Error, Index, IndexEvent, Price, Sql, UsageBy, csv_line, fork, move_session};
use tole_core::*;

use crate::support::*;

fn run(sql: &Sql, query: &str) -> Result<Value, Error> {
    let mut rows = Vec::new();
    sql.query(query)?.each_row(|row| {
        rows.push(row);
        Ok(())
    })?;
    Ok(json!(rows))
}

pub(crate) fn rows(index: &Index, query: &str) -> Value {
    run(&index.sql().unwrap(), query).unwrap()
}

fn watched(index: Index) -> (Index, impl Fn() -> Vec<IndexEvent>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let seen = events.clone();
    let index = index.on_event(move |event| seen.lock().unwrap().push(event));
    (index, move || std::mem::take(&mut *events.lock().unwrap()))
}

#[test]
fn every_view_answers_the_same_from_either_store() {
    let home = Home::new();
    assert_eq!(rows(&home.index(), "SELECT count(*) FROM tool_calls"), json!([[0]]));
    let id = sample(&home.jsonl, "a");
    let all = || {
        let names = Sql::NAMES.iter().filter(|name| **name != "removals");
        names.map(|name| rows(&home.index(), &format!("SELECT * FROM {name}"))).collect::<Vec<_>>()
    };
    let before = all();
    assert_eq!(
        rows(&home.index(), "SELECT tool, decided_by, status FROM tool_calls ORDER BY seq, tool"),
        json!([
            ["read_file", "policy", "ok"],
            ["write_file", "user", "ok"],
            ["delete_file", "user", "ok"],
            ["run_command", "user", "denied"],
            ["run_command", "user", "unknown"],
        ])
    );
    let stuck = Faulty(&home.jsonl, |entry| Some(Finding::Entry(entry)));
    move_session(&stuck, id, &home.sqlite).unwrap_err();
    assert_eq!(all(), before, "a session in both stores counts once");
    home.jsonl.remove(&Removal { id, at: "now".into(), hash: None, moved_to: None }).unwrap();
    assert_eq!(all(), before);
    assert_eq!(rows(&home.index(), "SELECT session FROM removals"), json!([[id]]));
}

#[test]
fn a_fork_does_not_count_inherited_calls_or_tokens() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    for store in home.both() {
        say(store, fork(&home.jsonl, id, None, None, store).unwrap(), "more");
    }
    let query = "SELECT (SELECT count(*) FROM tool_calls), sum(output_tokens) FROM usage";
    assert_eq!(rows(&home.index(), query), json!([[5, 90]]));
}

#[test]
fn only_what_is_new_is_read_and_a_replaced_log_is_read_anew() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    let (index, events) = watched(home.index());
    let last =
        || rows(&index, "SELECT text FROM messages WHERE role = 'user' AND text NOT LIKE '% %'");
    assert_eq!(last(), json!([]));
    let backup = std::fs::read(home.jsonl.path(id)).unwrap();
    let seq = info(&home.jsonl, id).seq;
    events();

    say(&home.jsonl, id, "one");
    assert_eq!((last(), last()), (json!([["one"]]), json!([["one"]])));
    let entries = info(&home.jsonl, id).seq - seq;
    let whole = IndexEvent::Progress { done: entries, of: entries };
    assert_eq!(events(), [IndexEvent::Reading { entries }, whole]);

    std::fs::write(home.jsonl.path(id), backup).unwrap();
    say(&home.jsonl, id, "other");
    assert_eq!(last(), json!([["other"]]));
}

#[test]
fn a_damaged_session_hides_neither_others_nor_its_own_sound_part() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    start(&home.sqlite, "hi", "other answer");
    home.edit_log(id, "first answer", "FIRST answer");
    for _ in 0..2 {
        let sql = home.index().sql().unwrap();
        let query = sql.query("SELECT count(*) FROM messages WHERE text LIKE '%answer'").unwrap();
        let mut rows = Vec::new();
        let error = query.each_row(|row| {
            rows.push(row);
            Ok(())
        });
        assert_eq!(json!(rows), json!([[4]]));
        let error = error.unwrap_err().to_string();
        assert!(error.contains(&format!("a part of session {id} is left out")), "{error}");
    }
}

#[test]
fn a_spoiled_or_deleted_index_is_built_anew() {
    let home = Home::new();
    sample(&home.jsonl, "a");
    let folder = home.folder.path().join("index");
    let check = || {
        assert_eq!(rows(&home.index(), "SELECT name FROM sessions"), json!([["a"]]));
        assert_eq!(home.index().search("walrus", 9).unwrap().found.len(), 1);
    };
    check();
    for name in ["sql.db", "search.db"] {
        std::fs::write(folder.join(name), "not a database ".repeat(500)).unwrap();
    }
    check();
    std::fs::remove_dir_all(&folder).unwrap();
    check();
}

#[test]
fn a_query_cannot_write_attach_or_create_files() {
    let home = Home::new();
    let target = home.folder.path().join("made.db");
    for store in [&home.sqlite as &dyn Store, &home.jsonl] {
        sample(store, "a");
        let sql = home.index().sql().unwrap();
        let before = run(&sql, "SELECT count(*) FROM entries").unwrap();
        for query in [
            "DELETE FROM main.entries",
            "UPDATE main.sessions SET name = 'b' RETURNING id",
            "CREATE TEMP TABLE t (a)",
            "DROP VIEW usage",
            "PRAGMA query_only = OFF",
            "PRAGMA journal_mode = DELETE",
            "BEGIN EXCLUSIVE",
            &format!("ATTACH '{}' AS made", target.display()),
            &format!("VACUUM INTO '{}'", target.display()),
            "SELECT 1; DELETE FROM main.entries",
        ] {
            let error = run(&sql, query).unwrap_err().to_string();
            assert!(error.contains("can only read"), "{query}: {error}");
        }
        assert_eq!(run(&sql, "SELECT count(*) FROM entries").unwrap(), before);
        assert!(!target.exists());
    }
}

#[test]
fn odd_queries_get_an_answer_or_a_reason() {
    let home = Home::new();
    let sql = home.index().sql().unwrap();
    let error = |query| run(&sql, query).unwrap_err().to_string();
    assert_eq!(error("SELECT * FROM nope"), "no such table: nope");
    assert_eq!(error(" -- nothing"), "the query is empty");
    assert_eq!(error("SELECT 1; SELECT 2"), "give one statement at a time");
    assert_eq!(error("SELECT ?"), "a query takes no parameters");
    assert_eq!(
        error("SELECT zeroblob(1000000000)"),
        "too big: a query may take 1 MiB, and a value 256 MiB"
    );
    assert_eq!(run(&sql, "SELECT x'00ff', 1e999, 0.5;").unwrap(), json!([["00ff", "inf", 0.5]]));
    assert_eq!(sql.query("SELECT 1 a, 2 a").unwrap().columns(), ["a", "a:2"]);

    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n";
    let error = run(&sql.time_limit(Duration::from_millis(20)), endless).unwrap_err();
    assert_eq!(error.to_string(), "the query was stopped at its time limit of 20ms");
}

#[test]
fn a_query_for_one_session_scans_no_table() {
    let home = Home::new();
    let id = home.both().map(|store| sample(store, "a"))[0];
    for name in
        Sql::NAMES.iter().filter(|name| !["sessions", "removals", "occurrences"].contains(name))
    {
        let query = format!("EXPLAIN QUERY PLAN SELECT * FROM {name} WHERE session = '{id}'");
        let plan = rows(&home.index(), &query);
        let steps: Vec<_> =
            plan.as_array().unwrap().iter().map(|s| s[3].as_str().unwrap()).collect();
        let scans = |step: &&str| step.starts_with("SCAN") && !step.contains("VIRTUAL TABLE");
        assert!(!steps.iter().any(scans), "{name}: {steps:#?}");
        assert!(steps.iter().filter(|step| step.contains("(session=?")).count() >= 2, "{steps:#?}");
    }
}

#[test]
fn a_session_picked_by_name_uses_an_index_too() {
    let home = Home::new();
    sample(&home.jsonl, "a");
    sample(&home.sqlite, "b");
    for query in [
        "SELECT count(*) FROM tool_calls WHERE session = (SELECT id FROM sessions WHERE name = 'a')",
        "SELECT text FROM messages JOIN sessions s ON s.id = session WHERE s.name = 'b'",
    ] {
        let plan = rows(&home.index(), &format!("EXPLAIN QUERY PLAN {query}")).to_string();
        assert!(!plan.contains("\"SCAN e") && !plan.contains(".entries\""), "{query}: {plan}");
        assert!(plan.matches("entries_1 (session=?)").count() >= 2, "{query}: {plan}");
    }
}

#[test]
fn the_sqlite_store_alone_needs_no_index() {
    let home = Home::new();
    sample(&home.sqlite, "a");
    assert_eq!(rows(&home.index(), "SELECT count(*) FROM tool_calls"), json!([[5]]));
    assert!(!home.folder.path().join("index").exists());
}

#[test]
fn readers_share_one_index_while_a_session_grows() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    let count = "SELECT count(*) FROM messages WHERE text = 'otter'";
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..5 {
                    let found = home.index().search("otter", 99).unwrap().found.len();
                    assert!(rows(&home.index(), count)[0][0].as_u64().unwrap() >= found as u64);
                }
            });
        }
        (0..10).for_each(|_| say(&home.jsonl, id, "otter"));
    });
    assert_eq!(rows(&home.index(), count), json!([[10]]));
    assert_eq!(home.index().search("otter", 99).unwrap().found.len(), 10);
}

#[test]
fn no_csv_cell_becomes_a_formula() {
    let row = json!(["=1+1", " @x", "\t+1", "-2", -2, "a;=1", "a\nb", null]);
    assert_eq!(csv_line(row.as_array().unwrap()), "'=1+1,' @x,\"'\t+1\",'-2,-2,\"a;=1\",\"a\nb\",");
}

#[test]
fn cost_is_reported_or_priced_and_never_taken_for_zero() {
    let home = Home::new();
    let reply = |model: &str, cost| {
        let mut reply = Reply::text("ok");
        let mut usage = Usage::new(3_000_000, 1_000_000);
        usage.cached_tokens = 2_000_000;
        usage.cost = cost;
        reply.model = model.into();
        reply.usage = Some(usage);
        reply
    };
    let mut scribe = Scribe::new(&home.jsonl, SessionId::generate()).unwrap();
    scribe.write(std::time::UNIX_EPOCH, payload::User::new("go")).unwrap();
    for reply in [reply("priced", None), reply("priced", Some(0.25)), reply("unpriced", None)] {
        scribe.write(std::time::UNIX_EPOCH, reply).unwrap();
    }
    scribe.finish().unwrap();
    let prices = [("priced".to_owned(), Price::new(2.0, 8.0, Some(0.5)))].into();
    let usage = |by| {
        let rows = home
            .index()
            .sql()
            .unwrap()
            .usage(by, &Default::default(), &prices)
            .unwrap()
            .whole()
            .unwrap();
        json!(
            rows.iter()
                .map(|r| (&r.key, r.cached_tokens, r.cost, r.unpriced_requests))
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(
        usage(UsageBy::Model),
        json!([["priced", 4_000_000, 11.25, 0], ["unpriced", 2_000_000, null, 1]])
    );
    assert_eq!(usage(UsageBy::Day), json!([["1970-01-01", 6_000_000, 11.25, 1]]));
}
