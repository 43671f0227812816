//! Undoing, redoing and showing a turn's file changes, in a chat or without one.

use tole_core::{Record, Session, SessionId, Store};
use tole_tools::{TurnDiff, Undo, Undone};

use crate::{assistant::Assistant, command::error::CommandError, error::Error, workspace};

/// Which way a turn's file changes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Revert {
    /// Back, for the last turn whose changes stand.
    Undo,
    /// Forward again, for the last turn that was undone.
    Redo,
}

impl Assistant {
    /// The file changes of the last turn whose changes stand. A secret file is only named.
    pub fn diff(&self, record: &dyn Record) -> Result<Option<TurnDiff>, Error> {
        Ok(TurnDiff::last(record, &self.snapshots(), self.settings().secrets())?)
    }

    /// Undoes or redoes a turn of a session that no chat has open. If it `asks`, it names the turn
    /// and the files and has a person [`confirm`](Self::confirm) first. Returns `None` if nothing
    /// was changed, and then a note says why.
    pub fn revert(
        &self,
        store: &dyn Store,
        id: SessionId,
        way: Revert,
        asks: bool,
    ) -> Result<Option<Undone>, Error> {
        // The file tools can tell what became of a call that a crash left open.
        let tools = self.toolbox().only([
            "write_file",
            "edit_file",
            "delete_file",
            "run_command",
            "git",
            "gh",
            "remember",
            "forget",
        ]);
        let mut session = self.session_builder()?.tools(tools.tools()).open(store, id)?;
        if let Some(folder) = &self.workspace {
            workspace::change(&mut session, folder)?;
        }
        self.revert_in(&mut session, way, asks, |_| false)
    }

    /// `goes_unattended` says whether a plan is applied when nobody can be asked.
    pub(crate) fn revert_in(
        &self,
        session: &mut Session,
        way: Revert,
        asks: bool,
        goes_unattended: impl FnOnce(&Undo) -> bool,
    ) -> Result<Option<Undone>, Error> {
        let plan = match way {
            Revert::Undo => Undo::plan_in(session.record(), &self.snapshots())?,
            Revert::Redo => Undo::plan_redo(session.record(), &self.snapshots())?,
        };
        let Some(plan) = plan else {
            self.host.note(format!("There is no change to {way}."));
            return Ok(None);
        };
        if !asks {
            plan.caveat().into_iter().for_each(|caveat| self.host.warn(caveat));
            return Ok(Some(plan.apply(session)?));
        }
        plan.lines().iter().for_each(|line| self.host.note(line));
        let question =
            if way == Revert::Undo { "Undo these changes?" } else { "Redo these changes?" };
        match self.host.confirm(question) {
            Some(false) => {
                self.host.note("Nothing was changed.");
                Ok(None)
            }
            None if !goes_unattended(&plan) => Err(CommandError::Unattended.into()),
            _ => Ok(Some(plan.apply(session)?)),
        }
    }
}
