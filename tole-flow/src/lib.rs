//! Pipelines of plain code, outside calls, narrow model judgements, bounded agent loops and human
//! gates, run on a tole session: behind its gate, in its record, and safe to kill at any instant.
//!
//! A [`Flow`] is a checked `pipeline.yaml` with its Python modules. A [`Runner`] starts it on a
//! [`Session`](tole_core::Session), and later resumes, signals or settles it; each of these ends
//! in a [`Report`]. [`RunStatus`] reads a run back from its record. A [`FlowTool`] offers a
//! flow to a model, and [`serve`] offers some to an MCP client.
//!
//! ```
//! use serde_json::json;
//! use tole_core::{MemoryStore, Session};
//! use tole_flow::{Flow, Outcome, Runner};
//!
//! let flow = Flow::parse(
//!     "name: sign-off
//! input: {type: Nothing}
//! nodes: [{id: ok, kind: hitl_gate, description: Sign it., signal: signed}]
//! edges: []
//! exit_nodes: [ok]",
//! )?;
//! let mut session = Session::builder().create(&MemoryStore::new())?;
//! let runner = Runner::new();
//!
//! assert_eq!(runner.start(&mut session, &flow, json!({}))?.outcome, Outcome::Waiting);
//! let report = runner.signal(&mut session, "signed", json!({"by": "Jo"}))?;
//! assert_eq!(report.result, json!({"ok": {"by": "Jo"}}));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod compile;
mod emit;
mod error;
mod flow;
mod generated;
mod history;
mod inspect;
mod limits;
mod load;
mod needs;
mod pipeline;
mod problem;
mod progress;
mod prompt;
mod python;
mod record;
mod report;
mod retry;
mod run;
mod runner;
mod saved;
mod schema;
mod serve;
mod services;
mod signal;
mod sources;
mod status;
mod step;
mod tool;
mod tool_schemas;
mod verdict;

pub use compile::{Compiled, CompiledNode, Compiler, Source, Tested, Tokens};
pub use emit::{EngineReport, Order, Runtime};
pub use error::Error;
pub use flow::Flow;
pub use generated::{Change, FileChange};
pub use inspect::{Inspection, ServerNeed};
pub use pipeline::Kind;
pub use problem::{Problem, Severity};
pub use progress::Progress;
pub use record::RUNNER;
pub use report::{Gate, Outcome, Report, Settlement, Stop};
pub use runner::Runner;
pub use serve::{serve, serve_waiting};
pub use status::{NodeState, NodeStatus, RunStatus};
pub use tool::FlowTool;
