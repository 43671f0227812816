//! Invariants of the listing, SQL and search, when nothing else is running.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::evidence::Evidence;
use crate::{
    command::Intent,
    error::{Result, ensure},
    server::COMMON_WORD,
};

/// One row for each fact that the views give, so that one process checks them all.
const FACTS: &str = "
    SELECT 'session' AS view, id AS session, name AS key, hash AS value FROM sessions
    UNION ALL SELECT 'entry', session, seq, hash FROM entries
    UNION ALL SELECT 'message', session, seq, text FROM messages WHERE role = 'user'
    UNION ALL SELECT 'unapproved', session, seq, tool FROM unapproved_destructive
    UNION ALL SELECT 'removal', session, NULL, NULL FROM removals WHERE moved_to IS NULL";

pub(super) fn queries_agree_with_the_logs(evidence: &Evidence<'_>) -> Result {
    let after = evidence.round.after;
    for (id, session) in &after.sessions {
        let is_listed = after.listing.iter().any(|row| row.id == *id && row.hash == session.hash);
        ensure!(is_listed, "`sessions` gives another head for {id} than its log has");
        ensure!(session.state != "running", "{id} is listed as running, and nothing runs");
    }
    if evidence.query {
        check_sql(evidence)?;
        check_search(evidence)?;
    }
    Ok(())
}

fn check_sql(Evidence { round, scratch, .. }: &Evidence<'_>) -> Result {
    let fact = |view: &str, session: &str, key: Value, value: &Value| json!({"view": view, "session": session, "key": key, "value": value});
    let mut expected = Vec::new();
    for (id, session) in &round.after.sessions {
        expected.push(fact("session", id, json!(session.name), &json!(session.hash)));
        for entry in &session.entries {
            expected.push(fact("entry", id, json!(entry.seq), &json!(entry.hash)));
        }
        for message in session.of_kind("user") {
            expected.push(fact("message", id, json!(message.seq), &message.payload["text"]));
        }
    }

    let rows: Vec<Value> = scratch.read_json(&["sql", "--json", FACTS])?;
    let (removals, rows): (Vec<_>, Vec<_>) = rows.into_iter().partition(|r| r["view"] == "removal");
    if round.has(|intent| *intent == Intent::Remove) {
        for id in round.before.sessions.keys().filter(|id| !round.after.sessions.contains_key(*id))
        {
            let is_recorded = removals.iter().any(|removal| removal["session"] == id.as_str());
            ensure!(is_recorded, "`removals` has no row for {id}");
        }
    }
    compare("sql", &rows, &expected)
}

fn check_search(Evidence { round, scratch, .. }: &Evidence<'_>) -> Result {
    let mut expected = Vec::new();
    for (id, session) in &round.after.sessions {
        expected.extend(session.of_kind("user").map(|message| json!([id, message.seq])));
    }
    let hits: Vec<Value> = scratch.read_json(&["search", "--json", "-n", "1000", COMMON_WORD])?;
    let messages = hits.iter().filter(|hit| hit["kind"] == "user");
    let messages: Vec<_> = messages.map(|hit| json!([hit["session"], hit["seq"]])).collect();
    compare("search", &messages, &expected)
}

/// Checks that the rows are the expected ones, each once, in any order.
fn compare(command: &str, rows: &[Value], expected: &[Value]) -> Result {
    let mut missing: BTreeSet<_> = expected.iter().map(Value::to_string).collect();
    for row in rows.iter().map(Value::to_string) {
        ensure!(missing.remove(&row), "`{command}` gives a wrong or repeated row: {row:.200}");
    }
    let first = missing.pop_first().unwrap_or_default();
    ensure!(first.is_empty(), "`{command}` leaves out {first:.200}");
    Ok(())
}
