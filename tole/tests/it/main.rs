//! The library as a host uses it.
#![cfg(all(feature = "jsonl", feature = "sqlite"))]
#![allow(clippy::unwrap_used)]

#[cfg(feature = "jsonl")]
mod caching;
mod chats;
mod conversations;
mod schedules;
#[cfg(feature = "schema")]
mod year;

use std::fs;

use tempfile::TempDir;
use tole::{Assistant, Settings, settings::Layer};
use tole_core::{Reply, ScriptedProvider};

/// An assistant with these settings and replies, whose home and workspace are in the folder.
fn assistant(toml: &str, replies: impl IntoIterator<Item = Reply>) -> (TempDir, Assistant) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("work")).unwrap();
    let settings = Settings::new(folder.path().join("home"), Layer::from_toml(toml).unwrap());
    let assistant =
        Assistant::new(settings.unwrap()).unwrap().workspace(folder.path().join("work"));
    (folder, assistant.provider(ScriptedProvider::new(replies)))
}

fn write(path: &str) -> Reply {
    Reply::call("write_file", serde_json::json!({"path": path, "content": "plum\n"}))
}
