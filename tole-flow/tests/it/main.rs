//! Loading and running flows, through the public API.
#![allow(clippy::unwrap_used, missing_docs)]

mod advance;
mod calls;
mod compile;
mod gates;
mod loading;
mod models;
mod parallel;
mod python;

use std::fs;

use serde_json::Value;
use tempfile::TempDir;
use tole_core::{MemoryStore, Policy, Session, SessionBuilder};
use tole_flow::{Flow, Report, Runner, Stop};

/// A flow in a scratch folder, which is also the workspace.
struct Case {
    folder: TempDir,
    flow: Flow,
    store: MemoryStore,
}

/// A pipeline of these nodes in a row, each an exit node. A node is `ID KIND` and its other fields.
fn chain(nodes: &[&str]) -> String {
    let mut text = "name: p\ninput: {type: T}\nnodes:\n".to_owned();
    let mut ids = Vec::new();
    for node in nodes {
        let [id, kind, rest] = node.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{node}")
        };
        text += &format!("  - {{id: {id}, kind: {kind}, description: About {id}., {rest}}}\n");
        ids.push(id);
    }
    let edges: Vec<_> =
        ids.windows(2).map(|e| format!("{{from: {}, to: {}}}", e[0], e[1])).collect();
    text + &format!("edges: [{}]\nexit_nodes: [{}]\n", edges.join(", "), ids.join(", "))
}

impl Case {
    /// `python` is the module `m.py`.
    fn new(pipeline: &str, python: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("extracted")).unwrap();
        fs::write(folder.path().join("pipeline.yaml"), pipeline).unwrap();
        fs::write(folder.path().join("extracted/m.py"), python).unwrap();
        Self { flow: Flow::load(folder.path()).unwrap(), folder, store: MemoryStore::new() }
    }

    fn builder(&self) -> SessionBuilder {
        Session::builder().workspace(self.folder.path()).policy(Policy::new().yes())
    }

    fn session(&self) -> Session {
        self.builder().create(&self.store).unwrap()
    }

    fn run(&self, runner: &Runner, input: Value) -> (Session, Report) {
        let mut session = self.session();
        let report = runner.start(&mut session, &self.flow, input).unwrap();
        assert!(tole_core::verify(&self.store, session.id(), None).unwrap().is_sound());
        (session, report)
    }

    /// What the functions have appended to the file `effects`.
    fn effects(&self) -> String {
        fs::read_to_string(self.folder.path().join("effects")).unwrap_or_default()
    }
}

#[track_caller]
fn cause(report: &Report) -> &str {
    match &report.stop {
        Some(Stop::Failed { cause, .. }) => cause,
        _ => panic!("it did not fail: {report:?}"),
    }
}

fn has_python() -> bool {
    tole_mock::program(if cfg!(windows) { "python" } else { "python3" }).is_some()
}
