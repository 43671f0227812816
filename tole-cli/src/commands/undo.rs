use std::{env, path::PathBuf};

use tole_core::{Record, Risk, Session, SessionBuilder, SessionId, Store};
use tole_terminal::{confirm, safe_line};
use tole_tools::{Snapshots, Toolbox, Undo, UndoError};

use crate::{
    failure::{Exit, Failure, Result},
    flags::Global,
    host::{self, Host},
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
        self.flags.run(global, "Undo", Undo::plan_in)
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
    pub(super) fn find<'a>(&self, host: &'a Host) -> Result<(&'a dyn Store, SessionId)> {
        Ok(match &self.session {
            Some(wanted) => host.stores.find(wanted)?,
            None => host.stores.last(&env::current_dir()?)?,
        })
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

type Planner = fn(&dyn Record, &Snapshots) -> std::result::Result<Option<Undo>, UndoError>;

impl UndoFlags {
    /// Shows what `plan` would do, asks, and does it. `verb` begins the question.
    pub(super) fn run(self, global: &Global, verb: &str, plan: Planner) -> Result {
        let host = Host::new(global)?;
        let (store, id) = self.session.find(&host)?;
        // The tools can tell what became of a call that a crash left open.
        let tools = Toolbox::new(host.boundary()).data_dir(host.home()).tools();
        let builder = host.settings.secrets.iter().fold(Session::builder(), SessionBuilder::secret);
        let mut session = builder.tools(tools).open(store, id)?;
        if let Some(workspace) = &self.workspace {
            host::change_workspace(&mut session, workspace)?;
        }
        let Some(undo) = plan(session.record(), &Snapshots::new(host.home()))? else {
            output::note(format!("There is no change to {}.", verb.to_lowercase()));
            return Ok(Exit::Done);
        };

        if self.yes {
            undo.caveat().iter().for_each(output::warn);
        } else {
            undo.lines().iter().for_each(|line| output::note(safe_line(line)));
            match confirm(&format!("{verb} these changes?"), Risk::Write) {
                Some(true) => {}
                Some(false) => {
                    output::note("Nothing was changed.");
                    return Ok(Exit::Done);
                }
                None => {
                    output::warn("nothing was changed: nobody could be asked; add --yes");
                    return Ok(Exit::Unattended);
                }
            }
        }

        let undone = undo.apply(&mut session)?;
        undone.lines().iter().try_for_each(|line| output::line(safe_line(line)))?;
        undone.warnings().iter().for_each(|line| output::warn(safe_line(line)));
        Ok(if undone.without_copy.is_empty() { Exit::Done } else { Exit::Failed })
    }
}

impl From<UndoError> for Failure {
    fn from(error: UndoError) -> Self {
        match error {
            UndoError::Session(error) => error.into(),
            UndoError::OtherWorkspace { .. } => {
                Self::new(error).hint("go back to that folder with --workspace, or /cd in a chat")
            }
            error => Self::new(error).hint("once that is fixed, do it again to finish"),
        }
    }
}
