//! Snapshots, `undo`, `redo` and `diff`, through the binary.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

mod commands;
mod copies;
mod kills;
mod losses;

use std::process::Command;

use serde_json::json;
use tole_mock::{Mock, Response};

use crate::support::{Ran, World};

const RUN: [&str; 5] = ["run", "Tidy up", "--session", "s", "--yes"];
const UNDO: [&str; 3] = ["undo", "s", "--yes"];
const REDO: [&str; 3] = ["redo", "s", "--yes"];

/// Runs a script in the workspace as the person would, outside tole.
#[track_caller]
fn sh(world: &World, script: &str) -> String {
    let mut shell = Command::new("sh");
    world.enter(&mut shell);
    shell.args(["-ec", script]);
    for role in ["AUTHOR", "COMMITTER"] {
        shell.env(format!("GIT_{role}_NAME"), "A");
        shell.env(format!("GIT_{role}_EMAIL"), "a@example.com");
    }
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A world whose workspace `script` has filled.
fn world(store: &str, script: &str) -> World {
    let world = World::new(store, []);
    sh(&world, script);
    world
}

fn command(line: &str) -> Response {
    Response::call("run_command", json!({ "command": line }))
}

/// Has the model make these calls in its next turn.
fn expect(world: &mut World, calls: impl IntoIterator<Item = Response>) {
    world.mock = Mock::script(calls.into_iter().chain([Response::text("Done.")]));
}

/// One turn of the session `s`, in which `line` runs unasked and succeeds.
#[track_caller]
fn turn(world: &mut World, line: &str) -> Ran {
    expect(world, [command(line)]);
    let ran = world.run(&RUN);
    let last = world.sql("SELECT status, exit_code FROM tool_calls ORDER BY at DESC LIMIT 1");
    assert_eq!(last, json!([{"status": "ok", "exit_code": 0}]), "{line}: {ran:?}");
    ran.ok()
}

/// The rows of `file_changes`, each as `modified a`.
fn changes(world: &World) -> Vec<String> {
    let rows =
        world.sql("SELECT change || ' ' || path AS row FROM file_changes ORDER BY seq, path");
    rows.as_array().unwrap().iter().map(|row| row["row"].as_str().unwrap().to_owned()).collect()
}

/// The workspace's files with their lines, apart from git's own.
fn files(world: &World) -> String {
    sh(world, "find . -name .git -prune -o -type f -exec grep -H '' {} + | LC_ALL=C sort")
}
