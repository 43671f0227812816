//! Finding a turn's changes in the record.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    mem,
};

use serde::Deserialize;
use tole_core::{
    CallId, CallStatus, Digest, Direction, Entries, Entry, Payload, Record, Risk, StorageError,
    payload::{Notice, Origin, ToolResult, ToolStarted},
    text::headline,
};

use super::report::{ChangedTurn, UndoError};
use crate::{
    files::change::Change,
    memory::MemoryChange,
    snapshot::{
        capture::Capture,
        changeset::{Changeset, Node, Prepared, Step},
        name,
        store::Snapshots,
    },
};

const REQUEST_CHARS_MAX: usize = 60;
/// The first release prepared nothing, so in its records only these names say that a memo is a change.
const FIRST_FILE_TOOLS: [&str; 3] = ["write_file", "edit_file", "delete_file"];

/// Which way to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Undo,
    Redo,
}

/// The calls of one turn that changed files.
#[derive(Debug, Default)]
pub(super) struct Found {
    pub(super) turn: ChangedTurn,
    /// Oldest first.
    pub(super) calls: Vec<Changes>,
    /// Its changes to the memory, oldest first.
    pub(super) memory: Vec<(CallId, MemoryChange)>,
    /// The tools of this or a later turn that may have changed files with no copy kept.
    pub(super) uncovered: BTreeSet<String>,
    pub(super) store: Option<Snapshots>,
}

impl Found {
    fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.memory.is_empty()
    }
}

/// What one call changed.
#[derive(Debug)]
pub(super) struct Changes {
    pub(super) call: CallId,
    pub(super) changeset: Changeset,
    /// It is known to have made them. Otherwise the files have to tell.
    pub(super) certain: bool,
    /// A file tool made them, which writes a file with several names in place.
    pub(super) by_file_tool: bool,
}

/// A walk from the newest entry to the turn that is wanted.
struct Search {
    way: Way,
    found: Found,
    /// The host named the store, so the one in the record does not count.
    has_own_store: bool,
    /// The calls whose newest undo or redo has been passed.
    passed: HashSet<CallId>,
    /// The calls that the newest undo or redo still in force has left to be reversed.
    wanted: Option<HashSet<CallId>>,
    results: HashMap<CallId, ToolResult>,
}

/// The last turn whose changes stand, or for a redo, the last that was undone.
///
/// It goes by time and not by branch, since what an abandoned branch did is still on the disk. It
/// stops at an import, since a file from elsewhere could name any path and any bytes to put there,
/// and so at a gap, which could hide one. It stops at a fork, whose source has those turns to undo.
pub(super) fn find(
    record: &dyn Record,
    store: Option<&Snapshots>,
    way: Way,
) -> Result<Option<Found>, UndoError> {
    let mut search = Search {
        way,
        found: Found { store: store.cloned(), ..Found::default() },
        has_own_store: store.is_some(),
        passed: HashSet::new(),
        wanted: None,
        results: HashMap::new(),
    };
    let mut entries = Entries::new(record, record.head().seq, Direction::Backward);
    let mut older = entries.next().transpose()?;
    let mut has_begun = false;
    while let Some(entry) = older {
        older = entries.next().transpose()?;
        check_hash(&entry, older.as_ref())?;
        let request = match entry.read()? {
            Payload::Notice(Notice::Begun { origin: Origin::Salvage, .. }) => continue,
            Payload::Notice(Notice::Begun { .. } | Notice::Gap { .. }) => break,
            Payload::User(user) if !user.steer => user.text,
            Payload::HostCall(call) => call.label,
            Payload::Notice(Notice::Rewound { .. }) => {
                // The retry's own changes end here, and its message lies further back.
                has_begun = has_begun || search.end_turn();
                continue;
            }
            _ if has_begun => continue,
            payload => {
                search.visit(payload)?;
                continue;
            }
        };
        if has_begun || search.end_turn() {
            let request = headline(&request, REQUEST_CHARS_MAX);
            search.found.turn = ChangedTurn { seq: entry.seq, at: entry.at, request };
            break;
        }
    }
    search.found.calls.reverse();
    search.found.memory.reverse();
    Ok(Some(search.found).filter(|found| !found.is_empty()))
}

fn check_hash(entry: &Entry, older: Option<&Entry>) -> Result<(), StorageError> {
    if entry.hash_after(&older.map_or(Digest::default(), |older| older.hash)) == entry.hash {
        return Ok(());
    }
    let place = format!("seq {}", entry.seq);
    Err(StorageError::Damaged { place, cause: "it does not match its hash".into() })
}

impl Search {
    /// Returns whether the turn that was just read is the one. One that left every file as it had
    /// found it is not.
    fn end_turn(&mut self) -> bool {
        let mut net = HashMap::new();
        for step in self.found.calls.iter().flat_map(|call| &call.changeset.steps) {
            net.entry(&step.path).or_insert((step.before, step.after)).0 = step.before;
        }
        let changed =
            net.values().any(|(before, after)| before != after || *before == Some(Node::Unknown));
        if !changed {
            self.found.calls.clear();
        }
        !self.found.is_empty()
    }

    fn visit(&mut self, payload: Payload) -> Result<(), UndoError> {
        match payload {
            Payload::Notice(Notice::Undone { calls, redo, .. }) => {
                let is_newest = !calls.iter().any(|call| self.passed.contains(call));
                let is_opposite = redo == (self.way == Way::Undo);
                if is_newest && is_opposite && self.wanted.is_none() && self.found.is_empty() {
                    self.wanted = Some(calls.iter().cloned().collect());
                }
                self.passed.extend(calls);
            }
            Payload::ToolResult(result) => drop(self.results.insert(result.call.clone(), result)),
            Payload::ToolStarted(started) if started.risk > Risk::ReadOnly => {
                let result = self.results.remove(&started.call);
                let is_wanted = match &self.wanted {
                    Some(wanted) => wanted.contains(&started.call),
                    None => self.way == Way::Undo && !self.passed.contains(&started.call),
                };
                if is_wanted && let Some(changes) = self.changes(started, result)? {
                    self.found.calls.push(changes);
                }
            }
            Payload::ToolStarted(started) => drop(self.results.remove(&started.call)),
            _ => {}
        }
        Ok(())
    }

    fn changes(
        &mut self,
        mut started: ToolStarted,
        result: Option<ToolResult>,
    ) -> Result<Option<Changes>, UndoError> {
        let status = result.as_ref().map_or(CallStatus::Unknown, |result| result.status);
        let prepared = started.prepared.take().and_then(|value| Prepared::deserialize(value).ok());
        let is_first = FIRST_FILE_TOOLS.contains(&&*started.tool);
        let prepared = prepared.or(is_first.then_some(Prepared::File { data_dir: None }));
        let tool = mem::take(&mut started.tool);
        let call = started.call;
        let changes = match prepared {
            None => {
                self.found.uncovered.insert(tool);
                None
            }
            Some(Prepared::Memory { data_dir }) => {
                self.store(&data_dir);
                let may_stand = matches!(status, CallStatus::Ok | CallStatus::Unknown);
                let change = started.memo.and_then(|memo| MemoryChange::deserialize(memo).ok());
                let change = change.filter(|change| may_stand && !change.is_empty());
                self.found.memory.extend(change.map(|change| (call, change)));
                None
            }
            Some(Prepared::File { data_dir }) => {
                data_dir.inspect(|data_dir| drop(self.store(data_dir)));
                let may_stand = matches!(status, CallStatus::Ok | CallStatus::Unknown);
                let change = started.memo.and_then(|memo| Change::deserialize(memo).ok());
                let change = change.filter(|change| may_stand && change.before != change.after);
                change.map(|change| Changes {
                    call,
                    changeset: of_file_tool(&change),
                    certain: status == CallStatus::Ok,
                    by_file_tool: true,
                })
            }
            Some(Prepared::Snapshot { data_dir, session, workspace, manifest, partial }) => {
                self.found.uncovered.extend(partial.then_some(tool));
                let store = self.store(&data_dir);
                let is_open = result.is_none() || store.is_running(session, &call);
                let reopen = || Capture::reopen(&store, session, &call, &workspace, manifest);
                let changeset = match store.changeset(session, &call) {
                    Some(changeset) => changeset,
                    None if is_open && let Some(mut capture) = reopen() => {
                        capture.changes().map_err(UndoError::Store)?
                    }
                    None => of_expired(workspace, result),
                };
                Some(Changes { call, changeset, certain: true, by_file_tool: false })
            }
        };
        Ok(changes.filter(|changes| !changes.changeset.steps.is_empty()))
    }

    fn store(&mut self, recorded: &std::path::Path) -> Snapshots {
        if !self.has_own_store {
            self.found.store = None;
        }
        self.found.store.get_or_insert_with(|| Snapshots::new(recorded)).clone()
    }
}

fn of_file_tool(change: &Change) -> Changeset {
    let before = change.before.map(|digest| match change.link {
        true => Node::Link { digest },
        false => Node::File { digest, mode: change.mode },
    });
    let after = change.after.map(|digest| Node::File { digest, mode: change.mode });
    let folders = change.path.ancestors().skip(1).take(change.folders);
    let made = |folder| Step::new(name::encode(folder), None, Some(Node::Folder { mode: None }));
    let mut steps = Vec::from_iter(folders.map(made));
    steps.reverse();
    steps.push(Step::new(name::encode(&change.path), before, after));
    // Outside the workspace a file's name is its whole path, which leaves the empty one here.
    let depth = std::path::Path::new(&change.name).iter().count();
    let workspace = change.path.ancestors().nth(depth).map(name::encode).unwrap_or_default();
    Changeset { workspace, steps, ..Changeset::default() }
}

/// The record still says which files a call changed, so that undo can say what it cannot do.
fn of_expired(workspace: String, result: Option<ToolResult>) -> Changeset {
    let paths = result.into_iter().flat_map(|result| result.changes).map(|change| change.path);
    let step = |path: String| {
        let path = name::decode(&workspace).join(path.trim_end_matches('/'));
        Step::new(name::encode(path), Some(Node::Unknown), Some(Node::Unknown))
    };
    Changeset { steps: paths.map(step).collect(), workspace, ..Changeset::default() }
}
