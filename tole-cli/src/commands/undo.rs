use std::path::PathBuf;

use tole::{Assistant, Revert};
use tole_core::{SessionId, Store};
use tole_terminal::safe_line;
use tole_tools::Undone;

use crate::{
    error::{Exit, Result},
    flags::{Global, TurnFlags, find_or_last},
    output,
};

/// Revert the file changes of the last turn that made any
///
/// It covers the file tools and commands. A file that something else has changed since is left
/// alone. Run it again to go back one more turn.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tole undo work\n  tole undo --last --yes")]
pub(super) struct Args {
    #[command(flatten)]
    flags: UndoFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        self.flags.run(global, Revert::Undo)
    }
}

/// The session that `undo`, `redo` or `diff` is about.
#[derive(clap::Args)]
pub(super) struct SessionChoice {
    /// The session's name, its id, or a unique part of the id
    #[arg(required_unless_present = "last")]
    session: Option<String>,
    /// The newest session of this folder
    #[arg(long, conflicts_with = "session")]
    last: bool,
}

impl SessionChoice {
    pub(super) fn find<'a>(&self, assistant: &'a Assistant) -> Result<(&'a dyn Store, SessionId)> {
        find_or_last(assistant, self.session.as_deref())
    }
}

/// What `undo` and `redo` share.
#[derive(clap::Args)]
pub(super) struct UndoFlags {
    #[command(flatten)]
    session: SessionChoice,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Make this folder the session's workspace first
    #[arg(long, value_name = "FOLDER")]
    workspace: Option<PathBuf>,
}

impl UndoFlags {
    pub(super) fn run(self, global: &Global, way: Revert) -> Result {
        let mut flags = TurnFlags::default();
        flags.workspace = self.workspace;
        let assistant = flags.assistant(global)?;
        let (store, id) = self.session.find(&assistant)?;
        let undone = assistant.revert(store, id, way, !self.yes)?.unwrap_or_default();
        show(&undone)?;
        Ok(if undone.without_copy.is_empty() { Exit::Done } else { Exit::Failed })
    }
}

pub(super) fn show(undone: &Undone) -> Result<()> {
    undone.lines().iter().try_for_each(|line| output::line(safe_line(line)))?;
    undone.warnings().iter().for_each(|line| output::warn(safe_line(line)));
    Ok(())
}
