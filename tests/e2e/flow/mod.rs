//! `tole flow` end to end: kills, questions, flows as tools, and rote as an oracle.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

mod eval;
mod guards;
mod loops;
mod rote;
mod runs;
mod script;
mod servers;
mod settings;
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

/// Makes the workspace the flow `p`: these nodes in a row, each an exit node, and the module `m.py`.
/// A node is `ID KIND` and its other fields.
fn write_flow(world: &World, nodes: &[&str], python: &str) {
    let mut text = "name: p\ninput: {type: T}\nnodes:\n".to_owned();
    let mut ids = Vec::new();
    for node in nodes {
        let (id, rest) = node.split_once(' ').unwrap();
        let (kind, fields) = rest.split_once(' ').unwrap();
        text += &format!("  - {{id: {id}, kind: {kind}, description: About {id}., {fields}}}\n");
        ids.push(id);
    }
    let edges = ids.windows(2).map(|pair| format!("{{from: {}, to: {}}}", pair[0], pair[1]));
    let edges = Vec::from_iter(edges).join(", ");
    world.write(
        "pipeline.yaml",
        text + &format!("edges: [{edges}]\nexit_nodes: [{}]\n", ids.join(", ")),
    );
    world.write("extracted/m.py", python);
}
