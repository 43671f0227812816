use tole::Assistant;
use tole::sessions::Remainder;
use tole_core::{Risk, SessionInfo};
use tole_terminal::{confirm, safe_line};

use crate::{
    error::{CliError, Exit, Result},
    output,
};

/// Erase a session for good
///
/// None of its text stays in the stores, the index or the input history. What remains is a record
/// of its id, the time and its head hash, in the view `removals`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole rm work")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    session: String,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        if let Some(id) = assistant.sessions().finish_erasing(&self.session)? {
            output::line(format!("Removed session {id}"))?;
            return Ok(Exit::Done);
        }
        let (_, id) = assistant.sessions().find(&self.session)?;
        let info = assistant.sessions().describe(id)?;
        let what = describe(&info);
        if !self.yes {
            match confirm(&format!("Erase {what}? This cannot be undone."), Risk::Destructive) {
                Some(true) => {}
                Some(false) => return Err(CliError::new("nothing was removed")),
                None => {
                    let error = CliError::usage("there is no terminal on which to ask first");
                    return Err(error.hint("add --yes to remove the session unasked"));
                }
            }
        }

        let erased = assistant.sessions().erase(&info)?;
        output::line(format!("Removed {what}"))?;
        erased.remains.iter().try_for_each(|remainder| output::line(explain(remainder)))?;
        Ok(Exit::Done)
    }
}

fn describe(info: &SessionInfo) -> String {
    match info.name.as_ref().or(info.title.as_ref()) {
        Some(label) => format!("session {} ({})", info.id, safe_line(label)),
        None => format!("session {}", info.id),
    }
}

fn explain(remainder: &Remainder) -> String {
    let shown = |path: &std::path::Path| safe_line(&path.to_string_lossy()).into_owned();
    let place = match remainder {
        Remainder::Copy(other) => format!("is still in {}", describe(other)),
        Remainder::FlowRun(other) => {
            format!("is still in {}, which a flow run links to it", describe(other))
        }
        Remainder::Schedule(other) => {
            format!("is still in {}, which a schedule links to it", describe(other))
        }
        Remainder::Quote(other) => format!("is still in {}, which quotes it", describe(other)),
        Remainder::Memory(file) => format!("is still in the remembered facts, {}", shown(file)),
        Remainder::Backup(file) => format!("may be in the backup {}", shown(file)),
        Remainder::FreePages => "may be in unused parts of tole.db, which the disk is too full to \
            rewrite; the next command that finds room does that"
            .into(),
        other => format!("may be in {other:?}"),
    };
    format!("Some of its text {place}")
}
