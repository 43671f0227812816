//! `/mode`, `/status`, `/jobs`, `/output`, `/diff`, and the line after a turn.

use serde_json::json;
use tole_mock::Response;

use super::{counting_world, last_request, recorded, run_script};
use crate::{
    pty::Pty,
    support::{STORES, World},
};

fn write(path: &str) -> Response {
    Response::call("write_file", json!({"path": path, "content": "plum\n"}))
}

fn run(command: &str) -> Response {
    Response::call("run_command", json!({"command": command}))
}

#[test]
fn each_mode_allows_more_and_none_covers_a_destructive_call() {
    for store in STORES {
        let turn = |name: &str| {
            let calls = write(&format!("{name}.txt"))
                .and_call("run_command", json!({"command": format!("sh touch.sh {name}")}));
            [calls, run("rm -r old"), Response::text("Done.")]
        };
        let modes = ["read-only", "ask", "edits", "yes"];
        let world = World::new(store, modes.into_iter().flat_map(turn));
        world.write("old/a.txt", "x");
        world.write("touch.sh", "touch $1.log");
        world.pipe(&["chat"], modes.map(|mode| format!("/mode {mode}\ngo\n")).concat()).exits(3);

        let made = |end| modes.map(|mode| world.read(&format!("{mode}.{end}")).is_some());
        assert_eq!(made("txt"), [false, false, true, true]);
        assert_eq!(made("log"), [false, false, false, true]);
        assert!(world.read("old/a.txt").is_some());
        let events = recorded(&world, "event");
        assert_eq!(
            events.iter().filter_map(|event| event["mode"].as_str()).collect::<Vec<_>>(),
            modes
        );
    }
}

#[test]
fn a_mode_outlasts_a_change_of_model_and_of_session() {
    let world = World::new("jsonl", [write("a.txt"), Response::text("A plan.")]);
    world.pipe(&["chat", "--yes"], "/mode plan\n/model other\n/clear\ngo\n").ok();
    assert_eq!(world.read("a.txt"), None);
    assert!(last_request(&world).contains("read-only mode"));
    assert!(recorded(&world, "event").iter().any(|event| event["mode"] == "read-only"));
}

#[test]
fn a_turn_ends_with_its_files_window_and_cost_and_status_adds_the_rest() {
    let world =
        World::new("jsonl", [write("a.txt").usage(0, 0), Response::text("Done.").usage(2000, 500)]);
    world.config("context_window = 10000\n[prices.m]\ninput = 10\noutput = 20\n");
    world.write("AGENTS.md", "Be brief.");
    let mut chat = Pty::chat(&world, &["--yes"]);
    chat.enter("go", "Done.")
        .shows("Done.\n1 file changed · window 2")
        .shows("% full · cost 0.0300");
    chat.enter("/status", "last cost")
        .shows("mode         yes")
        .shows("AGENTS.md")
        .shows("last changed a.txt");
    chat.enter("/diff", "+plum").keys("/undo\r").shows("remove   a.txt").shows("[y/n]");
    chat.enter("y", "Removed a.txt").keys("/redo\r").shows("Redo these changes?");
    chat.enter("y", "Restored a.txt").leave();
    assert_eq!(world.read("a.txt").unwrap(), "plum\n");
}

#[test]
fn output_shows_all_that_a_command_printed() {
    let world = World::new("jsonl", [run_script(), Response::text("Done.")]);
    world.write("script.sh", r"seq 50000; printf '\033[2Jend'");
    let shown =
        world.pipe(&["chat", "--yes"], "/output\ngo\n/output\n").ok().says("No command has run");
    let numbers: String = (1..=50_000).map(|number| format!("{number}\n")).collect();
    assert!(shown.stdout == format!("Done.\n{numbers}\\x1b[2Jend\n"));
}

#[test]
fn jobs_are_listed_stopped_and_named_on_leaving() {
    let start = |command| json!({"command": command, "background": true});
    let calls = Response::call("run_command", start("echo up; sleep 600"))
        .and_call("run_command", start("sleep 700"));
    let world = World::new("jsonl", [calls, Response::text("Started."), Response::text("Seen.")]);
    let mut chat = Pty::chat(&world, &["--yes"]);
    chat.enter("go", "Started.")
        .enter("/model other", "is now other")
        .enter("/jobs", "job 2 (running");
    chat.enter("/output 1", "\nup")
        .enter("/jobs stop 1", "job 1 (stopped")
        .enter("/jobs stop 9", "no job");
    chat.enter("well?", "Seen.").leave().shows("job 2 (stopped");
    assert!(last_request(&world).contains("job 1 (stopped"));
    let ended =
        recorded(&world, "event").into_iter().filter(|event| event["type"] == "background_ended");
    assert_eq!(ended.count(), 2);
}

#[test]
fn bare_tole_opens_the_chat_only_at_a_terminal() {
    let world = counting_world();
    world.run(&[]).exits(2).says("Usage: tole");
    let mut chat = Pty::start(&world, &[], |_| {});
    chat.prompt().enter("Hi", "reply 1").enter("/compact", "The summary now stands").leave();
}
