use tole_audit::{Index, IndexEvent};

use crate::{host::Host, output};

/// Fewer are read before anyone wonders what is going on.
const NOTICEABLE_ENTRIES: u64 = 20_000;

pub(super) fn of(host: &Host) -> Index {
    let report = |event| match event {
        IndexEvent::Reading { entries: entries @ NOTICEABLE_ENTRIES.. } => {
            output::note(format!("Indexing {entries} entries…"));
        }
        IndexEvent::Warning { text } => output::warn(text),
        _ => {}
    };
    Index::new(host.home(), host.stores.shared())
        .database(host.home().join("tole.db"))
        .on_event(report)
}
