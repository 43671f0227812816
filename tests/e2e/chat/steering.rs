//! Typing during a turn.

use serde_json::json;
use tole_mock::Response;

use super::{last_request, recorded, run_script, said, wait_for};
use crate::{
    pty::Pty,
    support::{STORES, World, wait_until},
};

/// A chat whose first call runs until the file `go` exists, and whose second writes `a.txt`.
fn busy_chat(store: &str, replies: &[&str], flags: &[&str]) -> (World, Pty) {
    let calls = run_script().and_call("write_file", json!({"path": "a.txt", "content": "x"}));
    let replies = replies.iter().map(|&reply| Response::text(reply));
    let world = World::new(store, [calls].into_iter().chain(replies));
    world.write("script.sh", format!("echo begun; {}", wait_for("go")));
    let mut chat = Pty::chat(&world, flags);
    chat.keys("work\r").shows("│ begun");
    (world, chat)
}

#[test]
fn a_message_is_visible_while_it_is_typed_and_overtakes_the_next_call() {
    for store in STORES {
        let (world, mut chat) = busy_chat(store, &["Stopped."], &["--yes"]);
        chat.keys("STOP, write nothinh\x7f").shows("│ begun\n> STOP, write nothin");
        chat.keys("g\r").shows("before the next step: STOP, write nothing");
        world.write("go", "");
        chat.shows("skipped\n> STOP, write nothing\nStopped.").prompt();
        assert_eq!(chat.text().matches("STOP").count(), 1, "{}", chat.text());
        chat.keys("\x1b[A").wait("the history", |text| text.matches("STOP").count() == 2);
        chat.keys("\x03").leave();
        assert_eq!(world.read("a.txt"), None);
        assert_eq!(said(&world), ["work", "STOP, write nothing"]);
        assert!(last_request(&world).contains("the user sent a new message first"));
    }
}

#[test]
fn a_message_typed_during_a_call_survives_a_kill() {
    for store in STORES {
        let (world, mut chat) = busy_chat(store, &["Noted."], &["--yes"]);
        chat.keys("use plums\r");
        wait_until("it is recorded", || {
            recorded(&world, "event").iter().any(|event| event["type"] == "queued")
        });
        drop(chat);
        Pty::chat(&world, &["--last"]).enter("/resume", "> use plums\nNoted.").leave();
        assert_eq!(said(&world), ["work", "use plums"]);
        assert_eq!(world.read("a.txt"), None);
    }
}

#[test]
fn typing_below_a_reply_leaves_the_reply_whole() {
    for (name, value) in [("TERM", "xterm"), ("NO_COLOR", "1")] {
        let script = [Response::text("Half an ans").then_stall(), Response::text("Fine.")];
        let world = World::new("jsonl", script);
        let mut chat = Pty::start(&world, &["chat"], |command| {
            command.env(name, value);
        });
        chat.prompt().keys("Tell me\r").shows("Half an ans").keys("not th").shows("\n> not th");
        chat.keys("\x1b").shows("Half an ans\nInterrupted").enter("at", "> not that\nFine.");
        chat.leave();
        assert_eq!(said(&world), ["Tell me", "not that"]);
    }
}

/// A terminal sends Esc and a quick letter just as it sends Alt with that letter.
#[test]
fn escape_stops_the_turn_and_takes_no_key_with_it() {
    let world = World::new("jsonl", [Response::text("Half").then_stall(), Response::text("Ok.")]);
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("go\r").shows("Half").keys("\x1bactually no\r").shows("Ok.").leave();
    assert_eq!(said(&world), ["go", "actually no"]);
}

#[test]
fn escape_at_a_question_ends_the_turn_and_decides_nothing() {
    let write = Response::call("write_file", json!({"path": "a.txt", "content": "x"}));
    let world = World::new("jsonl", [write]);
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("go\r").shows("[y/n").keys("y\x1b").shows("Interrupted").leave();
    assert_eq!(world.read("a.txt"), None);
    assert!(recorded(&world, "approval").is_empty());
}

#[test]
fn a_command_and_ctrl_d_wait_for_the_end_of_the_turn() {
    let (world, mut chat) = busy_chat("jsonl", &["Done."], &["--yes"]);
    chat.keys("/name plums\r\x04").shows("after this turn: /name plums\nafter this turn: leave");
    world.write("go", "");
    chat.exits(0).shows("Done.").shows("tole chat --session plums");
    assert_eq!(said(&world), ["work"]);
    assert_eq!(world.read("a.txt").unwrap(), "x");
}

#[test]
fn a_yes_typed_ahead_is_dropped_and_half_a_message_is_kept() {
    let (world, mut chat) = busy_chat("jsonl", &["Left."], &["--allow", "run_command"]);
    chat.keys("yes\rhalf of").shows("after this turn: yes\n> half of");
    world.write("go", "");
    chat.shows("[y/n").keys("n\r").shows("Left.");
    chat.wait("the draft", |text| text.trim_end().ends_with("\n\n> half of")).keys("\x03").leave();
    assert_eq!(world.read("a.txt"), None);
    assert_eq!(said(&world), ["work"]);
}
