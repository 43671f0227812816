//! Reverting what the file tools did in a turn.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tole_core::{
    CallId, CallStatus, Digest, Direction, Durability, Entries, Payload, Record, Session,
    StorageError, payload::Notice,
};

use crate::files::{
    change::{self, Change, bytes_at, hash_at},
    disk,
};

/// What undoing the last turn that changed files would do.
///
/// Show it, then [`apply`](Self::apply) it. The next plan is for the turn before.
#[derive(Clone, Debug, Serialize)]
pub struct Undo {
    calls: Vec<CallId>,
    files: Vec<UndoFile>,
}

/// One file of an [`Undo`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UndoFile {
    /// Its path, relative to the workspace if it lies there.
    pub name: String,
    /// What happens to it.
    pub action: UndoAction,
    /// The turn's changes to it, newest first.
    #[serde(skip)]
    steps: Vec<Step>,
}

/// What an [`Undo`] does to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UndoAction {
    /// It gets back the bytes that it had before the turn.
    Restore,
    /// It is removed, because the turn created it.
    Remove,
    /// It is left alone, because something else has changed it too.
    Spare,
}

/// What an [`Undo`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Undone {
    /// The files that are as they were before the turn.
    pub restored: Vec<String>,
    /// The files that were left alone.
    pub spared: Vec<String>,
}

/// Why an undo stopped. Nothing was recorded, and it is safe to undo again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    /// The record could not be read or written.
    #[error(transparent)]
    Session(#[from] tole_core::Error),
    /// A file could not be put back.
    #[error("cannot restore {name}: {cause}")]
    File {
        /// The file.
        name: String,
        /// Why not.
        cause: io::Error,
    },
}

impl From<StorageError> for UndoError {
    fn from(error: StorageError) -> Self {
        Self::Session(error.into())
    }
}

#[derive(Clone, Debug)]
struct Step {
    change: Change,
    /// Its result says that it was made. Without that, the file has to tell.
    certain: bool,
}

impl Undo {
    /// Plans to undo the last turn whose changes still stand, or returns `None` if there is none.
    /// It changes nothing.
    pub fn plan(record: &dyn Record) -> Result<Option<Self>, UndoError> {
        let (mut calls, mut by_path) = (Vec::new(), BTreeMap::<PathBuf, Vec<Step>>::new());
        for (call, step) in last_changes(record)? {
            calls.insert(0, call);
            by_path.entry(step.change.path.clone()).or_default().push(step);
        }
        let file = |steps: Vec<Step>| UndoFile {
            name: steps[0].change.name.clone(),
            action: judge(&steps),
            steps,
        };
        let files = by_path.into_values().map(file).collect();
        Ok((!calls.is_empty()).then_some(Self { calls, files }))
    }

    /// The files that the turn changed, in order of path.
    pub fn files(&self) -> &[UndoFile] {
        &self.files
    }

    /// Puts the files back, and records that it did. A file that has changed since the plan was
    /// made is spared as well.
    pub fn apply(self, session: &mut Session) -> Result<Undone, UndoError> {
        // A call that a crash left open is judged by its file, so it is settled first.
        session.settle()?;
        let mut undone = Undone::default();
        for file in &self.files {
            if file.action == UndoAction::Spare || judge(&file.steps) == UndoAction::Spare {
                undone.spared.push(file.name.clone());
                continue;
            }
            let bytes = file.original(session.record())?;
            put_back(file.first(), bytes.as_deref()).map_err(|cause| file.error(cause))?;
            undone.restored.push(file.name.clone());
        }
        for file in self.files.iter().filter(|file| file.action == UndoAction::Remove) {
            // Only an empty folder can go, and one that stays does no harm.
            let made = file.first().path.ancestors().skip(1).take(file.first().folders);
            let _ = made.into_iter().try_for_each(fs::remove_dir);
        }
        let Undone { restored, spared } = undone.clone();
        session
            .write(Notice::Undone { calls: self.calls, restored, spared }, Durability::Flushed)?;
        Ok(undone)
    }
}

impl UndoFile {
    /// The unified diff from the file as it is to the file as it was.
    pub fn diff(&self, record: &dyn Record) -> Result<String, UndoError> {
        let now = bytes_at(&self.first().path).map_err(|cause| self.error(cause))?;
        Ok(change::diff(&self.name, now.as_deref(), self.original(record)?.as_deref()))
    }

    fn first(&self) -> &Change {
        &self.steps[self.steps.len() - 1].change
    }

    fn original(&self, record: &dyn Record) -> Result<Option<Vec<u8>>, UndoError> {
        let Some(hash) = self.first().before else { return Ok(None) };
        let bytes = record.blob(&hash)?;
        if Digest::of(&bytes) != hash {
            return Err(self.error(io::Error::other("its saved copy is damaged")));
        }
        Ok(Some(bytes))
    }

    fn error(&self, cause: io::Error) -> UndoError {
        UndoError::File { name: self.name.clone(), cause }
    }
}

/// The changes of the last turn that has any left to undo, newest first.
///
/// It goes by time and not by branch, since what an abandoned branch did is still on the disk. It
/// stops where the session began: earlier entries came from another session or from a file.
fn last_changes(record: &dyn Record) -> Result<Vec<(CallId, Step)>, StorageError> {
    let (mut changes, mut undone, mut results) = (Vec::new(), HashSet::new(), HashMap::new());
    let mut entries = Entries::new(record, record.head().seq, Direction::Backward);
    let mut older = entries.next().transpose()?;
    while let Some(entry) = older {
        older = entries.next().transpose()?;
        if entry.hash_after(&older.as_ref().map(|e| e.hash).unwrap_or_default()) != entry.hash {
            let (place, cause) =
                (format!("seq {}", entry.seq), "it does not match its hash".into());
            return Err(StorageError::Damaged { place, cause });
        }
        match entry.read()? {
            Payload::Notice(Notice::Begun { .. }) => break,
            Payload::User(_) | Payload::HostCall(_) | Payload::Notice(Notice::Rewound { .. }) => {
                if !changes.is_empty() {
                    break;
                }
                results.clear();
            }
            Payload::Notice(Notice::Undone { calls, .. }) => undone.extend(calls),
            Payload::ToolResult(result) => drop(results.insert(result.call, result.status)),
            Payload::ToolStarted(started) if change::TOOLS.contains(&&*started.tool) => {
                let status = results.remove(&started.call).unwrap_or(CallStatus::Unknown);
                let may_stand = matches!(status, CallStatus::Ok | CallStatus::Unknown);
                let change = started.memo.and_then(|memo| Change::deserialize(memo).ok());
                if let Some(change) = change.filter(|change| change.before != change.after)
                    && may_stand
                    && !undone.contains(&started.call)
                {
                    changes
                        .push((started.call, Step { change, certain: status == CallStatus::Ok }));
                }
            }
            _ => {}
        }
    }
    Ok(changes)
}

/// A file is put back only if the turn's changes alone lead from its old bytes to its present ones.
fn judge(steps: &[Step]) -> UndoAction {
    let first = &steps[steps.len() - 1].change;
    // A link that has appeared above the file would send the write elsewhere.
    let diverted = first.path.ancestors().skip(1).any(Path::is_symlink);
    let (Ok(now), false) = (hash_at(&first.path), diverted) else { return UndoAction::Spare };
    let back = |state, step: &Step| match state {
        state if state == step.change.after => Some(step.change.before),
        state => (!step.certain && state == step.change.before).then_some(state),
    };
    // A file that has its old bytes already was put back by an undo that a crash cut short.
    match (now == first.before || steps.iter().try_fold(now, back).is_some(), first.before) {
        (false, _) => UndoAction::Spare,
        (true, Some(_)) => UndoAction::Restore,
        (true, None) => UndoAction::Remove,
    }
}

fn put_back(first: &Change, bytes: Option<&[u8]>) -> io::Result<()> {
    let path = &first.path;
    match (hash_at(path)?, bytes) {
        (now, _) if now == first.before => {}
        (_, None) => fs::remove_file(path)?,
        (now, Some(target)) if first.link => {
            if now.is_some() {
                fs::remove_file(path)?;
            }
            disk::create_folders(path)?;
            disk::symlink(Path::new(&*String::from_utf8_lossy(target)), path)?;
        }
        (_, Some(bytes)) => disk::replace(path, bytes, first.mode)?,
    }
    disk::flush(path)
}
