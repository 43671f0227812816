//! The sessions that this process works on, and leaving them in order when it ends.

use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use parking_lot::Mutex;
use tole::{
    Sessions,
    sessions::{SessionsEvent, StoreKind},
};

use crate::{bar::Bar, error::Result, output};

/// Fewer are read before anyone wonders what is going on.
const NOTICEABLE_ENTRIES: u64 = 20_000;

/// A signal ends the process without running destructors.
static OPEN: Mutex<Option<Sessions>> = Mutex::new(None);

static INDEXING: Mutex<Option<Bar>> = Mutex::new(None);

pub(crate) fn open(
    folder: &Path,
    store: Option<StoreKind>,
    database_url: Option<String>,
) -> Result<Sessions> {
    let builder = Sessions::builder(folder).store(store).database_url(database_url);
    let sessions = builder.on_event(report).build()?;
    *OPEN.lock() = Some(sessions.clone());
    Ok(sessions)
}

/// The last thing that the process does. If it fails, the next command does it.
pub(crate) fn close() {
    let open = OPEN.lock().clone();
    if let Some(sessions) = open {
        let _ = sessions.close();
    }
}

fn report(event: SessionsEvent) {
    match event {
        SessionsEvent::Indexing { entries: entries @ NOTICEABLE_ENTRIES.. } => {
            output::note(format!("Indexing {entries} entries…"));
        }
        SessionsEvent::Indexed { done, of: of @ NOTICEABLE_ENTRIES.. } => {
            let mut bar = INDEXING.lock();
            bar.get_or_insert_with(|| Bar::new("Indexing")).show(done, of);
            bar.take_if(|_| done >= of);
        }
        SessionsEvent::Warning { text } => output::warn(text),
        _ => {}
    }
}

/// Reads a flag that names a store.
pub(crate) fn store_kind() -> impl TypedValueParser<Value = StoreKind> {
    PossibleValuesParser::new(StoreKind::NAMES).try_map(|word| word.parse::<StoreKind>())
}
