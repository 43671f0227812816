//! What `tole run` gives a script: files, schemas, events, limits and parking.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use serde_json::{Value, json};
use tole_mock::Response;

use crate::{
    pty::Pty,
    support::{KEY, STORES, World},
};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
const SCHEMA: &str = r#"{"type": "object", "required": ["total"],
    "properties": {"total": {"type": "integer"}}}"#;

fn write() -> Response {
    Response::call("write_file", json!({"path": "a.txt", "content": "x"}))
}

fn last_message(world: &World) -> String {
    let request = world.mock.requests().pop().unwrap();
    request["messages"].as_array().unwrap().last().unwrap().to_string()
}

#[test]
fn a_flag_and_a_mention_attach_files_and_piped_text_attaches_none() {
    let world = World::new("jsonl", [Response::text("Seen.")]);
    world.write("r.png", PNG);
    world.write("my notes.txt", format!("\u{feff}plums\r\n{KEY}"));
    world.write("private.txt", "pears");
    let args = ["run", "what is @r.png?", "--file", "my notes.txt"];
    world.pipe(&args, "see @private.txt").ok().says("Attached r.png");
    let sent = last_message(&world);
    assert!(sent.contains("data:image/png;base64,") && sent.contains("plums"), "{sent}");
    assert!(!sent.contains("pears") && !sent.contains(KEY), "{sent}");
}

#[test]
fn what_cannot_be_attached_or_read_stops_the_run_before_anything_is_sent() {
    let world = World::new("jsonl", []);
    world.write(".env", "TOKEN=1");
    world.write("old.txt", b"caf\xe9");
    std::fs::write(world.root().join("outside.txt"), "x").unwrap();
    for (args, cause) in [
        (&["--file", "gone.txt"][..], "cannot attach gone.txt"),
        (&["--file", "."], "not an ordinary file"),
        (&["--file", "old.txt"], "not valid UTF-8"),
        (&["--file", ".env"], "may hold secrets"),
        (&["@.env"], "may hold secrets"),
        (&["@~/outside.txt"], "may not read that unasked"),
        (&["--schema", "{\"type\": 7}"], "not a JSON Schema"),
    ] {
        world.run(&[&["run", "Read"], args].concat()).exits(2).says(cause);
    }
    world.pipe(&["run", "Read"], PNG).exits(2).says("it is not text");
    assert_eq!(world.mock.requests().len(), 0);
    assert_eq!(world.run(&["sessions", "--json"]).ok().json(), json!([]));
}

#[test]
fn an_answer_fits_its_schema_after_a_call_a_repair_and_a_resume() {
    for store in STORES {
        let fenced = Response::text("```json\n{\"total\": 7}\n```");
        let world = World::new(store, [write(), Response::text("{\"total\": \"seven\"}"), fenced]);
        world.write("schema.json", format!("\u{feff}{}", SCHEMA.replace('\n', "\r\n")));
        world.run(&["run", "Add", "-s", "s", "--schema", "@schema.json", "--park"]).exits(3);
        let ran = world.run(&["resume", "s", "--yes", "--json"]).ok().json();
        assert_eq!(ran["value"], json!({"total": 7}));
        assert_eq!(ran["answer"], r#"{"total":7}"#);
    }
}

#[test]
fn an_answer_that_does_not_fit_after_its_repair_exits_1_and_prints_nothing() {
    let world = World::new("jsonl", [Response::text("Seven."), Response::text("{}")]);
    let ran =
        world.run(&["run", "Add", "--schema", SCHEMA]).exits(1).says("does not fit the schema");
    assert_eq!(ran.stdout, "");
}

#[test]
fn an_answer_that_is_not_whole_exits_1() {
    for (reason, finish, code) in
        [("stop", "complete", 0), ("length", "truncated", 1), ("content_filter", "refused", 1)]
    {
        let world = World::new("jsonl", [Response::text("Half").finish(reason)]);
        let ran = world.run(&["run", "Tell", "--json"]).exits(code).json();
        assert_eq!(json!([ran["answer"], ran["finish"]]), json!(["Half", finish]));
    }
}

#[test]
fn events_are_one_object_a_line_and_end_with_the_result() {
    let echo = Response::call("run_command", json!({"command": "echo plums"}));
    let world = World::new("jsonl", [echo, Response::text("Done.")]);
    let ran = world.run(&["run", "Go", "--events", "--quiet"]).ok();
    assert_eq!(ran.stderr, "");
    let events: Vec<Value> = ran.stdout.lines().map(|line| line.parse().unwrap()).collect();
    let mut types: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    types.dedup();
    let call = ["approval", "tool_started", "tool_progress", "tool_finished"];
    let end = ["generating", "text", "turn_ended", "result"];
    assert_eq!(types, [&["accepted", "generating"][..], &call, &end].concat());
    assert_eq!(events.last().unwrap()["answer"], "Done.");

    for args in [&["run", "--events"][..], &["run", "--events", "--no-such-flag"]] {
        assert_eq!(world.run(args).exits(2).json()["type"], "result");
    }
}

#[test]
fn a_turn_that_reaches_a_limit_fails_and_can_be_resumed() {
    let list = Response::call("list_files", json!({}));
    let world = World::new("jsonl", [Response::stall(), list, Response::text("Done.")]);
    world.run(&["run", "Go", "-s", "s", "--timeout", "0"]).exits(2);
    world.run(&["run", "Go", "-s", "s", "--timeout", "1.5"]).exits(1).says("limit of 1.5 s");
    world.run(&["resume", "s", "--max-steps", "1"]).exits(1).says("limit of 1 steps");
    assert_eq!(world.run(&["resume", "s", "--timeout", "600"]).ok().stdout, "Done.\n");
}

#[test]
fn a_parked_call_waits_until_a_rule_allows_it_and_then_runs_once() {
    for store in STORES {
        let world = World::new(store, [write(), Response::text("Done.")]);
        let parked = world.run(&["run", "Go", "-s", "s", "--park", "--json"]).exits(3);
        assert_eq!(parked.says("--allow 'write_file:a.txt'").json()["outcome"], "waiting");
        assert_eq!(world.run(&["resume", "--json"]).exits(3).json()["outcome"], "waiting");
        world.run(&["move", "s", "--to", if store == "jsonl" { "sqlite" } else { "jsonl" }]).ok();
        assert_eq!(world.run(&["sessions", "--json"]).ok().json()[0]["state"], "waiting");
        assert_eq!(world.read("a.txt"), None);

        assert_eq!(
            world.run(&["resume", "s", "--allow", "write_file:a.txt"]).ok().stdout,
            "Done.\n"
        );
        let calls = world.sql("SELECT decided_by, status FROM tool_calls");
        assert_eq!(calls, json!([{"decided_by": "rule", "status": "ok"}]));
    }
}

#[test]
fn a_parked_destructive_call_takes_a_person() {
    let remove = Response::call("run_command", json!({"command": "rm -r old"}));
    let world = World::new("jsonl", [remove, Response::text("Gone.")]);
    world.write("old/a.txt", "x");
    world.run(&["run", "Go", "-s", "s", "--park", "--yes"]).exits(3).says("at a terminal");
    world.run(&["resume", "s", "--yes", "--allow", "run_command"]).exits(3);
    assert!(world.read("old/a.txt").is_some());
    let mut resume = Pty::start(&world, &["resume", "s"], |_| {});
    resume.shows("Type yes").keys("yes\r").exits(0);
    assert_eq!(world.read("old/a.txt"), None);
}

#[test]
fn a_script_does_not_take_over_the_last_chat() {
    let world = World::new("jsonl", ["One.", "Two.", "Three."].map(Response::text));
    world.pipe(&["chat"], "plums\n").ok();
    world.run(&["run", "pears"]).ok();
    world.pipe(&["chat", "--last"], "and?\n").ok();
    let sent = world.mock.requests().pop().unwrap().to_string();
    assert!(sent.contains("plums") && !sent.contains("pears"), "{sent}");
}
