use crate::{
    error::{Exit, Result},
    output,
};
use tole::Assistant;

/// Free the space of a session's superseded bookkeeping; every entry stays
///
/// This is about the disk. To shorten what the model is sent, use /summarize in a chat.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole compact work")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    session: String,
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let (_, id) = assistant.sessions().find(&self.session)?;
        let head = assistant.sessions().compact(id)?;
        output::line(format!("{} compacted, head {}", id.short(), head.hash))?;
        Ok(Exit::Done)
    }
}
