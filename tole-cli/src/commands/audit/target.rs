//! The session that a command is about.

use std::env;

use tole_core::{SessionId, Store};

use crate::{failure::Result, host::Host};

/// The session that was named, or else the one of this folder that was used last.
pub(super) fn find_or_last<'a>(
    host: &'a Host,
    wanted: Option<&str>,
) -> Result<(&'a dyn Store, SessionId)> {
    Ok(match wanted {
        Some(wanted) => host.stores.find(wanted)?,
        None => host.stores.last(&env::current_dir()?)?,
    })
}
