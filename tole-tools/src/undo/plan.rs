//! An undo or a redo, from its plan to its entry in the record.

use tole_core::{
    CallId, Durability, Record, Session,
    payload::{Change, Notice},
};

use super::{
    copies::Copies,
    history::{self, Way},
    judge::{Net, Verdict},
    report::{ChangedTurn, SpareCause, UndoAction, UndoError, UndoFile, Undone},
    restore,
};
use crate::{
    memory::{self, Memory, MemoryChange},
    snapshot::store::Snapshots,
};

/// What undoing the last turn that changed files would do, or redoing the last that was undone.
///
/// Making a plan changes no file of the workspace and nothing in the record. Show the person its
/// [`turn`](Self::turn) and its [`files`](Self::files), and then [`apply`](Self::apply) it. The
/// next plan is for the turn before.
///
/// A plan is for the workspace in force. If the turn worked in another folder, the plan is for
/// the same files in this one, provided that they are as the turn left them; otherwise there is
/// only [`UndoError::OtherWorkspace`].
#[derive(Clone, Debug)]
pub struct Undo {
    way: Way,
    turn: ChangedTurn,
    calls: Vec<CallId>,
    files: Vec<UndoFile>,
    uncovered: Vec<String>,
    /// What to do to the memory, in order.
    memory: Vec<MemoryChange>,
    net: Net,
    verdicts: Vec<Verdict>,
    store: Option<Snapshots>,
}

impl Undo {
    /// Plans to undo the last turn whose changes still stand, or returns `None` if there is none.
    /// It looks for the copies where the record says that they were put.
    pub fn plan(record: &dyn Record) -> Result<Option<Self>, UndoError> {
        Self::new(record, None, Way::Undo)
    }

    /// As [`plan`](Self::plan), with the copies in `snapshots`, which may have moved since.
    pub fn plan_in(record: &dyn Record, snapshots: &Snapshots) -> Result<Option<Self>, UndoError> {
        Self::new(record, Some(snapshots), Way::Undo)
    }

    /// Plans to redo the last turn that was undone, or returns `None` if there is none.
    pub fn plan_redo(
        record: &dyn Record,
        snapshots: &Snapshots,
    ) -> Result<Option<Self>, UndoError> {
        Self::new(record, Some(snapshots), Way::Redo)
    }

    fn new(
        record: &dyn Record,
        store: Option<&Snapshots>,
        way: Way,
    ) -> Result<Option<Self>, UndoError> {
        let Some(found) = history::find(record, store, way)? else { return Ok(None) };
        let copies = Copies { store: found.store.as_ref(), record };
        let net = Net::of(&found, copies)?;
        let verdicts = net.judge(way, copies, &[]);
        let (memory_calls, mut memory): (Vec<_>, Vec<_>) = found.memory.into_iter().unzip();
        if way == Way::Undo {
            memory = memory.into_iter().rev().map(MemoryChange::reversed).collect();
        }
        Ok(Some(Self {
            way,
            turn: found.turn,
            calls: found
                .calls
                .into_iter()
                .map(|changes| changes.call)
                .chain(memory_calls)
                .collect(),
            files: files(&net, way, &verdicts, &memory),
            memory,
            uncovered: found.uncovered.into_iter().collect(),
            net,
            verdicts,
            store: found.store,
        }))
    }

    /// The turn.
    pub fn turn(&self) -> &ChangedTurn {
        &self.turn
    }

    /// The files that the turn changed, in order of path.
    pub fn files(&self) -> &[UndoFile] {
        &self.files
    }

    /// What to show a person before asking: the turn, and a line for each file.
    pub fn lines(&self) -> Vec<String> {
        let verb = if self.way == Way::Undo { "undo" } else { "redo" };
        let mut lines = vec![format!("To {verb} {}:", self.turn)];
        lines.extend(self.files.iter().map(|file| format!("  {file}")));
        lines.extend(self.caveat());
        lines
    }

    /// A warning if a call in or after the turn may have changed files of which no copy was kept.
    pub fn caveat(&self) -> Option<String> {
        let tools = self.uncovered.join(", ");
        (!tools.is_empty())
            .then(|| format!("What {tools} did in or after that turn may not be covered."))
    }

    /// Puts the files back, and records what it did. A file that has changed since the plan was
    /// made is spared as well. After an error or a crash, a new plan finishes the work.
    pub fn apply(self, session: &mut Session) -> Result<Undone, UndoError> {
        // A call that a crash left open is judged by its files, so it is settled first.
        session.settle()?;
        let store = self.store.as_ref();
        let copies = Copies { store, record: session.record() };
        let mut verdicts = self.net.judge(self.way, copies, &self.verdicts);
        restore::keep_present(&self.net, &verdicts, store, session)?;
        let copies = Copies { store, record: session.record() };
        restore::carry_out(&self.net, self.way, &mut verdicts, copies)?;

        if let Some(store) = store {
            let memory = Memory::new(store.recorded_dir());
            let failed = |cause| UndoError::File { name: memory::FILE_NAME.into(), cause };
            self.memory.iter().try_for_each(|change| memory.apply(change)).map_err(failed)?;
        }

        let mut undone = Undone::default();
        let mut rewritten = Vec::new();
        for UndoFile { name, action, cause } in files(&self.net, self.way, &verdicts, &self.memory)
        {
            match (action, cause) {
                (UndoAction::Restore, _) => rewritten.push(name.clone()),
                (UndoAction::Remove, _) => undone.removed.push(name.clone()),
                (_, Some(SpareCause::NoCopy)) => undone.without_copy.push(name.clone()),
                _ => {}
            }
            if cause.is_some() { undone.spared.push(name) } else { undone.restored.push(name) }
        }
        let notice = Notice::Undone {
            calls: self.calls,
            restored: rewritten,
            removed: undone.removed.clone(),
            spared: undone.spared.clone(),
            redo: self.way == Way::Redo,
        };
        session.write(notice, Durability::Flushed)?;
        Ok(undone)
    }
}

fn files(net: &Net, way: Way, verdicts: &[Verdict], memory: &[MemoryChange]) -> Vec<UndoFile> {
    let mut files = Vec::new();
    for item in net.changeset.items() {
        let cause = item.steps.iter().find_map(|step| match verdicts[*step] {
            Verdict::Spare(cause) => Some(cause),
            _ => None,
        });
        let action = match item.steps.iter().all(|step| net.target(*step, way).is_none()) {
            _ if cause.is_some() => UndoAction::Spare,
            true if item.kind != Change::Modified => UndoAction::Remove,
            _ => UndoAction::Restore,
        };
        files.push(UndoFile { name: item.name, action, cause });
    }
    if !memory.is_empty() {
        let name = memory::FILE_NAME.to_owned();
        files.push(UndoFile { name, action: UndoAction::Restore, cause: None });
    }
    files
}
