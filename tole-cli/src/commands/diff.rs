use tole_terminal::{Style, safe_line};
use tole_tools::TurnDiff;

use super::undo::SessionChoice;
use crate::{
    error::{Exit, Result},
    flags::Global,
    output,
};

/// Show the file changes of the last turn that made any
///
/// That is the turn which `tole undo` would revert. A file that may hold secrets is only named.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tole diff work\n  tole diff --last | less")]
pub(super) struct Args {
    #[command(flatten)]
    session: SessionChoice,
    /// Print {turn, files}, with {path, change, diff} for each file, or null
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = global.assistant()?;
        let (store, id) = self.session.find(&assistant)?;
        match assistant.diff(&*store.read(id)?)? {
            diff if self.json => output::json(&diff)?,
            None => output::note("There is no change to show."),
            Some(diff) => show(&diff)?,
        }
        Ok(Exit::Done)
    }
}

pub(super) fn show(diff: &TurnDiff) -> Result<()> {
    output::note(safe_line(&format!("The changes of {}:", diff.turn)));
    for file in &diff.files {
        output::line(Style::stdout().diff(&file.diff).trim_end_matches('\n'))?;
    }
    Ok(())
}
