use serde_json::json;
use tole_core::{Seq, SessionId, Store};

use crate::{
    failure::{Exit, Result},
    host::Host,
    output,
    stores::StoreKind,
};

/// Start a new session that continues from an entry of another, and print its id
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole fork work --at 12 --name other-way")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    session: String,
    /// The last entry to keep, as `tole log` numbers it [default: all]
    #[arg(long, value_name = "SEQ")]
    at: Option<Seq>,
    /// A name for the new session
    #[arg(long)]
    name: Option<String>,
    /// Which copy to fork, if an interrupted move left one in each store
    #[arg(long, value_name = "STORE", ignore_case = true, hide_short_help = true)]
    from: Option<StoreKind>,
    /// Print {session, source}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, host: &Host) -> Result {
        let (store, source) = host.stores.find(&self.session)?;
        let store = self.from.map_or(Ok(store), |kind| host.stores.get(kind))?;
        let id = create(host, store, source, self.at, self.name.as_deref())?;
        if self.json {
            output::json(&json!({"session": id, "source": source}))?;
        } else {
            output::line(id.to_string())?;
            output::note(format!("Forked. `tole chat --session {}` continues it.", id.short()));
        }
        Ok(Exit::Done)
    }
}

pub(crate) fn create(
    host: &Host,
    store: &dyn Store,
    source: SessionId,
    at: Option<Seq>,
    name: Option<&str>,
) -> Result<SessionId> {
    host.stores.require_free(name, None)?;
    Ok(tole_audit::fork(store, source, at, name, target(host, store)?)?)
}

/// A copy stays beside its source, unless the settings say where new sessions go.
pub(super) fn target<'a>(host: &'a Host, source: &'a dyn Store) -> Result<&'a dyn Store> {
    host.settings.values.store.map_or(Ok(source), |kind| host.stores.get(kind))
}
