//! A chat between two uses, for a host that must not keep its session locked.

use tole_core::{SessionId, Status};

use super::{
    handle::{Chat, Stored},
    pick::Pick,
};
use crate::{assistant::Assistant, error::Error};

/// What it takes to open a [`Chat`] again with its mode and its model. It holds no lock.
#[derive(Clone)]
pub struct ReleasedChat {
    given: Assistant,
    id: SessionId,
    owes_mode: bool,
}

impl ReleasedChat {
    /// Opens the session again, with whatever others have added to it meanwhile.
    pub fn open(&self) -> Result<Chat, Error> {
        let mut chat = Chat::open_as_given(
            self.given.clone(),
            &Pick::Existing(self.id.to_string()),
            Stored::AtOnce,
        )?;
        chat.owes_mode = self.owes_mode;
        Ok(chat)
    }
}

impl Chat {
    /// A way back to this chat once it has been dropped.
    pub fn released(&self) -> ReleasedChat {
        let mut given = self.given.clone();
        // Another host may move the session meanwhile, and that is to hold.
        given.workspace = given.workspace.filter(|_| given.is_bare);
        ReleasedChat { given, id: self.session.id(), owes_mode: self.owes_mode }
    }

    /// Whether dropping it would stop a background job.
    pub fn has_running_jobs(&self) -> bool {
        !self.given.jobs.running(self.session.id()).is_empty()
    }

    /// Records what became of the calls that a crash left open. It runs none again that may have had
    /// an effect, and asks no model. The turn can still be resumed.
    pub fn recover(&mut self) -> Result<(), Error> {
        if self.session.status() == Status::Interrupted
            && !self.session.facts().has_unfinished_job()
        {
            self.session.settle()?;
        }
        Ok(())
    }
}
