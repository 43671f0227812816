use tole_core::{Risk, Session};
use tole_terminal::{confirm, safe_line};
use tole_tools::{Toolbox, Undo, UndoAction, UndoError, UndoFile, Undone};

use crate::{
    failure::{Exit, Failure, Result},
    flags::Global,
    host::Host,
    output,
};

/// Revert the file changes of the last turn that made any
///
/// It covers write_file, edit_file and delete_file, not commands. A file that something else has
/// changed since is left alone. Run it again to go back one more turn.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tole undo work\n  tole undo work --yes")]
pub(super) struct Args {
    /// The session's name, its id, or a unique part of the id
    session: String,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let host = Host::new(global)?;
        let (store, id) = host.stores.find(&self.session)?;
        // The file tools can tell what became of a call that a crash left open.
        let tools = Toolbox::new(host.boundary()).tools();
        let mut session = Session::builder().tools(tools).open(store, id)?;
        let Some(undo) = Undo::plan(session.record())? else {
            output::note("No file tool has left a change to undo.");
            return Ok(Exit::Done);
        };

        if !self.yes {
            for file in undo.files() {
                output::note(describe(file));
            }
            match confirm("Undo these changes?", Risk::Write) {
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

        let files = undo.files().to_vec();
        let Undone { restored, spared, .. } = undo.apply(&mut session)?;
        for file in files.iter().filter(|file| restored.contains(&file.name)) {
            let verb = if file.action == UndoAction::Remove { "Removed" } else { "Restored" };
            output::line(format!("{verb} {}", safe_line(&file.name)))?;
        }
        for name in spared {
            output::warn(format!("{} was left alone: it has changed since", safe_line(&name)));
        }
        Ok(Exit::Done)
    }
}

fn describe(file: &UndoFile) -> String {
    let name = safe_line(&file.name);
    match file.action {
        UndoAction::Restore => format!("restore  {name}"),
        UndoAction::Remove => format!("remove   {name}"),
        _ => format!("spare    {name} (it has changed since)"),
    }
}

impl From<UndoError> for Failure {
    fn from(error: UndoError) -> Self {
        match error {
            UndoError::Session(error) => error.into(),
            error => Self::new(error).hint("once that is fixed, undo again to finish"),
        }
    }
}
