use crate::{
    failure::{Exit, Result},
    host::Host,
    output,
};

/// Free the space of a session's superseded bookkeeping; every entry stays
///
/// This is about the disk. To shorten what the model is sent, use /compact in a chat.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole compact work")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    session: String,
}

impl Args {
    pub(crate) fn run(self, host: &Host) -> Result {
        let (_, id) = host.stores.find(&self.session)?;
        let head = host.stores.compact(id)?;
        output::line(format!("{} compacted, head {}", id.short(), head.hash))?;
        Ok(Exit::Done)
    }
}
