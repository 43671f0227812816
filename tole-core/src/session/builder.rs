use std::{path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Instructions, Journal, Session, check_name};
use crate::{
    Approver, Cancel, Clock, Durability, Error, Event, Nobody, Policy, Provider, SessionId,
    Storage, StorageError, Store, SystemClock, Tool, Turn,
    payload::{Notice, Origin},
};

/// How far a turn may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// The most replies in one turn; 100 by default.
    pub steps_max: u32,
    /// The most tokens in one turn; no limit by default.
    pub tokens_max: Option<u64>,
    /// The model's window. By default the server is asked, and failing that 128,000 is assumed
    /// until an error says otherwise.
    pub window_tokens: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps_max: 100, tokens_max: None, window_tokens: None }
    }
}

/// Describes a [`Session`]. By default it has no model and no tools, and nobody to ask.
#[must_use]
pub struct SessionBuilder {
    provider: Option<Arc<dyn Provider>>,
    tools: Vec<Arc<dyn Tool>>,
    approver: Box<dyn Approver>,
    policy: Policy,
    limits: Limits,
    instructions: Instructions,
    on_event: Box<dyn FnMut(&Event) + Send>,
    cancel: Cancel,
    clock: Box<dyn Clock>,
    secrets: Vec<String>,
    name: Option<String>,
    workspace: Option<String>,
}

impl Default for SessionBuilder {
    fn default() -> Self {
        Self {
            provider: None,
            tools: Vec::new(),
            approver: Box::new(Nobody),
            policy: Policy::default(),
            limits: Limits::default(),
            instructions: Box::new(|_| String::new()),
            on_event: Box::new(|_| {}),
            cancel: Cancel::new(),
            clock: Box::new(SystemClock),
            secrets: Vec::new(),
            name: None,
            workspace: None,
        }
    }
}

impl SessionBuilder {
    /// The model.
    pub fn provider(self, provider: impl Provider + 'static) -> Self {
        Self { provider: Some(Arc::new(provider)), ..self }
    }

    /// Offers a tool, in place of any with the same name.
    pub fn tool(self, tool: impl Tool + 'static) -> Self {
        self.tools([Arc::new(tool) as Arc<dyn Tool>])
    }

    /// Offers several tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        for tool in tools {
            self.tools.retain(|other| other.spec().name != tool.spec().name);
            self.tools.push(tool);
        }
        self
    }

    /// Who is asked about the calls that the policy leaves open.
    pub fn approver(self, approver: impl Approver + 'static) -> Self {
        Self { approver: Box::new(approver), ..self }
    }

    /// What may run unasked, and what may not run at all.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// How far a turn may go.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The system prompt.
    pub fn system(self, system: impl Into<String>) -> Self {
        let system = system.into();
        self.system_with(move |_| system.clone())
    }

    /// Makes the system prompt from the workspace: before the first request, after each summary,
    /// and when the workspace or the tools change.
    pub fn system_with(self, make: impl FnMut(&Path) -> String + Send + 'static) -> Self {
        Self { instructions: Box::new(make), ..self }
    }

    /// Is told of progress, on the thread that runs the turn.
    pub fn on_event(self, on_event: impl FnMut(&Event) + Send + 'static) -> Self {
        Self { on_event: Box::new(on_event), ..self }
    }

    /// A cancel handle that the host already has.
    pub fn cancel_handle(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// The source of times and ids.
    pub fn clock(self, clock: impl Clock + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    /// A key to keep out of every entry, and so out of every request. One shorter than eight
    /// characters is taken for a placeholder, and so are a few words such as `lm-studio`.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.secrets.push(secret.into().trim().to_owned());
        self
    }

    /// The name of a new session.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The absolute path of the folder in which tools work, unless the session has one already.
    pub fn workspace(self, workspace: impl AsRef<Path>) -> Self {
        Self { workspace: Some(workspace.as_ref().to_string_lossy().into()), ..self }
    }

    /// Creates a session, durably.
    pub fn create(self, store: &dyn Store) -> Result<Session, Error> {
        self.begin(store, Durability::Flushed)
    }

    /// Creates a session that appears in the store, and claims its name, only with its first
    /// message. That saves a flush, and leaves nothing behind if nothing is said.
    pub fn draft(self, store: &dyn Store) -> Result<Session, Error> {
        self.begin(store, Durability::Written)
    }

    /// Opens a session. Nothing runs until it is sent a message or resumed.
    pub fn open(mut self, store: &dyn Store, id: SessionId) -> Result<Session, Error> {
        let storage = store.open(id)?;
        let (repairs, workspace) = (storage.repairs().to_vec(), self.workspace.take());
        let mut session = self.build(id, storage)?;
        for crate::Repair { bytes, saved_to } in repairs {
            let text = format!(
                "a crash had torn the last write; its {bytes} bytes were set aside in {saved_to}"
            );
            let notice = Notice::Repaired { bytes, saved_to };
            session.journal.commit_as(vec![notice.into()], None, Durability::Flushed)?;
            session.emit(Event::Warning { text });
        }
        if let Some(workspace) = workspace.filter(|_| session.facts().workspace.is_none()) {
            session.journal.commit(vec![Notice::WorkspaceChanged { workspace }.into()])?;
        }
        Ok(session)
    }

    /// Opens the session with this name, or creates it.
    pub fn open_or_create(self, store: &dyn Store, name: &str) -> Result<Session, Error> {
        match store.named(name)? {
            Some(id) => self.open(store, id),
            None => self.name(name).create(store),
        }
    }

    fn begin(mut self, store: &dyn Store, durability: Durability) -> Result<Session, Error> {
        let (name, workspace) = (self.name.take(), self.workspace.take());
        name.as_deref().map_or(Ok(()), check_name)?;
        let id = SessionId::from_u128(self.clock.uuid());
        let mut session = self.build(id, store.create(id)?)?;
        let begun =
            Notice::Begun { origin: Origin::New, source: None, name, title: None, workspace };
        session.journal.commit_as(vec![begun.into()], None, durability)?;
        Ok(session)
    }

    fn build(self, id: SessionId, storage: Box<dyn Storage>) -> Result<Session, StorageError> {
        Ok(Session {
            id,
            journal: Journal::new(storage, self.clock, self.secrets)?,
            provider: self.provider,
            tools: self.tools,
            approver: self.approver,
            policy: self.policy,
            limits: self.limits,
            instructions: self.instructions,
            context: None,
            on_event: self.on_event,
            cancel: self.cancel,
            turn: Turn::default(),
            calls_per_reply: Vec::new(),
        })
    }
}
