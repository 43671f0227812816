//! A command's output while it runs, and what it leaves on the screen.

use serde_json::json;
use tole_mock::Response;

use super::{run_script, wait_for};
use crate::{pty::Pty, support::World};

#[test]
fn the_last_lines_are_shown_live_and_then_left_with_the_exit_code() {
    let world = World::new("jsonl", [run_script(), Response::text("It fails.")]);
    let script = format!("seq -f 'ok %g' 12; {}; echo FAILED; exit 1", wait_for("go"));
    world.write("script.sh", script);
    let mut chat = Pty::chat(&world, &["--yes"]);
    chat.keys("test\r").shows("to steer\n  │ ok 8\n  │ ok 9\n  │ ok 10\n  │ ok 11\n  │ ok 12");
    world.write("go", "");
    chat.shows("It fails.").prompt();
    let text = chat.text();
    assert!(text.contains("> test\n✗ run_command sh script.sh  write · exit 1 · "), "{text}");
    assert!(text.contains("s\n  │ …\n  │ ok 4\n") && text.contains("│ ok 12\n  │ FAILED\n"));
    assert_eq!(text.matches("ok 12").count(), 1, "{text}");
    chat.leave();
}

#[test]
fn a_flood_of_output_hardly_reaches_the_terminal_and_can_be_stopped() {
    let world = World::new("jsonl", [run_script()]);
    world.write("script.sh", "yes flood | head -c 20000000; touch flooded; yes again");
    let mut chat = Pty::chat(&world, &["--yes"]);
    chat.keys("go\r").wait("20 MB", |_| world.read("flooded").is_some());
    chat.shows("│ again").keys("still here").shows("> still here");
    chat.keys("\x15\x03").shows("Interrupted").prompt();
    assert!(chat.raw().len() < 1_000_000 && chat.text().lines().count() < 30, "{}", chat.text());
    chat.leave();
}

#[test]
fn the_bell_rings_for_a_question_and_not_for_a_call_that_needs_none() {
    let write = Response::call("write_file", json!({"path": "a.txt", "content": "x"}));
    let list = Response::call("list_files", json!({}));
    let world = World::new("jsonl", [list, write, Response::text("Done.")]);
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("go\r").shows("[y/n");
    assert_eq!(chat.raw().matches('\x07').count(), 1);
    chat.enter("y", "Done.").leave();
}
