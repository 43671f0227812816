//! Finding a session by what a person types.

use crate::{Error, SessionId, StorageError, Store};

const ID_PART_CHARS_MIN: usize = 4;
/// Among a thousand sessions, a new name such as `2026` is part of some id one time in four.
const ID_PART_CHARS_MIN_UNLESS_NEW: usize = 6;

/// Finds a session in any of `stores` by its name, its id, or a unique part of its id that is at
/// least four characters long.
///
/// A store whose file is damaged, foreign or too new hides no session of another store. If no
/// other has it, that store's error is returned, because the session may be in there.
pub fn find_session<'a>(
    stores: &[&'a dyn Store],
    wanted: &str,
) -> Result<(&'a dyn Store, SessionId), Error> {
    find(stores, wanted, ID_PART_CHARS_MIN)
}

/// As [`find_session`], for a caller that takes what is not found for the name of a new session. A
/// part of an id must be at least six characters long.
pub fn find_session_unless_new<'a>(
    stores: &[&'a dyn Store],
    wanted: &str,
) -> Result<(&'a dyn Store, SessionId), Error> {
    find(stores, wanted, ID_PART_CHARS_MIN_UNLESS_NEW)
}

fn find<'a>(
    stores: &[&'a dyn Store],
    wanted: &str,
    part_chars_min: usize,
) -> Result<(&'a dyn Store, SessionId), Error> {
    let mut found = Vec::new();
    let mut unreadable = None;
    let mut pass_over = |error| {
        use StorageError::{Damaged, Foreign, TooNew};
        if !matches!(error, Damaged { .. } | Foreign { .. } | TooNew { .. }) {
            return Err(error);
        }
        unreadable.get_or_insert(error);
        Ok(())
    };
    for &store in stores {
        match store.named(wanted) {
            Ok(id) => found.extend(id.map(|id| (store, id))),
            Err(error) => pass_over(error)?,
        }
    }
    let part = wanted.to_ascii_lowercase();
    let could_be_id =
        part.len() >= part_chars_min && part.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if found.is_empty() && could_be_id {
        for &store in stores {
            if let Ok(id) = part.parse() {
                // A session that is there but unreadable is still the one that was meant.
                let absent = matches!(store.read(id), Err(StorageError::NotFound(_)));
                found.extend((!absent).then_some((store, id)));
            } else {
                let listed = store.list().or_else(|error| pass_over(error).map(|()| Vec::new()))?;
                let ids = listed.into_iter().map(|info| info.id);
                found.extend(ids.filter(|id| id.to_string().contains(&part)).map(|id| (store, id)));
            }
        }
    }
    match found.first() {
        None => Err(unreadable.unwrap_or_else(|| StorageError::NotFound(wanted.to_owned())).into()),
        // An interrupted move leaves one id in two stores. Only the longer copy has been written to.
        Some(&(_, id)) if found.iter().all(|other| other.1 == id) => {
            if found.len() > 1 {
                let length = |store: &dyn Store| store.read(id).map(|r| r.head().seq).ok();
                found.sort_by_cached_key(|(store, _)| std::cmp::Reverse(length(*store)));
            }
            Ok(found[0])
        }
        Some(_) => Err(Error::Ambiguous {
            wanted: wanted.to_owned(),
            matches: found.into_iter().map(|(_, id)| id).collect(),
        }),
    }
}
