use tole_core::{Event, Session};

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
        let (store, id) = host.stores.find(&self.session)?;
        let mut session = Session::builder().on_event(warn).open(store, id)?;
        session.compact()?;
        output::line(format!("{} compacted, head {}", id.short(), session.record().head().hash))?;
        Ok(Exit::Done)
    }
}

/// Opening a session to write may set a torn tail aside, which the person must be told.
pub(super) fn warn(event: &Event) {
    if let Event::Warning { text } = event {
        output::warn(text);
    }
}
