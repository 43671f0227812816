use tole_core::{Session, StorageError};

use super::compact::warn;
use crate::{
    failure::{Exit, Result},
    host::Host,
    output,
    stores::StoreKind,
};

/// Move a session to another store, with its id and hashes
///
/// The source goes only once the copy has verified. If a move is interrupted, run it again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole move work --to sqlite")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    session: String,
    /// The store to move it to
    #[arg(long, value_name = "STORE", ignore_case = true)]
    to: StoreKind,
}

impl Args {
    pub(crate) fn run(self, host: &Host) -> Result {
        let (target, (_, id)) = (host.stores.get(self.to)?, host.stores.find(&self.session)?);
        let mut sources = host.stores.reachable();
        sources.retain(|store| {
            let absent = || matches!(store.read(id), Err(StorageError::NotFound(_)));
            store.kind() != target.kind() && !absent()
        });
        if sources.is_empty() {
            output::line(format!("{} is in the {} store already", id.short(), self.to))?;
        }
        for source in sources {
            // A session records the repair of a torn tail, which the move alone would not.
            Session::builder().on_event(warn).open(source, id)?;
            let head = tole_audit::move_session(source, id, target)?;
            output::line(format!("{} moved to {}, head {}", id.short(), self.to, head.hash))?;
        }
        Ok(Exit::Done)
    }
}
