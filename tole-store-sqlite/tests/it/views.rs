use std::time::SystemTime;

use rusqlite::StatementStatus;
use serde_json::{Value, json};
use tole_core::{
    Direction, Entries, Json, Payload, Reply, Scribe, SessionId, Store, Usage,
    payload::{Approval, Notice, ToolResult, ToolStarted},
};
use tole_store_sqlite::SqliteStore;

use crate::support::{assistant, connect, new_store, one_turn, rows};

/// Writes entries as a session would, from their kinds and payloads.
fn write(scribe: &mut Scribe, entries: impl IntoIterator<Item = (&'static str, Value)>) {
    for (kind, value) in entries {
        let json = Json::new(&value).unwrap();
        let payload: Payload = match kind {
            "user" => Payload::User(json.parse().unwrap()),
            "assistant" => json.parse::<Reply>().unwrap().into(),
            "approval" => json.parse::<Approval>().unwrap().into(),
            "tool_started" => json.parse::<ToolStarted>().unwrap().into(),
            "tool_result" => json.parse::<ToolResult>().unwrap().into(),
            "event" => json.parse::<Notice>().unwrap().into(),
            _ => Payload::Other { kind: kind.into(), json },
        };
        scribe.write(SystemTime::now(), payload).unwrap();
    }
}

fn asks(calls: impl IntoIterator<Item = String>) -> (&'static str, Value) {
    let call = |id| json!({"id": id, "tool": "t", "arguments": "{}"});
    ("assistant", json!({"text": "", "calls": calls.into_iter().map(call).collect::<Vec<_>>()}))
}

fn runs(call: &str, risk: &str, by: &str) -> [(&'static str, Value); 2] {
    let approval = json!({
        "call": call, "tool": "t", "risk": risk, "decision": "allowed", "decided_by": by, "reason": ""
    });
    [("approval", approval), ("tool_started", json!({"call": call, "tool": "t", "risk": risk}))]
}

fn ends(call: &str, output: &str) -> (&'static str, Value) {
    ("tool_result", json!({"call": call, "tool": "t", "status": "ok", "output": output}))
}

fn three_calls(store: &SqliteStore) -> SessionId {
    let mut reply = Reply::call("look", json!({"say": "seen"}))
        .and_call("wipe", json!({"say": "gone"}))
        .and_call("change", json!({"say": "keep"}));
    let mut usage = Usage::new(10, 3);
    usage.cached_tokens = 4;
    usage.cost = Some(0.25);
    reply.usage = Some(usage);
    let mut session = assistant([reply, Reply::text("Done.")]).name("plan").create(store).unwrap();
    session.send("Tidy up").unwrap();
    session.id()
}

#[test]
fn the_views_tell_what_was_said_called_decided_and_spent() {
    let (_folder, store) = new_store();
    let id = three_calls(&store);
    assistant([]).open(&store, id).unwrap().call("look", json!({"say": "host"}), "").unwrap();

    let query = "SELECT id, name, date(created_at) <= date(updated_at) FROM sessions";
    assert_eq!(rows(&store, query), [format!("{id}|plan|1")]);
    let said = rows(&store, "SELECT role, text FROM messages ORDER BY seq");
    assert_eq!(said, ["user|Tidy up", "assistant|", "assistant|Done."]);
    let query = "SELECT tool, arguments, risk, decision, decided_by, status, duration_ms >= 0,
                     iif(status = 'ok', output, '') FROM tool_calls";
    assert_eq!(
        rows(&store, query),
        [
            r#"look|{"say":"seen"}|read_only|allowed|policy|ok|1|seen"#,
            r#"wipe|{"say":"gone"}|destructive|allowed|user|ok|1|gone"#,
            r#"change|{"say":"keep"}|write|denied|user|denied||"#,
            r#"look|{"say":"host"}|read_only|allowed|policy|ok|1|host"#,
        ]
    );
    let query = "SELECT a.tool, a.risk, a.decided_by, instr(reason, 'not that') > 0
                 FROM approvals a JOIN tool_calls USING (session, call) WHERE a.decision = 'denied'";
    assert_eq!(rows(&store, query), ["change|write|user|1"]);
    let query = "SELECT input_tokens, output_tokens, cached_tokens, cost FROM usage";
    assert_eq!(rows(&store, query), ["10|3|4|0.25"]);
    assert_eq!(rows(&store, "SELECT * FROM unapproved_destructive"), [""; 0]);
    assert_eq!(rows(&store, "PRAGMA integrity_check"), ["ok"]);
}

#[test]
fn a_call_has_one_row_though_it_ran_twice_or_its_id_came_again() {
    let (_folder, store) = new_store();
    let mut scribe = Scribe::new(&store, SessionId::generate()).unwrap();
    write(&mut scribe, [("user", json!({"text": "go"})), asks(["a".into()])]);
    write(&mut scribe, [runs("a", "read_only", "policy"), runs("a", "read_only", "user")].concat());
    write(&mut scribe, [ends("a", "first"), asks(["a".into(), "b".into()])]);
    write(&mut scribe, runs("a", "write", "rule"));
    write(&mut scribe, [ends("a", "second")]);
    scribe.finish().unwrap();

    let calls = rows(&store, "SELECT call, risk, decided_by, status, output FROM tool_calls");
    assert_eq!(calls, ["a|read_only|user|ok|first", "a|write|rule|ok|second", "b|||pending|"]);
    assert_eq!(rows(&store, "SELECT count(*) FROM approvals"), ["3"]);
}

#[test]
fn a_fork_counts_only_its_own_calls_and_tokens() {
    let (_folder, store) = new_store();
    let source = store.read(three_calls(&store)).unwrap();
    let id = SessionId::generate();
    let mut scribe = Scribe::new(&store, id).unwrap();
    for entry in Entries::new(&*source, 0, Direction::Forward) {
        scribe.copy(entry.unwrap()).unwrap();
    }
    let judged = json!({"model": "judge", "usage": {"input_tokens": 5}});
    write(&mut scribe, [("event", json!({"type": "begun", "origin": "fork"})), ("step", judged)]);
    write(&mut scribe, [("step", json!({"usage": "none"}))]);
    scribe.finish().unwrap();

    let count = |view| format!("(SELECT count(*) FROM {view} WHERE session = '{id}')");
    let counts = ["messages", "tool_calls", "approvals"].map(count).join(",");
    assert_eq!(rows(&store, &format!("SELECT {counts}")), ["3|0|0"]);
    let query = format!(
        "SELECT model, input_tokens, output_tokens, cost FROM usage WHERE session = '{id}'"
    );
    assert_eq!(rows(&store, &query), ["judge|5|0|"]);
    assert!(tole_core::verify(&store, id, None).unwrap().is_sound());

    connect(&store).execute_batch("UPDATE sessions SET inherited_before = 999").unwrap();
    let fault = tole_core::verify(&store, id, None).unwrap().fault.unwrap();
    assert_eq!(fault.place, "sessions.inherited_before");
}

#[test]
fn a_nul_hides_no_text_and_a_mangled_row_breaks_no_view() {
    let (_folder, store) = new_store();
    let text = "a\0b \\u0000 \\\0";
    let replies = [Reply::call("look", json!({"say": text})), Reply::text("ok")];
    assistant(replies).create(&store).unwrap().send(text).unwrap();
    let mangled = "INSERT INTO entries SELECT 'other', seq, id, parent, at, kind, '{\"call', hash FROM entries";
    connect(&store).execute_batch(mangled).unwrap();

    let shown = ["a\u{fffd}b \\u0000 \\\u{fffd}"];
    assert_eq!(rows(&store, "SELECT text FROM messages WHERE role = 'user'"), shown);
    assert_eq!(rows(&store, "SELECT output FROM tool_calls"), shown);
    assert_eq!(rows(&store, "SELECT tool FROM approvals"), ["look"]);
    assert_eq!(
        rows(&store, "SELECT seq FROM usage UNION SELECT seq FROM unapproved_destructive"),
        [""; 0]
    );
    assert_eq!(rows(&store, "SELECT seq FROM file_changes"), [""; 0]);
}

#[test]
fn a_forged_destructive_start_shows() {
    let wipe = "kind = 'approval' AND payload LIKE '%wipe%'";
    let edit = |from, to| {
        format!("UPDATE entries SET payload = replace(payload, '{from}', '{to}') WHERE {wipe}")
    };
    let forgeries = [
        edit("\"user\"", "\"rule\""),
        edit("\"user\"", "\"import\""),
        edit("allowed", "denied"),
        edit("destructive", "write"),
        format!("DELETE FROM entries WHERE {wipe}"),
        format!("UPDATE entries SET seq = 99 WHERE {wipe}"),
        "INSERT INTO entries SELECT session, 99, id, parent, at, kind, payload, hash FROM entries
         WHERE kind = 'tool_started' AND payload LIKE '%wipe%'"
            .into(),
    ];
    for forgery in forgeries {
        let (_folder, store) = new_store();
        let id = three_calls(&store);
        let unguard = "DROP TRIGGER entries_no_update; DROP TRIGGER entries_no_delete";
        connect(&store).execute_batch(&format!("{unguard}; {forgery}")).unwrap();
        assert_eq!(rows(&store, "SELECT tool FROM unapproved_destructive"), ["wipe"], "{forgery}");
        assert!(!tole_core::verify(&store, id, None).unwrap().is_sound(), "{forgery}");
    }
}

#[test]
fn triggers_refuse_a_stray_change() {
    let (_folder, store) = new_store();
    store.remove(&crate::support::removal(one_turn(&store, "removed"))).unwrap();
    one_turn(&store, "kept");
    for change in [
        "UPDATE entries SET payload = '{}'",
        "DELETE FROM entries",
        "INSERT OR REPLACE INTO entries SELECT session, seq, id, parent, at, kind, '{}', hash FROM entries",
        "INSERT OR REPLACE INTO entries (rowid, session, seq, id, at, kind, payload, hash)
         SELECT rowid, 'other', seq, id, at, kind, payload, hash FROM entries",
        "DELETE FROM sessions",
        "UPDATE sessions SET id = 'elsewhere'",
        "INSERT OR REPLACE INTO sessions SELECT * FROM sessions",
        "INSERT OR REPLACE INTO removals (rowid, session, at) SELECT rowid, '', '' FROM removals",
        "UPDATE removals SET at = ''",
        "DELETE FROM removals",
    ] {
        let error = connect(&store).execute_batch(change).unwrap_err();
        let code = error.sqlite_error().unwrap().extended_code;
        assert_eq!(code, rusqlite::ffi::SQLITE_CONSTRAINT_TRIGGER, "{change}");
    }
}

#[test]
fn a_view_costs_in_proportion_to_the_session_asked_for() {
    let (_folder, store) = new_store();
    let session = |calls: usize| {
        let id = SessionId::generate();
        let mut scribe = Scribe::new(&store, id).unwrap();
        let names = || (0..calls).map(|n| n.to_string());
        write(&mut scribe, [("user", json!({"text": "go"})), asks(names())]);
        for call in names() {
            write(&mut scribe, runs(&call, "destructive", "user"));
            write(&mut scribe, [ends(&call, "")]);
        }
        scribe.finish().unwrap();
        id
    };
    let steps = |id: SessionId| {
        let views = "messages tool_calls file_changes approvals usage unapproved_destructive";
        Vec::from_iter(views.split(' ').map(|view| {
            let db = connect(&store);
            let mut query =
                db.prepare(&format!("SELECT * FROM {view} WHERE session = ?1")).unwrap();
            query.query_map([id.to_string()], |_| Ok(())).unwrap().for_each(Result::unwrap);
            query.get_status(StatementStatus::VmStep)
        }))
    };
    let small = session(40);
    let alone = steps(small);
    let large = session(400);
    for ((alone, beside), tenfold) in alone.into_iter().zip(steps(small)).zip(steps(large)) {
        assert!(beside <= alone + 100, "another session took {alone} steps to {beside}");
        assert!(tenfold <= alone * 11, "ten times the calls took {alone} steps to {tenfold}");
    }
}
