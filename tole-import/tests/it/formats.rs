//! What each format turns into.

use std::sync::{Arc, Mutex};

use tole_core::{
    Cancel, DecidedBy, Delta, Facts, Provider, ProviderError, Reply, Request, Session, Status,
};
use tole_import::Format;

use super::*;

/// Imports `file`, checks its first session and its tally, and returns that session's facts.
#[track_caller]
fn check(file: &str, format: Format, expected: &[&str], skipped: &[(&str, u64)]) -> Facts {
    let store = MemoryStore::new();
    let report = import(&store, file).unwrap();
    assert_eq!(report.format, format);
    let session = &report.sessions[0];
    assert_eq!(transcript(&store, session.id), expected);
    assert_eq!(session.entries, entries(&store, session.id).len() as u64);
    let tally: Vec<_> = report.skipped.iter().map(|(what, count)| (&**what, *count)).collect();
    assert_eq!(tally, skipped);
    assert!(report.lost.is_empty(), "{report:?}");
    Facts::of(store.read(session.id).unwrap().head()).unwrap()
}

#[test]
fn openai_messages_pair_each_result_with_the_nearest_call() {
    let expected = [
        "system: Be brief.",
        "user: What is in the café folder?\n\n[image]",
        r#"model: ls{} cat{"path": "#,
        "ls ok: menu.txt",
        "cat ok: bad arguments",
        r#"model: cat{"path":"menu.txt"}"#,
        "cat ok: plum cake \u{fffd}",
        "note: A tool returned:\nstray",
        "model: price{}",
        "price ok: 4",
        "model: I cannot sell it.",
        "-- done",
        "user: Delete it.",
        r#"model: delete_file{"path":"menu.txt"}"#,
        "delete_file unknown: The imported log holds no result for this call.",
        "-- cancelled",
    ];
    let skipped = [("images", 1), ("unknown messages", 1)];
    check(OPENAI, Format::OpenAi, &expected, &skipped);
}

#[test]
fn pi_follows_the_live_branch() {
    let expected = [
        "user: Plan the café menu.",
        r#"model: (Look first.) read{"path":"menu.txt"}"#,
        "read error: no such file",
        "model: Then I",
        "note: The user ran `ls`:\nrecipes",
        "-- cancelled",
        "user: Add plum cake.",
        "model: Added.",
        "summary: We plan a menu.",
        "-- done",
    ];
    let skipped = [
        ("`bashExecution` messages", 1),
        ("`model_change` records", 1),
        ("calls of replies that broke off", 1),
        ("lines that are not JSON objects", 1),
        ("messages on abandoned branches", 1),
    ];
    let facts = check(PI, Format::Pi, &expected, &skipped);
    assert_eq!(facts.title.unwrap(), "Menu");
    assert_eq!(facts.created_at, "2026-01-02T03:04:06.000Z");
    assert_eq!((facts.totals.input_tokens, facts.totals.cached_tokens), (31, 20));
}

#[test]
fn the_first_version_of_pi_is_read_in_file_order() {
    let file = r#"{"type":"session","id":"s1"}
        {"type":"message","message":{"role":"user","content":"Hi","timestamp":1767323046000}}
        {"type":"message","message":{"role":"assistant","content":[{"type":"text","text":"Ho"}]}}"#;
    let facts = check(file, Format::Pi, &["user: Hi", "model: Ho", "-- done"], &[]);
    assert_eq!(facts.created_at, "2026-01-02T03:04:06.000Z");
}

#[test]
fn claude_code_joins_a_reply_and_finds_results_on_side_branches() {
    let expected = [
        "user: Check the café.",
        r#"model: (Two things.) Bash{"command":"ls"} Read{"path":"x"}"#,
        "Bash ok: menu.txt",
        "Read error: missing",
        "model: One menu.",
        "summary: There is one menu.",
        "-- done",
        "user: Add plum cake \u{fffd}",
        "model: Added.",
        "-- done",
    ];
    let skipped = [
        ("`file-history-snapshot` records", 1),
        ("`progress` records", 1),
        ("`system` records", 1),
        ("messages of subagents", 1),
        ("messages on abandoned branches", 1),
        ("messages that the program wrote for the model", 2),
    ];
    let totals = check(CLAUDE, Format::ClaudeCode, &expected, &skipped).totals;
    assert_eq!((totals.input_tokens, totals.cached_tokens, totals.output_tokens), (10, 7, 9));
}

#[test]
fn codex_leaves_out_repeats_and_rolled_back_turns() {
    let expected = [
        "user: Fix the café menu.",
        r#"model: (Patch it.) shell{"command":["ls"]} apply_patch{"input":"+plum cake"}"#,
        "shell ok: menu.txt",
        "apply_patch error: rejected",
        "model: Working.",
        "summary: The patch failed.",
        "-- done",
        "user: Try the plum cake again.",
        "model: Done.",
        "-- done",
    ];
    let skipped = [
        ("`compacted` records", 1),
        ("`event_msg` records", 2),
        ("items of turns that were rolled back", 2),
        ("messages that the program wrote for the model", 2),
    ];
    check(CODEX, Format::Codex, &expected, &skipped);
}

#[test]
fn chatgpt_makes_a_session_of_each_sound_conversation() {
    let expected = [
        "user: [image]\n\nAdd up the plum cakes.",
        r#"model: (Use code.) python{"input":"2+2"}"#,
        "python ok: 4",
        "model: Four.",
        "-- done",
    ];
    let skipped = [
        ("conversations without a message", 1),
        ("hidden messages", 2),
        ("images", 1),
        ("messages on abandoned branches", 1),
    ];
    let facts = check(CHATGPT, Format::ChatGpt, &expected, &skipped);
    assert_eq!(
        (&*facts.title.unwrap(), &*facts.created_at),
        ("Café sums", "2026-01-02T03:04:06.500Z")
    );

    let store = MemoryStore::new();
    let sessions = import(&store, CHATGPT).unwrap().sessions;
    assert_eq!(transcript(&store, sessions[1].id), ["user: Round", "model: and round.", "-- done"]);
    assert_eq!(transcript(&store, sessions[2].id), ["model: I speak first.", "-- done"]);
}

#[test]
fn every_session_is_sound_and_idle_and_its_calls_are_marked() {
    for file in ALL {
        let store = MemoryStore::new();
        let id = import(&store, file).unwrap().sessions[0].id;
        for info in store.list().unwrap() {
            assert!(tole_core::verify(&store, info.id, None).unwrap().is_sound());
            assert_eq!((info.state, info.workspace), (Status::Idle, None));
        }
        let mut calls = 0;
        let mut marks = Vec::new();
        for entry in entries(&store, id) {
            match entry.read().unwrap() {
                Payload::Assistant(reply) => calls += reply.calls.len(),
                Payload::Approval(approval) => marks.push(approval.decided_by),
                Payload::ToolStarted(_) => panic!("an imported call started"),
                _ => {}
            }
        }
        assert!(calls > 0);
        assert_eq!(marks, vec![DecidedBy::Import; calls]);
    }
}

/// Remembers what it was sent.
#[derive(Default)]
struct Listener(Mutex<Vec<String>>);

impl Provider for Listener {
    fn model(&self) -> &str {
        "listener"
    }

    fn complete(
        &self,
        request: &Request<'_>,
        _: &mut dyn FnMut(Delta<'_>),
        _: &Cancel,
    ) -> Result<Reply, ProviderError> {
        *self.0.lock().unwrap() = request.messages.iter().map(|each| each.text().into()).collect();
        Ok(Reply::text("Yes."))
    }
}

#[test]
fn a_compacted_session_goes_on_from_its_summary_and_what_that_kept() {
    let store = MemoryStore::new();
    let model = Arc::new(Listener::default());
    let id = import(&store, PI).unwrap().sessions[0].id;
    let mut session = Session::builder().provider(Arc::clone(&model)).open(&store, id).unwrap();
    session.send("Still there?").unwrap();

    let sent = model.0.lock().unwrap();
    let expected = ["We plan a menu.", "recipes", "Add plum cake.", "Added.", "Still there?"];
    assert_eq!(sent.len(), expected.len(), "{sent:?}");
    assert!(sent.iter().zip(expected).all(|(sent, expected)| sent.contains(expected)), "{sent:?}");
}
