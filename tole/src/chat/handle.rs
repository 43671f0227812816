//! Opening a chat, moving it between sessions and models, and leaving it.

use std::{mem, path::Path, sync::Arc};

use parking_lot::Mutex;
use tole_core::{Cancel, Facts, Mode, Session, SessionBuilder, SessionId, Status, Steering, Store};

use super::{pick::Pick, setup::Setup};
use crate::{
    assistant::Assistant,
    attach::composer::Composer,
    error::Error,
    replay::{self, Exchange},
    settings::Layer,
    workspace,
};

/// One conversation with an [`Assistant`], open to write.
///
/// [`send`](Self::send) takes a turn, and [`resume`](Self::resume) finishes one that a crash, an
/// error or a cancellation left open. [`Command::run`](crate::Command::run) does what a slash
/// command does. Each call blocks; a [`Conversation`](crate::Conversation) makes them on a thread of
/// its own.
///
/// It holds the session's lock until it is dropped, which also stops its background jobs. After
/// [`tole_core::Error::Storage`], drop it and open it anew.
pub struct Chat {
    /// As the host and the person have set it, without any one session's profile.
    pub(super) given: Assistant,
    pub(crate) setup: Setup,
    pub(crate) session: Session,
    pub(super) cancel: Cancel,
    /// The mode was set before this session was entered, and is not in its record yet.
    pub(super) owes_mode: bool,
}

/// When a new session is stored.
#[derive(Clone, Copy)]
pub(crate) enum Stored {
    AtOnce,
    WithFirstMessage,
}

impl Chat {
    /// Opens a session, or creates it. Nothing runs until it is sent a message or resumed.
    pub fn open(assistant: &Assistant, pick: impl Into<Pick>) -> Result<Self, Error> {
        Self::begin(assistant, &pick.into(), Stored::AtOnce)
    }

    /// As [`open`](Self::open), but a new session is stored, and claims its name, only with its
    /// first message. That saves a flush, and leaves nothing behind if nothing is said.
    pub fn draft(assistant: &Assistant, pick: impl Into<Pick>) -> Result<Self, Error> {
        Self::begin(assistant, &pick.into(), Stored::WithFirstMessage)
    }

    fn begin(assistant: &Assistant, pick: &Pick, stored: Stored) -> Result<Self, Error> {
        let mut given = assistant.clone();
        given.mode = Arc::new(Mutex::new(None));
        Self::open_as_given(given, pick, stored)
    }

    pub(super) fn open_as_given(
        mut given: Assistant,
        pick: &Pick,
        stored: Stored,
    ) -> Result<Self, Error> {
        let cancel = given.host.cancel.get_or_insert_default().clone();
        let (setup, session) = open_session(&given, pick, stored)?;
        Ok(Self { given, setup, session, cancel, owes_mode: false })
    }

    /// Its session: the id, the name, the record and the last turn.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Its assistant, with the settings that are in force for this session.
    pub fn assistant(&self) -> &Assistant {
        &self.setup.assistant
    }

    /// A handle that stops the turn in progress, from any thread.
    pub fn cancel_handle(&self) -> Cancel {
        self.cancel.clone()
    }

    /// A handle that sends messages into this session's turns, from any thread.
    pub fn steering(&mut self) -> Steering {
        self.session.steering()
    }

    /// Makes messages for [`steering`](Self::steering). It asks nobody, so it attaches no secret file.
    pub fn composer(&self) -> Composer {
        Composer::new(self.assistant().clone().confirm(|_| None), &self.session)
    }

    /// The last `count` exchanges, oldest first, to show to a person who comes back.
    pub fn recap(&self, count: usize) -> Result<Vec<Exchange>, Error> {
        replay::exchanges(self.session.record(), count)
    }

    /// Whether the session is in a store. A draft is not, until something is said.
    pub fn is_stored(&self) -> bool {
        self.store().is_ok_and(|store| store.is_some())
    }

    /// Stops the session's background jobs, says which those are, and records their ends.
    pub fn stop_jobs(&mut self) {
        let jobs = &self.given.jobs;
        let stopped = jobs.stop_all(self.session.id());
        let has_news =
            !self.session.facts().background.is_empty() && !jobs.list(self.session.id()).is_empty();
        // Settling would give up a question that waits. Unrecorded jobs are reported as lost.
        if has_news && self.session.status() != Status::Waiting {
            let _ = self.session.settle();
        } else {
            stopped.iter().for_each(|job| self.given.host.note(format!("Ended {job}")));
        }
    }

    pub(crate) fn store(&self) -> Result<Option<&dyn Store>, Error> {
        let found = self.given.sessions().try_find(&self.session.id().to_string())?;
        Ok(found.map(|(store, _)| store))
    }

    /// Goes on in another session. The settings are read again, so that saved rules hold there.
    pub(crate) fn switch(&mut self, pick: &Pick, stored: Stored) -> Result<(), Error> {
        self.enter(self.given.reloaded(self.given.settings().overrides().clone())?, pick, stored)
    }

    /// Goes on in a session that has a past of its own. The model that was named for this one was
    /// not named for that, so it keeps its profile, and does not leave this machine unasked.
    pub(crate) fn visit(&mut self, store: &dyn Store, id: SessionId) -> Result<(), Error> {
        let mut overrides = self.given.settings().overrides().clone();
        let used = Facts::of(store.read(id)?.head())?.model.and_then(|used| used.profile);
        if used.is_some() && used != overrides.profile {
            overrides.profile = None;
            overrides.model = None;
        }
        let mut given = self.given.reloaded(overrides)?;
        given.is_server_chosen = false;
        self.enter(given, &Pick::Existing(id.to_string()), Stored::AtOnce)
    }

    fn enter(&mut self, mut given: Assistant, pick: &Pick, stored: Stored) -> Result<(), Error> {
        let is_new = matches!(pick, Pick::New(_));
        given.workspace = self.session.facts().workspace.clone().filter(|_| is_new).map(Into::into);
        let (setup, session) = open_session(&given, pick, stored)?;
        self.stop_jobs();
        self.owes_mode = given.mode.lock().is_some();
        self.given = given;
        self.setup = setup;
        self.session = session;
        Ok(())
    }

    /// Switches to the profile of this name, or else to this model of the same server.
    pub fn change_model(&mut self, name: &str) -> Result<(), Error> {
        let overrides = self.given.settings().overrides().clone();
        let overrides = match self.given.settings().values().profiles.contains_key(name) {
            true => Layer { profile: Some(name.into()), model: None, ..overrides },
            false => Layer { model: Some(name.into()), ..overrides },
        };
        let given = self.given.reloaded(overrides)?;
        let (setup, builder) =
            Setup::new(&given, Some(self.session.facts()), self.session.workspace())?;
        builder.apply_to(&mut self.session);
        self.given = given;
        self.setup = setup;
        Ok(())
    }

    pub(crate) fn change_workspace(&mut self, folder: &Path) -> Result<(), Error> {
        workspace::change(&mut self.session, folder)
    }

    /// Changes how much runs unasked, for as long as the chat is open, and records that. No mode
    /// covers a Destructive call.
    pub fn set_mode(&mut self, mode: Mode) -> Result<(), Error> {
        self.session.set_mode(mode)?;
        *self.given.mode.lock() = Some(mode);
        self.owes_mode = false;
        Ok(())
    }

    /// Does `work` so that `token` stops it, even if that fires before the work begins.
    pub fn with_token<T>(&mut self, token: Cancel, work: impl FnOnce(&mut Self) -> T) -> T {
        let handle = mem::replace(&mut self.cancel, token);
        self.session.set_cancel_handle(self.cancel.clone());
        let done = work(self);
        self.session.set_cancel_handle(handle.clone());
        self.cancel = handle;
        done
    }
}

impl Drop for Chat {
    fn drop(&mut self) {
        self.stop_jobs();
    }
}

fn open_session(given: &Assistant, pick: &Pick, stored: Stored) -> Result<(Setup, Session), Error> {
    if let Some((store, id)) = pick.find(given.sessions())? {
        let mut session = given.open_session(given.session_builder()?, store, id)?;
        let (setup, builder) = Setup::new(given, Some(session.facts()), session.workspace())?;
        builder.apply_to(&mut session);
        return Ok((setup, session));
    }
    let workspace = if given.is_bare { Default::default() } else { given.new_workspace()? };
    let (setup, builder) = Setup::new(given, None, &workspace)?;
    let builder = pick.name().into_iter().fold(builder, SessionBuilder::name);
    let store = given.sessions().for_new()?;
    let session = match stored {
        Stored::AtOnce => builder.create(store)?,
        Stored::WithFirstMessage => builder.draft(store)?,
    };
    Ok((setup, session))
}
