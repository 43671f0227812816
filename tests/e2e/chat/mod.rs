//! `tole chat` and the approval question, in a real pseudo-terminal and through pipes.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

mod commands;
mod live;
mod modes;
mod piped;
mod questions;
mod steering;
mod typing;

use crate::support::World;
use serde_json::{Value, json};
use tole_mock::{Mock, Response};

/// A world whose model answers `reply 1`, `reply 2` and so on.
fn counting_world() -> World {
    let count = std::sync::atomic::AtomicUsize::new(1);
    let next = move || count.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    World::with_mock("jsonl", Mock::start(move |_| Response::text(format!("reply {}", next()))))
}

/// A reply that runs the workspace's `script.sh`.
fn run_script() -> Response {
    Response::call("run_command", json!({"command": "sh script.sh"}))
}

/// Shell code that waits for a file, so that the test decides when a command goes on.
fn wait_for(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.02; done")
}

/// The payloads of one kind, from the session that was written last.
fn recorded(world: &World, kind: &str) -> Vec<Value> {
    let sessions = world.run(&["sessions", "--json"]).ok().json();
    let entries = world.entries(sessions[0]["id"].as_str().unwrap());
    entries.iter().filter(|entry| entry["kind"] == kind).map(|e| e["payload"].clone()).collect()
}

/// What the person said in that session.
fn said(world: &World) -> Vec<String> {
    recorded(world, "user").iter().map(|user| user["text"].as_str().unwrap().into()).collect()
}

/// The messages of the latest request, as JSON text.
fn last_request(world: &World) -> String {
    world.mock.requests().last().unwrap()["messages"].to_string()
}
