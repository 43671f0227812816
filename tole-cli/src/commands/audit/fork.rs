use serde_json::json;
use tole::Assistant;
use tole::sessions::StoreKind;
use tole_core::Seq;

use crate::flags::find_or_last;
use crate::{
    error::{Exit, Result},
    home, output,
};

/// Start a new session that continues from an entry of another, and print its id
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole fork work --at 12 --name other-way")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    #[arg(required_unless_present = "last")]
    session: Option<String>,
    /// The session of this folder that was used last
    #[arg(long, conflicts_with = "session")]
    last: bool,
    /// The last entry to keep, as `tole log` numbers it [default: all]
    #[arg(long, value_name = "SEQ")]
    at: Option<Seq>,
    /// A name for the new session
    #[arg(long)]
    name: Option<String>,
    /// Which copy to fork, if several stores hold the session
    #[arg(long, value_name = "STORE", value_parser = home::store_kind(), ignore_case = true)]
    #[arg(hide_short_help = true)]
    from: Option<StoreKind>,
    /// Print {session, source}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let (_, source) = find_or_last(assistant, self.session.as_deref())?;
        let name = self.name.as_deref();
        let id = match self.from {
            Some(store) => assistant.sessions().fork_copy(store, source, self.at, name)?,
            None => assistant.sessions().fork(source, self.at, name)?,
        };
        if self.json {
            output::json(&json!({"session": id, "source": source}))?;
        } else {
            output::line(id.to_string())?;
            output::note(format!("Forked. `tole chat --session {}` continues it.", id.short()));
        }
        Ok(Exit::Done)
    }
}
