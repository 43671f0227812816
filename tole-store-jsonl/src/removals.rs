//! The list of removed sessions.
//!
//! A removal is a line of the file `removals`. A full disk has no room for a line, but still takes
//! an empty file, so there the removal is that file's name until a later one copies it to the list.

use std::path::PathBuf;

use tole_core::{Removal, SessionId, StorageError};

use crate::{
    disk::{Access, Flush},
    home::{Home, Result, unless_full},
    line,
};

const ROW_START: &[u8] = br#"{"id":""#;

impl Home {
    fn removals_file(&self) -> PathBuf {
        self.sessions.join("removals")
    }

    /// The caller holds the lock of the names, unless the disk is full.
    pub(crate) fn record_removal(&self, removal: &Removal) -> Result<()> {
        let add = |removal: &Removal| {
            self.add_row(self.removals_file(), removal, Flush::Removal)?;
            self.flush_folder(&self.sessions, Flush::Removal)
        };
        let add_all = || {
            for noted in self.noted_removals()? {
                add(&noted)?;
                self.remove_file(&self.drafts().join(file_name(&noted)))?;
            }
            add(removal)
        };
        if removal.moved_to.is_some() {
            return add_all();
        }
        if unless_full(add_all())?.is_none() {
            self.open(self.drafts().join(file_name(removal)), Access::Create)?;
            self.flush_folder(&self.drafts(), Flush::Removal)?;
        }
        Ok(())
    }

    fn noted_removals(&self) -> Result<Vec<Removal>> {
        let names = self.names(&self.drafts())?;
        let mut noted: Vec<_> = names.iter().filter_map(|name| from_file_name(name)).collect();
        noted.sort_by(|a, b| a.at.cmp(&b.at));
        Ok(noted)
    }

    /// Fails if a line was damaged, because that would hide a removal.
    pub(crate) fn removals(&self) -> Result<Vec<Removal>> {
        let noted = self.noted_removals()?;
        let file = self.find(self.removals_file(), Access::Read)?;
        let bytes = file.map(|file| file.read_all()).transpose()?.unwrap_or_default();
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let mut removals = Vec::new();
        let mut bad = Vec::new();
        for (number, text) in (1..).zip(line::split(bytes)) {
            match line::object(text) {
                Ok(removal) => removals.push(removal),
                Err(_) if text.trim_ascii().is_empty() => {}
                Err(cause) => bad.push((number, text.trim_ascii_end(), cause)),
            }
        }
        for removal in noted {
            if !removals.contains(&removal) {
                removals.push(removal);
            }
        }
        for (number, text, cause) in bad {
            if !self.is_torn(text, &removals)? {
                let place = format!("{}:{number}", self.removals_file().display());
                return Err(StorageError::Damaged { place, cause: cause.into() });
            }
        }
        Ok(removals)
    }

    /// Whether a bad line is a torn write. Its session was then not removed, or
    /// was removed again later.
    fn is_torn(&self, text: &[u8], removals: &[Removal]) -> Result<bool> {
        let odd_bytes = text.iter().filter(|byte| !byte.is_ascii_graphic()).count();
        let has = |part: &[u8]| memchr::memmem::find(text, part).is_some();
        if odd_bytes <= 1 && text.ends_with(br#""}"#) && (has(b"moved_to") || has(b"crc")) {
            return Ok(false);
        }
        let id = text.strip_prefix(ROW_START).and_then(|rest| rest.get(..36));
        let Some(id) = id.and_then(|id| str::from_utf8(id).ok()?.parse::<SessionId>().ok()) else {
            return Ok(true);
        };
        Ok(removals.iter().any(|removal| removal.id == id) || self.stat(&self.log(id))?.is_some())
    }
}

/// Windows allows no colon in a name.
fn file_name(removal: &Removal) -> String {
    let hash = removal.hash.map(|hash| hash.to_string()).unwrap_or_default();
    format!("removed+{}+{}+{hash}", removal.id, removal.at.replace(':', "_"))
}

fn from_file_name(name: &str) -> Option<Removal> {
    let mut fields = name.strip_prefix("removed+")?.split('+');
    Some(Removal {
        id: fields.next()?.parse().ok()?,
        at: fields.next()?.replace('_', ":"),
        hash: fields.next()?.parse().ok(),
        moved_to: None,
    })
}
