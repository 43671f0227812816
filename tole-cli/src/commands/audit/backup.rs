use std::path::PathBuf;

use tole::Assistant;

use super::printing::{conclude, count};
use crate::{error::Result, output};

/// Copy the sessions, schedules, memory and settings, also while tole runs
#[derive(clap::Args)]
#[command(after_help = "The copy is a home: TOLE_HOME=FOLDER tole sessions")]
pub(crate) struct Args {
    /// A folder that is new or empty
    folder: PathBuf,
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let copied = assistant.back_up(&self.folder)?;
        let sessions = count(copied.found as u64, "session", "sessions");
        output::note(format!("Copied {sessions} to {}.", self.folder.display()));
        if assistant.settings().values().database_url.is_some() {
            output::warn("the sessions in PostgreSQL are not in it; pg_dump copies those");
        }
        conclude(copied.missing)
    }
}
