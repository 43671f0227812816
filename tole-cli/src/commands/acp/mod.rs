//! `tole acp`: the Agent Client Protocol, version 1.
//!
//! The client's own files and terminals are never used, since they would take effects outside undo
//! and the sandbox.

mod agent;
mod commands;
mod content;
mod person;
mod request;
mod updates;
mod view;
mod wire;
mod worker;

use crate::{
    error::{Exit, Result},
    flags::{Global, TurnFlags},
    signals::Signals,
};

/// Serve an editor, by the Agent Client Protocol on standard input and output
#[derive(clap::Args)]
#[command(after_help = "\
An answer counts as a person's only from a client that `acp_clients` in config.toml names.")]
pub(super) struct Args {
    #[command(flatten)]
    flags: TurnFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        agent::Agent::new(global.clone(), self.flags, Signals::watch()?).serve()?;
        Ok(Exit::Done)
    }
}
