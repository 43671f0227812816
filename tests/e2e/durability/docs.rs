//! The programs and commands in `docs/storage.md` and `docs/durability.md`, run as shown.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;
use tole_mock::Response;

use super::{main_file, messages, record, spoil};
use crate::support::{Ran, STORES, World, installed};

/// The first code block in `language` after `heading`.
fn block(page: &str, heading: &str, language: &str) -> String {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page));
    let page = page.unwrap();
    let section = page.split_once(heading).unwrap().1;
    let code = section.split_once(&format!("```{language}\n")).unwrap().1;
    code.split_once("```").unwrap().0.to_owned()
}

fn run(world: &World, program: &str, args: &[&str]) -> Ran {
    let mut command = Command::new(program);
    world.enter(&mut command);
    Ran::of(command.args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

/// A session with a blob, and with text that JSON can spell in several ways.
fn world_with_session(store: &str) -> World {
    let edit = Response::call("write_file", json!({"path": "notes", "content": "\"payload\":1.0"}));
    let world = World::new(store, [edit, Response::text("日本語 🦀 \u{0}\u{2028}\\ é")]);
    world.write("notes", "old");
    world.run(&["run", "Go", "--session", "s", "--yes"]).ok();
    world
}

#[test]
fn the_python_program_reaches_the_head_hash_on_both_stores_and_sees_an_edit() {
    if !installed("python3") {
        return;
    }
    let program = block("storage.md", "## Checking a chain", "python");
    for store in STORES {
        let world = world_with_session(store);
        let verified = world.run(&["verify", "s", "--json"]).ok().json();
        let file = main_file(&world, "s");
        let args = ["-c", &program, file.to_str().unwrap(), verified["session"].as_str().unwrap()];
        assert_eq!(run(&world, "python3", &args).ok().stdout.trim(), verified["hash"]);
        world.run(&["compact", "s"]).ok();
        assert_eq!(run(&world, "python3", &args).ok().stdout.trim(), verified["hash"]);

        spoil(&world, "s", r#"Go","preface"#);
        run(&world, "python3", &args).exits(1).says("does not match");
    }
}

#[test]
fn a_backup_made_as_shown_while_tole_runs_is_a_working_home() {
    if !installed("sqlite3") {
        return;
    }
    for (store, heading) in [("jsonl", "For JSONL"), ("sqlite", "For SQLite")] {
        let mut world = world_with_session(store);
        world.mock = tole_mock::Mock::script([Response::stall(), Response::text("Done.")]);
        let mut running = world.tole(&["run", "More", "--session", "s"]).spawn().unwrap();
        world.mock.wait_for_requests(1);
        run(&world, "sh", &["-ec", &block("durability.md", heading, "sh")]).ok();
        running.kill().unwrap();
        running.wait().unwrap();

        world.home = world.work.join("backup");
        assert_eq!(world.run(&["resume", "s"]).ok().stdout, "Done.\n");
        assert_eq!(messages(&record(&world, "s")), ["Go", "More"]);
    }
}

#[test]
fn jq_reads_a_log_as_shown() {
    if installed("jq") {
        let command = block("storage.md", "## JSONL", "sh");
        let said = run(&world_with_session("jsonl"), "sh", &["-ec", &command]).ok();
        assert_eq!(said.stdout, "Go\n");
    }
}
