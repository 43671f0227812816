//! Describing a session, and then creating or opening it.

use std::{path::Path, sync::Arc};

use super::{
    authorize::Gate,
    handle::Session,
    host::{EventSink, Host},
    journal::Journal,
    limits::Limits,
    model::{Instructions, Prefix, WatchTools},
};
use crate::{
    Approver, Cancel, Clock, Durability, Error, Event, Nobody, Policy, Provider, Secrets,
    SessionId, Steering, Storage, StorageError, Store, SystemClock, Tool, Turn,
    payload::{ModelChoice, Notice, Origin},
    recordable::check_name,
};

impl Session {
    /// Starts to describe a session, which is then created or opened.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }
}

/// Describes a [`Session`]. By default it has no model and no tools, and nobody to ask.
///
/// A record keeps the session's name and workspace, and not its provider, tools or policy, so each
/// opening describes those again.
/// The last call is [`create`](Self::create), [`draft`](Self::draft) or [`open`](Self::open).
///
/// ```
/// use tole_core::{Answer, MemoryStore, Question, Reply, ScriptedProvider, Session};
///
/// let store = MemoryStore::new();
/// let mut session = Session::builder()
///     .provider(ScriptedProvider::new([Reply::text("Noted.")]))
///     .system("Be brief.")
///     .approver(|_: &Question| Answer::No { reason: None })
///     .open_or_create(&store, "notes")?;
/// assert_eq!(session.send("The key is under the mat")?.answer, "Noted.");
/// # Ok::<(), tole_core::Error>(())
/// ```
#[must_use]
pub struct SessionBuilder {
    provider: Option<Arc<dyn Provider>>,
    tools: Vec<Arc<dyn Tool>>,
    watch_tools: WatchTools,
    approver: Box<dyn Approver>,
    policy: Policy,
    limits: Limits,
    instructions: Instructions,
    on_event: EventSink,
    cancel: Cancel,
    clock: Box<dyn Clock>,
    secrets: Secrets,
    name: Option<String>,
    workspace: Option<String>,
    model: Option<ModelChoice>,
    host: Option<String>,
}

impl Default for SessionBuilder {
    fn default() -> Self {
        Self {
            provider: None,
            tools: Vec::new(),
            watch_tools: Box::new(|| None),
            approver: Box::new(Nobody),
            policy: Policy::default(),
            limits: Limits::default(),
            instructions: Box::new(|_| String::new()),
            on_event: Box::new(|_| {}),
            cancel: Cancel::new(),
            clock: Box::new(SystemClock),
            secrets: Secrets::new(),
            name: None,
            workspace: None,
            model: None,
            host: None,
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

    /// Is called before each reply. The tools that it returns take the place of all others.
    pub fn watch_tools(
        self,
        changed: impl FnMut() -> Option<Vec<Arc<dyn Tool>>> + Send + 'static,
    ) -> Self {
        Self { watch_tools: Box::new(changed), ..self }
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

    /// Is told of progress, on the thread that runs the turn, or on a running tool's.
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
    /// characters is taken for a placeholder, and so are words such as `lm-studio`.
    pub fn secret(self, secret: impl Into<String>) -> Self {
        self.secrets.add(secret.into());
        self
    }

    /// Shares a set of secrets, which may still grow. Those given so far are added to it.
    pub fn secrets(self, secrets: Secrets) -> Self {
        secrets.extend(&self.secrets);
        Self { secrets, ..self }
    }

    /// The name of a new session.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The absolute path of the folder in which tools work, unless the session has one already.
    pub fn workspace(self, workspace: impl AsRef<Path>) -> Self {
        Self { workspace: Some(workspace.as_ref().to_string_lossy().into()), ..self }
    }

    /// Where the provider came from, for a new session to record.
    pub fn model_choice(self, model: ModelChoice) -> Self {
        Self { model: Some(model), ..self }
    }

    /// The name of this machine, which a new session records.
    pub fn host(self, name: impl Into<String>) -> Self {
        Self { host: Some(name.into()), ..self }
    }

    /// Gives an open session this provider, tools, approver, policy, limits and system prompt. It
    /// keeps its lock, its events and its steering, and gains these secrets.
    pub fn apply_to(self, session: &mut Session) {
        session.journal.secrets.extend(&self.secrets);
        session.gate = Gate { policy: self.policy, approver: self.approver };
        session.provider = self.provider;
        session.prefix = Prefix {
            instructions: self.instructions,
            tools: self.tools,
            watch_tools: self.watch_tools,
            built: None,
        };
        session.limits = self.limits;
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
        let repairs = storage.repairs().to_vec();
        let workspace = self.workspace.take();
        let mut session = self.build(id, storage)?;
        for crate::Repair { bytes, saved_to } in repairs {
            let text = format!(
                "a crash had torn the last write; its {bytes} bytes were set aside in {saved_to}"
            );
            let notice = Notice::Repaired { bytes, saved_to };
            session.journal.commit_as(vec![notice.into()], None, Durability::Flushed)?;
            session.host.warn(text);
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
        let name = self.name.take();
        let workspace = self.workspace.take();
        let model = self.model.take();
        let host = self.host.take();
        name.as_deref().map_or(Ok(()), check_name)?;
        let id = SessionId::from_u128(self.clock.uuid());
        let mut session = self.build(id, store.create(id)?)?;
        let begun = Notice::Begun {
            origin: Origin::New,
            source: None,
            name,
            title: None,
            workspace,
            model,
            host,
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        };
        session.journal.commit_as(vec![begun.into()], None, durability)?;
        Ok(session)
    }

    fn build(self, id: SessionId, storage: Box<dyn Storage>) -> Result<Session, StorageError> {
        let journal = Journal::new(id, storage, self.clock, self.secrets)?;
        Ok(Session {
            lost_jobs: journal.state.facts.background.clone(),
            journal,
            host: Host {
                on_event: Arc::new(self.on_event.into()),
                cancel: self.cancel.token(),
                handle: self.cancel,
                steering: Steering::new(),
                steerable: false,
            },
            gate: Gate { policy: self.policy, approver: self.approver },
            provider: self.provider,
            prefix: Prefix {
                instructions: self.instructions,
                tools: self.tools,
                watch_tools: self.watch_tools,
                built: None,
            },
            limits: self.limits,
            turn: Turn::default(),
            calls_per_reply: Vec::new(),
            open_calls: 0,
        })
    }
}
