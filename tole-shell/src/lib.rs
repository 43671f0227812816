//! What a tool call may touch, and how commands are judged, confined and run.
//!
//! A [`Boundary`] says where a path lies and what it takes to read or write it. A [`Program`]
//! runs a child that cannot wait for a person, flood the memory or outlive its host. The tools
//! [`RunCommand`], [`Git`] and [`Gh`] read each call to find its tier, and run it with both.
//! What they leave running, and their long output, is in [`Jobs`], which [`JobTool`] offers to the
//! model.
//!
//! ```
//! use tole_shell::Boundary;
//!
//! let workspace = std::env::current_dir()?;
//! let located = Boundary::new().locate(&workspace, "src/../.env");
//! assert_eq!(located.subject, ".env");
//! assert!(located.inside && located.secret);
//! # Ok::<(), std::io::Error>(())
//! ```
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod boundary;
mod jobs;
mod judge;
mod outside;
mod process;
mod resolve;
mod sandbox;
mod secret;
mod tools;

pub use boundary::{Boundary, Located};
pub use jobs::{Job, Jobs};
pub use process::{Exit, Finished, Program, Running};
pub use sandbox::{Confinement, SandboxLevel, SandboxStatus, sandbox_level, sandbox_status};
pub use secret::is_secret;
pub use tools::{Gh, Git, JobTool, RunCommand};
