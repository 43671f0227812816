use tole::Assistant;
use tole_terminal::safe_line;

use crate::{
    error::{Exit, Result},
    output,
};

/// Give a session a name
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole rename 7f3a91c2 release-notes")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    session: String,
    /// The new name, which no other session may have
    name: String,
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let (_, id) = assistant.sessions().find(&self.session)?;
        assistant.sessions().rename(id, &self.name)?;
        output::line(format!("{} is now named {}", id.short(), safe_line(&self.name)))?;
        Ok(Exit::Done)
    }
}
