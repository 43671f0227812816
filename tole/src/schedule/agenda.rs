//! Which schedules need a look, so that a tick with nothing due opens no session.
//!
//! It is derived from the record. A schedule is marked busy before its session is written, so a
//! crash leaves at worst a look too many.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tole_core::{Seq, SessionId};
use tole_os::Lock;

use crate::error::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Note {
    /// The head of the session that the note was made from.
    pub(super) seq: Seq,
    pub(super) next: Option<Timestamp>,
    /// A run is open, a notice is owed, or the note may be out of date.
    pub(super) is_busy: bool,
    pub(super) has_unread: bool,
}

pub(super) type Notes = BTreeMap<SessionId, Note>;

#[derive(Clone)]
pub(super) struct Agenda {
    folder: PathBuf,
}

impl Agenda {
    pub(super) fn new(data: &Path) -> Self {
        Self { folder: data.join("schedules") }
    }

    /// `None` if it is missing or unreadable, and must be made anew.
    pub(super) fn notes(&self) -> Option<Notes> {
        serde_json::from_slice(&fs::read(self.folder.join("agenda.json")).ok()?).ok()
    }

    pub(super) fn changed_at(&self) -> Option<SystemTime> {
        fs::metadata(self.folder.join("agenda.json")).ok()?.modified().ok()
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Notes)) -> Result<Notes, Error> {
        let write = || {
            let _lock = self.lock()?;
            let before = self.notes();
            let mut notes = before.clone().unwrap_or_default();
            change(&mut notes);
            if before.as_ref() != Some(&notes) {
                let bytes = serde_json::to_vec(&notes)?;
                tole_os::replace_file(&self.folder.join("agenda.json"), &bytes)?;
            }
            Ok(notes)
        };
        write().map_err(Error::io(format!("write to {}", self.folder.display())))
    }

    /// `None` takes the session off the agenda.
    pub(super) fn set(&self, id: SessionId, note: Option<Note>) -> Result<(), Error> {
        let set = |notes: &mut Notes| {
            notes.remove(&id);
            notes.extend(note.map(|note| (id, note)));
        };
        self.change(set).map(drop)
    }

    pub(super) fn mark_busy(&self, id: SessionId) -> Result<(), Error> {
        self.change(|notes| notes.entry(id).or_default().is_busy = true).map(drop)
    }

    pub(super) fn last_tick(&self) -> Option<Timestamp> {
        fs::read_to_string(self.folder.join("last-tick")).ok()?.trim().parse().ok()
    }

    /// It is only shown, so it needs no flush, and a failure no report.
    pub(super) fn note_tick(&self, now: Timestamp) {
        let mut options = tole_os::private_file();
        if let Ok(file) = options.write(true).create(true).open(self.folder.join("last-tick")) {
            let _ = tole_os::write_at(&file, format!("{now:.0}\n").as_bytes(), 0);
        }
    }

    fn lock(&self) -> io::Result<Lock> {
        tole_os::create_private_dir(&self.folder)?;
        Lock::acquire(&self.folder.join("lock"))
    }
}
