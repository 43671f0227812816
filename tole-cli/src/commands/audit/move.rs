use tole::sessions::StoreKind;

use crate::{
    error::{Exit, Result},
    home, output,
};
use tole::Assistant;

/// Move a session to another store, with its id and hashes
///
/// The source goes only once the copy has verified. If a move is interrupted, run it again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole move work --to sqlite")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    session: String,
    /// The store to move it to
    #[arg(long, value_name = "STORE", value_parser = home::store_kind(), ignore_case = true)]
    to: StoreKind,
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let (_, id) = assistant.sessions().find(&self.session)?;
        output::line(match assistant.sessions().move_to(id, self.to)?.head {
            Some(head) => format!("{} moved to {}, head {}", id.short(), self.to, head.hash),
            None => format!("{} is in the {} store already", id.short(), self.to),
        })?;
        Ok(Exit::Done)
    }
}
