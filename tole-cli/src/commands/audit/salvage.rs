use serde_json::json;
use tole::Assistant;
use tole_audit::Salvaged;

use super::printing::count;
use crate::{
    error::{Exit, Result},
    output,
};

/// Copy what is sound in a damaged session into a new one, and print its id
///
/// Each gap is marked, and the original stays as it is.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole salvage work --name work-saved")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    session: String,
    /// A name for the new session
    #[arg(long)]
    name: Option<String>,
    /// Print {session, source, entries, orphans, gaps}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let (_, source) = assistant.sessions().find(&self.session)?;
        let Salvaged { id, entries, orphans, gaps, .. } =
            assistant.sessions().salvage(source, self.name.as_deref())?;
        if self.json {
            output::json(&json!({
                "session": id, "source": source, "entries": entries, "orphans": orphans, "gaps": gaps,
            }))?;
        } else {
            output::line(id.to_string())?;
            output::note(format!(
                "Kept {} and marked {}; the original is unchanged. `tole log {}` shows the result.",
                count(entries, "entry", "entries"),
                count(gaps, "gap", "gaps"),
                id.short()
            ));
        }
        Ok(Exit::Done)
    }
}
