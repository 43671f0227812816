//! The approval question.

use std::{fs::File, process::Stdio, time::Duration};

use serde_json::{Value, json};
use tole_mock::Response;

use super::{last_request, recorded, said};
use crate::{pty::Pty, support::World};

fn write(content: &str) -> Response {
    Response::call("write_file", json!({"path": "a.txt", "content": content}))
}

fn delete() -> Response {
    Response::call("delete_file", json!({"path": "a.txt"}))
}

fn decisions(world: &World) -> Value {
    let approvals = recorded(world, "approval");
    approvals.iter().map(|approval| json!([approval["decision"], approval["decided_by"]])).collect()
}

#[test]
fn a_write_shows_its_diff_and_only_a_plain_yes_allows_it() {
    let script = [write("new\n"), write("new\n"), Response::text("Done.")];
    let world = World::new("jsonl", script);
    world.write("a.txt", "old\n");
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("go\r").shows("│ -old\n  │ +new\n  write: ");
    for (asked, keys) in [(1, "\r"), (2, "yes but not that\r"), (3, "n use b.txt\r")] {
        chat.wait("a question", |text| text.matches("[y/n").count() == asked).keys(keys);
    }
    chat.wait("the second call", |text| text.matches("[y/n").count() == 4);
    assert_eq!(world.read("a.txt").unwrap(), "old\n");
    assert!(last_request(&world).contains("and said: use b.txt"));
    chat.enter("y", "Done.").shows("✓ write_file a.txt  write · ok").leave();
    assert_eq!(world.read("a.txt").unwrap(), "new\n");
    assert_eq!(decisions(&world), json!([["denied", "user"], ["allowed", "user"]]));
}

#[test]
fn a_destructive_call_takes_the_whole_word() {
    let world = World::new("jsonl", [delete(), Response::text("Gone.")]);
    world.write("a.txt", "precious");
    let mut chat = Pty::chat(&world, &["--yes"]);
    chat.keys("go\r").shows("Type yes").keys("y\r").shows("type the whole word yes");
    chat.wait("the question again", |text| text.matches("Type yes").count() == 2);
    assert!(world.read("a.txt").is_some() && !chat.text().contains("allows"));
    chat.enter("yes", "Gone.").leave();
    assert_eq!(world.read("a.txt"), None);
    assert_eq!(decisions(&world), json!([["allowed", "user"]]));
}

#[test]
fn outside_a_chat_keys_typed_ahead_are_dropped() {
    let world =
        World::new("jsonl", [write("x").delay(Duration::from_millis(300)), Response::text("Ok")]);
    let mut run = Pty::start(&world, &["run", "go"], |_| {});
    run.keys("y\r").shows("[y/n").keys("n\r").exits(0);
    assert_eq!((world.read("a.txt"), decisions(&world)), (None, json!([["denied", "user"]])));
}

#[test]
fn the_question_goes_to_the_terminal_and_not_to_piped_input() {
    let world = World::new("jsonl", [write("x"), Response::text("One."), Response::text("Two.")]);
    world.write("input", "go\ny\n");
    let mut chat = Pty::start(&world, &["chat"], |command| {
        command.stdin(File::open(world.work.join("input")).unwrap()).stderr(Stdio::null());
    });
    chat.shows("[y/n").keys("n\r").exits(0);
    assert_eq!((world.read("a.txt"), said(&world)), (None, vec!["go".into(), "y".into()]));
}

#[test]
fn always_holds_for_the_session_and_a_saved_rule_for_the_next() {
    let done = || Response::text("Done.");
    let script = [write("1"), write("2\n"), done(), write("3"), done(), write("4"), done()];
    let world = World::new("jsonl", script);
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("go\r").shows("[y/n/a/s]").enter("a", "Done.").shows("  -1\n");
    chat.enter("/rules", "allow write_file:a.txt (this session)");
    chat.enter("/rules remove write_file:a.txt", "Removed").keys("again\r");
    chat.wait("a question", |text| text.matches("[y/n").count() == 2).enter("s", "Done.");
    chat.enter("/new", "To go back").enter("once more", "Done.").leave();
    assert_eq!(world.read("a.txt").unwrap(), "4");
    assert_eq!(decisions(&world), json!([["allowed", "rule"]]));
}

#[test]
fn ctrl_c_at_a_question_ends_the_turn_and_runs_nothing() {
    let world = World::new("jsonl", [write("x"), Response::text("Fine.")]);
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("go\r").shows("[y/n").keys("y\x03").shows("Interrupted").prompt();
    chat.enter("next", "Fine.").leave();
    assert_eq!((world.read("a.txt"), said(&world)), (None, vec!["go".into(), "next".into()]));
}
