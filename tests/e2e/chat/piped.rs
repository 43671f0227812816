//! A chat without a terminal.

use serde_json::json;
use tole_mock::Response;

use super::{counting_world, last_request, said};
use crate::support::World;

#[test]
fn each_line_is_a_message_however_the_file_was_saved() {
    for input in ["one\ntwo\n", "one \rtwo\r", "\u{feff}one\r\n\r\n  \r\ntwo"] {
        let world = counting_world();
        let ran = world.pipe(&["chat"], input).ok();
        assert_eq!((&*ran.stdout, &*ran.stderr), ("reply 1\nreply 2\n", ""));
        assert_eq!(said(&world), ["one", "two"]);
    }
}

#[test]
fn input_that_is_not_text_or_has_no_end_is_refused() {
    let world = counting_world();
    world.pipe(&["chat"], b"one\n\xff\xfeh\0").exits(2).says("line 2 of the input is not UTF-8");
    world.pipe(&["chat"], vec![b'x'; 9 << 20]).exits(2).says("longer than 8 MiB");
    assert_eq!(said(&world), ["one"]);
}

#[test]
fn with_nobody_to_ask_a_call_is_denied_and_the_way_to_allow_it_is_named() {
    let calls = Response::call("write_file", json!({"path": "it's.txt", "content": "x"}))
        .and_call("delete_file", json!({"path": "a.txt"}));
    let world = World::new("jsonl", [calls, Response::text("One."), Response::text("Two.")]);
    world.write("a.txt", "precious");
    let ran = world.pipe(&["chat"], "go\nyes\n").exits(3);
    ran.says(r"--allow 'write_file:it'\''s.txt'").says("`delete_file a.txt`. It needs a person");
    assert_eq!((world.read("it's.txt"), world.read("a.txt")), (None, Some("precious".into())));
    assert_eq!(said(&world), ["go", "yes"]);
}

#[test]
fn a_piped_command_goes_through_the_gate() {
    let world = counting_world();
    world.write("a.txt", "precious");
    world.pipe(&["chat", "--yes"], "!cat a.txt\n!rm a.txt\nwell?\n").exits(3);
    assert!(world.read("a.txt").is_some() && last_request(&world).contains("precious"));
}

#[test]
fn a_failed_turn_stops_the_rest() {
    let world = World::new("jsonl", [Response::error(401, "Bad key")]);
    let ran = world.pipe(&["chat", "--session", "s"], "one\ntwo\n").exits(1);
    ran.says("`tole resume s`").says("stopped at line 1");
    assert_eq!(said(&world), ["one"]);
}

#[test]
fn a_closed_pipe_costs_no_message() {
    let world = counting_world();
    world.write("input", "one\ntwo\n");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut chat = world.tole(&["chat"]);
    chat.stdin(std::fs::File::open(world.work.join("input")).unwrap());
    chat.stdout(writer.try_clone().unwrap()).stderr(writer);
    assert_eq!(chat.status().unwrap().code(), Some(0));
    assert_eq!(said(&world), ["one", "two"]);
}

#[test]
fn a_piped_line_attaches_only_what_the_model_may_read_and_a_refusal_stops_the_rest() {
    let world = counting_world();
    world.write("../outside.txt", "plum");
    world.write("a.txt", "pear");
    world.pipe(&["chat"], "see @../outside.txt\nact\n").exits(2).says("no person typed");
    world.pipe(&["chat", "--deny", "read_file"], "see @a.txt\n").exits(2).says("nothing was sent");
    assert_eq!(world.mock.requests().len(), 0);

    let rule = format!("read_file:{}/*", world.work.parent().unwrap().display());
    world.pipe(&["chat", "--allow", &rule], "see @../outside.txt\n").ok();
    assert!(last_request(&world).contains("plum"));
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_a_failure_but_a_closed_pipe_is_none() {
    use std::{fs::File, io, process::Stdio};

    let world = counting_world();
    world.write("input", "one\ntwo\n");
    let chat = |stdout: Stdio| {
        let input = File::open(world.work.join("input")).unwrap();
        crate::support::Ran::of(world.tole(&["chat"]).stdin(input).stdout(stdout).spawn().unwrap())
    };
    let full = File::options().write(true).open("/dev/full").unwrap();
    chat(full.into()).exits(1).says("standard output").says("No space left on device");
    assert_eq!(said(&world), ["one"]);
    assert_eq!(chat(io::pipe().unwrap().1.into()).ok().stderr, "");
}
