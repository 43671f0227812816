//! Keys, pastes, signals and what reaches the screen.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::json;
use tole_mock::Response;

use super::{counting_world, recorded, said};
use crate::{
    pty::Pty,
    support::{KEY, STORES, World},
};

#[test]
fn a_conversation_is_rendered_and_recalled_on_coming_back() {
    for store in STORES {
        let reply = Response::text("It is **plum**.\n- one").reasoning("Let me see.");
        let world = World::new(store, [reply, Response::text("Still plum.")]);
        let mut chat = Pty::chat(&world, &["--session", "fruit"]);
        chat.enter("Which fruit?", "It is plum.\n• one").shows("thinking: Let me see.");
        chat.leave().shows("To come back: tole chat --session fruit");

        let mut chat = Pty::chat(&world, &["--last"]);
        chat.shows("> Which fruit?\nIt is plum.").enter("Sure?", "Still plum.").leave();
        assert!(super::last_request(&world).contains("It is **plum**."));
    }
}

#[test]
fn ctrl_c_keeps_the_partial_reply_and_returns_to_the_prompt() {
    let script = [Response::text("Half an ans").then_stall(), Response::text("Next.")];
    let world = World::new("jsonl", script);
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("Tell me\r").shows("Half an ans").keys("\x03").shows("Interrupted").prompt();
    chat.keys("never mind\x03").shows("Ctrl-D leaves").prompt().enter("Go on", "Next.").leave();
    assert_eq!(said(&world), ["Tell me", "Go on"]);
    let partial = &recorded(&world, "assistant")[0];
    assert_eq!((&partial["text"], &partial["interrupted"]), (&json!("Half an ans"), &json!(true)));
}

#[test]
fn messages_typed_during_a_turn_are_answered_even_after_ctrl_c() {
    let world = World::new("jsonl", [Response::stall(), Response::text("Both.")]);
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("one\r");
    world.mock.wait_for_requests(1);
    chat.keys("two\r").paste("/a\nb").keys("\r").shows("next step: /a b");
    chat.keys("\x03").shows("Both.").leave();
    assert_eq!(said(&world), ["one", "two", "/a\nb"]);
}

#[test]
fn a_paste_is_one_message_and_never_a_command() {
    let world = counting_world();
    world.write("notes.txt", "not for the model");
    let code = "/new\n\tif x:\n\t\t@notes.txt\n```\n!touch ran\\";
    let mut chat = Pty::chat(&world, &[]);
    chat.paste(code).shows("!touch ran");
    assert!(world.mock.requests().is_empty());
    chat.enter("", "reply 1").paste("!touch ran").enter("", "reply 2");
    // Recalled, it is still a paste, in this run and in the next.
    chat.enter("\x1b[A", "reply 3").leave();
    Pty::chat(&world, &["--last"]).enter("\x1b[A", "reply 4").leave();
    assert_eq!(said(&world), [code, "!touch ran", "!touch ran", "!touch ran"]);
    assert_eq!(world.read("ran"), None);
    assert!(!super::last_request(&world).contains("not for the model"));
}

#[test]
fn a_message_can_be_typed_on_several_lines() {
    let world = counting_world();
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("a\\\rb\x1b\rc", "reply 1").enter("```\rx\r```", "reply 2").leave();
    assert_eq!(said(&world), ["a\nb\nc", "```\nx\n```"]);
}

#[test]
fn keys_that_are_not_utf_8_do_not_end_the_chat() {
    let world = counting_world();
    let mut chat = Pty::chat(&world, &[]);
    chat.keys(b"\x1b[200~caf\xe9 au lait\r!touch ran\r\x1b[201~").shows("not UTF-8").prompt();
    chat.enter("hi", "reply 1").leave();
    assert_eq!((said(&world), world.read("ran")), (vec!["hi".to_owned()], None));
}

#[test]
fn tab_completes_commands_and_paths() {
    let world = counting_world();
    world.write("docs/my notes.txt", "plum");
    world.write("docs/m\x1b[2J", "");
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("/usa\t", "This session: 0 tokens").enter("See @do\tm\t", "reply 1").leave();
    assert_eq!(said(&world), [r"See @docs/my\ notes.txt"]);
    assert_eq!(recorded(&world, "user")[0]["attachments"][0]["name"], "docs/my notes.txt");
}

#[test]
fn history_outlives_the_run_is_private_and_never_holds_the_key() {
    let world = counting_world();
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("remember me", "reply 1").enter(&format!("my key is {KEY}"), "reply 2").leave();
    Pty::chat(&world, &[]).enter("\x1b[A", "reply 3").leave();
    assert_eq!(said(&world), ["remember me"]);
    assert_eq!(world.files_holding(KEY), Vec::<std::path::PathBuf>::new());
    let id = world.run(&["sessions", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    let file = fs::metadata(world.home.join("history").join(id)).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
}

#[test]
fn escape_codes_from_models_commands_and_file_names_are_only_shown() {
    let codes = "\x1b[?1049h\x1b[?1000h\x1b]0;title\x07";
    let write = json!({"path": format!("a{codes}"), "content": codes});
    let script = [
        Response::call("write_file", write).reasoning(codes),
        Response::call(codes, json!({})),
        Response::text(format!("Done {codes}")),
    ];
    let world = World::new("jsonl", script);
    world.write("codes", codes);
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("go\r").shows("[y/n").enter("y", r"Done \x1b[?1049h");
    chat.enter("!cat codes", r"\x1b]0;title")
        .keys("/undo\r")
        .shows("Undo these changes?")
        .enter("y", "Removed")
        .leave();
    let raw = chat.raw() + &Pty::chat(&world, &["--last"]).leave().raw();
    for code in ["\x1b[?1049", "\x1b[?1000", "\x1b]", "title\x07"] {
        assert!(!raw.contains(code), "{code:?} reached the terminal");
    }
}

#[test]
fn dumb_terminals_and_no_color_get_plain_text() {
    for (name, value) in [("TERM", "dumb"), ("NO_COLOR", "1")] {
        let world = World::new("jsonl", [Response::text("**Plain** `text`")]);
        let mut chat = Pty::start(&world, &["chat"], |command| {
            command.env(name, value);
        });
        chat.prompt().enter("hi", "**Plain** `text`").leave();
        assert!(!chat.raw().contains(if name == "TERM" { "\x1b" } else { "\x1b[0m" }));
    }
}

#[test]
fn the_terminal_is_restored_when_a_signal_ends_the_chat() {
    let world =
        World::new("jsonl", [Response::text("Half").then_stall(), Response::text("Whole.")]);
    Pty::chat(&world, &[]).signal(Signal::TERM).exits(130);
    Pty::chat(&world, &[]).keys("hi\r").shows("Half").signal(Signal::TERM).exits(130);
    let mut chat = Pty::chat(&world, &["--last"]);
    chat.shows("The last turn was interrupted").enter("/resume", "Whole.").leave();
}

#[test]
fn coming_back_after_a_kill_names_the_call_that_was_cut_off() {
    let call = Response::call("run_command", json!({"command": "touch begun; sleep 60"}));
    let world = World::new("jsonl", [call, Response::text("Whole.")]);
    let mut chat = Pty::chat(&world, &["--yes"]);
    chat.keys("hi\r");
    crate::support::wait_until("it runs", || world.read("begun").is_some());
    drop(chat);
    let mut chat = Pty::chat(&world, &["--last"]);
    chat.shows("? run_command: outcome unknown").enter("/resume", "Whole.");
    chat.shows("`run_command touch begun; sleep 60` was interrupted").leave();
}

#[test]
fn a_retry_counts_down_and_a_failure_returns_to_the_prompt() {
    let busy = Response::error(429, "Slow down").header("retry-after", "20");
    let script = [busy, Response::error(401, "Bad key"), Response::text("At last.")];
    let world = World::new("jsonl", script);
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("hi\r").shows("Slow down").shows("trying again in 19 s").keys("\x03").prompt();
    chat.enter("/resume", "your message is saved").enter("/resume", "At last.").leave();
    assert_eq!(said(&world), ["hi"]);
}
