use tole::Revert;

use super::undo::UndoFlags;
use crate::{error::Result, flags::Global};

/// Bring back the file changes of the last turn that was undone
///
/// A file that something else has changed since is left alone.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tole redo work\n  tole redo --last --yes")]
pub(super) struct Args {
    #[command(flatten)]
    flags: UndoFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        self.flags.run(global, Revert::Redo)
    }
}
