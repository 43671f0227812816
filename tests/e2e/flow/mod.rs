//! `tole flow` end to end: kills, questions, flows as tools, and rote as an oracle.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

#[allow(dead_code)]
mod rote;
mod runs;
mod tools;

use std::{
    path::Path,
    process::{Command, Stdio},
};

use crate::support::{Ran, World};

/// A Python that has rote, DBOS and an MCP client.
const PYTHON: &str = "rote-python";
const APPROVED: &str = r#"{"approved": true}"#;
const OUTBOX: &str = "outbox.txt";

/// Runs a program other than tole in the world.
fn outside(world: &World, program: &str, args: &[&str]) -> Ran {
    let mut command = Command::new(program);
    world.enter(&mut command);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ran::of(command.spawn().unwrap())
}

fn copy_examples(world: &World) {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/flows/.");
    outside(world, "cp", &["-R", examples.to_str().unwrap(), "."]).ok();
}
