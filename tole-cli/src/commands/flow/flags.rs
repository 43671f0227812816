use std::{num::NonZeroUsize, path::PathBuf};

use tole::Assistant;

use crate::{
    error::Result,
    flags::{ApprovalFlags, Global, TurnFlags},
};

/// The flags of every command that runs steps.
#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// Work in this folder from now on, in place of the run's own
    #[arg(long, value_name = "FOLDER")]
    workspace: Option<PathBuf>,
    /// Make up to this many external calls at once, also those that are not read-only
    #[arg(long, value_name = "N")]
    parallel: Option<NonZeroUsize>,
    /// The model for judges and agent loops
    #[arg(long, short, help_heading = "Model")]
    model: Option<String>,
    /// A named group of settings from config.toml
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    profile: Option<String>,
    #[command(flatten)]
    approval: ApprovalFlags,
}

impl RunFlags {
    pub(super) fn assistant(self, global: &Global) -> Result<Assistant> {
        let mut flags = TurnFlags::from(self.approval);
        flags.workspace = self.workspace;
        flags.model = self.model;
        flags.profile = self.profile;
        Ok(self.parallel.into_iter().fold(flags.assistant(global)?, Assistant::flow_parallel))
    }
}
