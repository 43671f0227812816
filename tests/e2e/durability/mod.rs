//! The real binary under kills, signals, rivals and failing disks, on both stores.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

mod docs;
mod faults;
mod frozen;
mod kills;
#[allow(dead_code)]
mod signals;
mod writers;

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::support::World;
use serde_json::{Value, json};
use tole_core::{CallStatus, Direction, Entries, Payload, Store};
use tole_mock::Response;
use tole_store_jsonl::JsonlStore;
use tole_store_sqlite::SqliteStore;

fn store_of(world: &World) -> Box<dyn Store> {
    match &*world.store {
        "jsonl" => Box::new(JsonlStore::new(&world.home)),
        _ => Box::new(SqliteStore::new(world.home.join("tole.db"))),
    }
}

/// What a session holds, which must verify. Empty if there is no such session.
#[track_caller]
fn record(world: &World, name: &str) -> Vec<Payload> {
    let store = store_of(world);
    let Some(id) = store.named(name).unwrap() else { return Vec::new() };
    assert_eq!(tole_core::verify(&*store, id, None).unwrap().fault, None);
    let record = store.read(id).unwrap();
    Entries::new(&*record, 0, Direction::Forward).map(|e| e.unwrap().read().unwrap()).collect()
}

fn messages(record: &[Payload]) -> Vec<&str> {
    let texts = record.iter().filter_map(|payload| match payload {
        Payload::User(user) => Some(&*user.text),
        _ => None,
    });
    texts.collect()
}

fn statuses(record: &[Payload]) -> Vec<CallStatus> {
    let statuses = record.iter().filter_map(|payload| match payload {
        Payload::ToolResult(result) => Some(result.status),
        _ => None,
    });
    statuses.collect()
}

/// The file that a session's commits are appended to.
fn log_file(world: &World, name: &str) -> PathBuf {
    match &*world.store {
        "jsonl" => JsonlStore::new(&world.home).path(store_of(world).named(name).unwrap().unwrap()),
        _ => world.home.join("tole.db-wal"),
    }
}

/// The file that holds all of a session once it is compacted.
fn main_file(world: &World, name: &str) -> PathBuf {
    if world.store == "jsonl" { log_file(world, name) } else { world.home.join("tole.db") }
}

/// Compacts a session, and flips a bit where `text` first begins in its file.
fn spoil(world: &World, name: &str, text: &str) {
    world.run(&["compact", name]).ok();
    let file = main_file(world, name);
    let mut bytes = fs::read(&file).unwrap();
    let at = bytes.windows(text.len()).position(|found| found == text.as_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

/// Every file and folder under `folder`, children first.
fn paths(folder: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    children.flat_map(|path| paths(&path).into_iter().chain([path])).collect()
}

/// The arguments of a command whose effect shows if it is repeated.
fn effect(name: &str) -> Value {
    json!({"command": format!("echo {name} >> effects")})
}

fn effects(world: &World) -> Vec<String> {
    world.read("effects").unwrap_or_default().lines().map(String::from).collect()
}

fn call(name: &str) -> Response {
    Response::call("run_command", effect(name))
}

/// The last word of a request's last message from the person, and how many replies follow it.
fn progress(request: &Value) -> (String, usize) {
    let messages = request["messages"].as_array().unwrap();
    let at = messages.iter().rposition(|message| message["role"] == "user").unwrap();
    let word = messages[at]["content"].as_str().unwrap().split_whitespace().last().unwrap();
    (word.to_owned(), messages[at..].iter().filter(|m| m["role"] == "assistant").count())
}

/// A model that has one effect for each message, and asks for it again if its reply was lost.
fn one_effect(request: &Value) -> Response {
    match progress(request) {
        (job, 0) => call(&job),
        _ => Response::text("Done."),
    }
}
