//! The tools and the instructions of tole, for any host.
//!
//! A [`Toolbox`] makes the tools: files, commands, web pages, memory, skills, cora, uteke and those
//! of MCP servers. [`Instructions`] makes the system prompt, and [`Skills`] finds `SKILL.md`
//! folders. [`Undo`] reverts what a turn did to files, from the copies in [`Snapshots`], and
//! [`TurnDiff`] shows it.
//!
//! ```
//! use serde_json::json;
//! use tole_core::{MemoryStore, Policy, Reply, ScriptedProvider, Session};
//! use tole_tools::{Boundary, Toolbox, Undo};
//!
//! let workspace = tempfile::tempdir()?;
//! let write = Reply::call("write_file", json!({"path": "a.txt", "content": "hello"}));
//! let mut session = Session::builder()
//!     .provider(ScriptedProvider::new([write, Reply::text("Done.")]))
//!     .tools(Toolbox::new(Boundary::new()).tools())
//!     .policy(Policy::new().yes())
//!     .workspace(workspace.path())
//!     .create(&MemoryStore::new())?;
//!
//! session.send("Write a.txt")?;
//! assert!(workspace.path().join("a.txt").exists());
//!
//! Undo::plan(session.record())?.expect("a file was written").apply(&mut session)?;
//! assert!(!workspace.path().join("a.txt").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod cora;
mod document;
mod files;
mod helper;
mod http;
mod instructions;
#[cfg(feature = "mcp")]
mod mcp;
mod memory;
mod notify;
mod page;
mod project;
mod skills;
mod snapshot;
mod spec;
mod toolbox;
mod undo;
mod uteke;
mod warn;
mod web;

pub use document::{DocumentError, DocumentKind, first_page, image_type};
pub use files::change::diff;
pub use instructions::Instructions;
#[cfg(feature = "mcp")]
pub use mcp::{
    LoginError, McpCatalog, McpClient, McpContent, McpError, McpListing, McpPool, McpPrompt,
    McpReply, McpServer, McpTool,
};
pub use memory::{Fact, Memory, MemoryError};
pub use notify::{Channel, Notification, Notify, NotifyError};
pub use skills::{Skill, SkillError, Skills};
pub use snapshot::store::Snapshots;
pub use tole_shell::{Boundary, Job, Jobs, SandboxStatus, sandbox_status};
pub use toolbox::Toolbox;
pub use undo::{
    ChangedTurn, FileDiff, SpareCause, TurnDiff, Undo, UndoAction, UndoError, UndoFile, Undone,
};
pub use web::WebSearch;
