//! The settings, the sessions and the host, from which every chat and every flow is made.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tole_core::{
    Approver, AskFrom, Cancel, Event, Mode, Policy, Provider, Session, SessionBuilder, SessionId,
    Store, Tool,
};
use tole_provider_openai::OpenAi;
use tole_tools::{Boundary, Jobs, Skills, Snapshots, Toolbox};

use crate::{
    error::Error,
    host::{Host, Listener, SharedApprover},
    schedule::definition::ScheduledRun,
    sessions::{Sessions, SessionsEvent},
    settings::{Layer, Settings},
    workspace,
};

/// The assistant that `tole chat` is: a model, the built-in tools, instructions, memory and skills,
/// on the sessions of one home.
///
/// Make one from [`Settings`], add what the host has, and open a [`Chat`](crate::Chat) on it. Until
/// it is given an [`approver`](Self::approver), a call that needs a person is denied. It starts
/// nothing and is cheap to clone.
///
/// ```
/// use tole::{Answer, Assistant, Chat, Question, Settings, settings::Layer};
/// use tole_core::{Reply, ScriptedProvider};
///
/// let home = tempfile::tempdir()?;
/// let assistant = Assistant::new(Settings::new(home.path(), Layer::default())?)?
///     .provider(ScriptedProvider::new([Reply::text("Noted.")]))
///     .approver(|_: &Question| Answer::No { reason: None });
/// let mut chat = Chat::open(&assistant, "notes")?;
/// assert_eq!(chat.send("The key is under the mat")?.answer, "Noted.");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Assistant {
    pub(crate) settings: Arc<Settings>,
    sessions: Sessions,
    /// Where the sessions' warnings go, since they are made before the host is known.
    sessions_listener: Arc<Mutex<Listener<Event>>>,
    pub(crate) host: Host,
    pub(crate) jobs: Jobs,
    #[cfg(feature = "mcp")]
    mcp: tole_tools::McpPool,
    pub(crate) own_tools: Vec<Arc<dyn Tool>>,
    pub(crate) own_provider: Option<Arc<dyn Provider>>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) skill: Option<String>,
    /// The host or the person named the server, where it might have come from the surroundings.
    pub(crate) is_server_chosen: bool,
    pub(crate) is_bare: bool,
    pub(crate) parks: bool,
    pub(crate) timeout: Option<Duration>,
    /// Set for the run of a schedule.
    pub(crate) scheduled: Option<Arc<ScheduledRun>>,
    pub(crate) timer_gap: fn() -> Option<String>,
    /// A chat's mode, which the flows that it runs share.
    pub(crate) mode: Arc<Mutex<Option<Mode>>>,
    #[cfg(feature = "flows")]
    pub(crate) on_flow_progress: Listener<tole_flow::Progress>,
    #[cfg(feature = "flows")]
    pub(crate) flow_parallel: Option<std::num::NonZeroUsize>,
    #[cfg(feature = "flows")]
    pub(crate) flow_next_step: fn(&tole_flow::Stop, &str) -> Option<String>,
}

impl Assistant {
    /// An assistant on the stores that `settings` name.
    pub fn new(settings: Settings) -> Result<Self, Error> {
        let listener = Arc::new(Mutex::new(Host::default().on_event));
        let shared = listener.clone();
        let sessions = Sessions::builder(&settings.folders().data)
            .store(settings.values().store)
            .database_url(settings.values().database_url.clone())
            .on_event(move |event| {
                if let SessionsEvent::Warning { text } = event {
                    let listener = shared.lock().clone();
                    listener(&Event::Warning { text });
                }
            })
            .build()?;
        Ok(Self { sessions_listener: listener, ..Self::with_sessions(settings, sessions) })
    }

    /// An assistant on these sessions, which may be in a store of the program's own.
    pub fn with_sessions(settings: Settings, sessions: Sessions) -> Self {
        let host = Host::default();
        Self {
            jobs: Jobs::with_data_dir(&settings.folders().data),
            is_server_chosen: settings.names_server(),
            settings: Arc::new(settings),
            sessions,
            sessions_listener: Arc::new(Mutex::new(host.on_event.clone())),
            host,
            #[cfg(feature = "mcp")]
            mcp: Default::default(),
            own_tools: Vec::new(),
            own_provider: None,
            workspace: None,
            skill: None,
            is_bare: false,
            parks: false,
            timeout: None,
            scheduled: None,
            timer_gap: || None,
            mode: Arc::default(),
            #[cfg(feature = "flows")]
            on_flow_progress: Arc::new(|_| {}),
            #[cfg(feature = "flows")]
            flow_parallel: None,
            #[cfg(feature = "flows")]
            flow_next_step: |_, _| None,
        }
    }

    /// Offers a tool of the program's own, in place of any with the same name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.own_tools.push(Arc::new(tool));
        self
    }

    /// Asks this model, in place of the one in the settings.
    pub fn provider(self, provider: impl Provider + 'static) -> Self {
        Self { own_provider: Some(Arc::new(provider)), ..self }
    }

    /// Who is asked about the calls that the settings leave open.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.host.approver = SharedApprover::new(approver);
        self
    }

    /// Puts any other yes-or-no question to a person: whether to undo, to attach a secret file, or
    /// to take a conversation off this machine. `None` says that there is nobody to ask.
    pub fn confirm(mut self, ask: impl Fn(&str) -> Option<bool> + Send + Sync + 'static) -> Self {
        self.host.confirm = Arc::new(ask);
        self
    }

    /// Asks a person for a line of text, when an MCP server wants input. `None` says that nobody
    /// answers.
    pub fn ask(mut self, ask: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        self.host.ask = Arc::new(ask);
        self
    }

    /// Is told of each turn's progress and of warnings, on any thread.
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.host.on_event = Arc::new(listener);
        *self.sessions_listener.lock() = self.host.on_event.clone();
        self
    }

    /// Is given remarks for the person that are no warnings, such as which file was attached.
    pub fn on_note(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.host.on_note = Arc::new(listener);
        self
    }

    /// A handle that stops the work of all its chats and flows.
    pub fn cancel_handle(mut self, cancel: Cancel) -> Self {
        self.host.cancel = Some(cancel);
        self
    }

    /// The folder to work in, also for a session that had another. By default a new session works
    /// in the current folder.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Has the model follow this skill from the start.
    pub fn skill(self, name: impl Into<String>) -> Self {
        Self { skill: Some(name.into()), ..self }
    }

    /// Leaves out all that was not asked for. The system prompt is the setting `system` alone, the
    /// built-in tools are only those in the setting `tools`, and a message is sent as it is.
    pub fn bare(self) -> Self {
        Self { is_bare: true, ..self }
    }

    /// With nobody to ask, stops a turn at the gate in place of denying the call.
    pub fn park(self) -> Self {
        Self { parks: true, ..self }
    }

    /// Stops a turn after this long, with [`Error::TimedOut`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Says, when a schedule is added, that nothing is set up to tick it, if that is so.
    pub fn timer_gap(self, timer_gap: fn() -> Option<String>) -> Self {
        Self { timer_gap, ..self }
    }

    /// Its settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Its sessions: list, search, query, fork, move and erase them here.
    pub fn sessions(&self) -> &Sessions {
        &self.sessions
    }

    /// The built-in tools and those of the MCP servers, as the settings describe them.
    pub fn toolbox(&self) -> Toolbox {
        let host = self.host.clone();
        let toolbox = Toolbox::new(self.boundary())
            .data_dir(&self.settings.folders().data)
            .share_jobs(self.jobs.clone())
            .skills(self.skills())
            .policy(self.policy_without_mode())
            .on_warning(move |text| host.warn(text));
        let web_search = self.settings.values().web_search.iter().cloned();
        let toolbox = web_search.fold(toolbox, Toolbox::web_search);
        #[cfg(feature = "mcp")]
        let toolbox = {
            let ask = self.host.ask.clone();
            let toolbox =
                toolbox.share_mcp(self.mcp.clone()).on_question(move |question| ask(question));
            let servers = self.settings.values().mcp.iter();
            servers.fold(toolbox, |toolbox, (name, server)| toolbox.mcp(name, server.clone()))
        };
        toolbox
    }

    /// The workspace of a new session.
    pub fn new_workspace(&self) -> Result<PathBuf, Error> {
        workspace::resolve(self.workspace.as_deref().unwrap_or(Path::new(".")))
    }

    /// Describes a session with the gate, the secrets and the host, but no model and no tools.
    pub fn session_builder(&self) -> Result<SessionBuilder, Error> {
        let on_event = self.host.on_event.clone();
        let builder = Session::builder()
            .policy(self.policy())
            .limits(self.settings.limits())
            .approver(self.host.approver.clone())
            .on_event(move |event| on_event(event))
            .cancel_handle(self.host.cancel.clone().unwrap_or_default())
            .secrets(self.settings.secrets().clone());
        let builder = whoami::hostname().into_iter().fold(builder, SessionBuilder::host);
        Ok(if self.has_workspace() { builder.workspace(self.new_workspace()?) } else { builder })
    }

    /// Opens a session to work in, and says so if its workspace is not the current folder.
    pub fn open_session(
        &self,
        builder: SessionBuilder,
        store: &dyn Store,
        id: SessionId,
    ) -> Result<Session, Error> {
        let mut session = builder.open(store, id)?;
        if let Some(folder) = &self.workspace {
            workspace::change(&mut session, folder)?;
        }
        let workspace = session.workspace();
        if self.has_workspace() && !workspace.is_dir() {
            return Err(Error::WorkspaceGone(workspace.to_owned()));
        }
        if !self.is_bare && env::current_dir().is_ok_and(|here| here != workspace) {
            self.host.note(format!("This session's workspace is {}", workspace.display()));
        }
        Ok(session)
    }

    /// A client for the server of the settings, whose key joins the secrets. `model` names another
    /// of that server's models.
    pub fn client(&self, model: Option<&str>) -> Result<OpenAi, Error> {
        let other = Layer { model: model.map(str::to_owned), ..Layer::default() };
        let values = self.settings.values().clone().under(other);
        let client = values.provider(self.settings.environment())?;
        client.secrets().iter().for_each(|secret| self.settings.secrets().add(secret));
        Ok(client)
    }

    pub(crate) fn policy(&self) -> Policy {
        self.mode
            .lock()
            .iter()
            .fold(self.policy_without_mode(), |policy, mode| policy.with_mode(*mode))
    }

    /// What the settings allow was meant for work that a person watches, so a schedule has its own.
    fn policy_without_mode(&self) -> Policy {
        let mut policy = self.settings.policy();
        if let Some(run) = &self.scheduled {
            let own = &run.schedule.policy;
            let flags = self.settings.overrides();
            policy.allow = [&own.allow[..], &flags.allow].concat();
            policy.yes = own.yes || flags.yes == Some(true);
            policy.deny.extend_from_slice(&own.deny);
            if own.ask_from == AskFrom::ReadOnly {
                policy.ask_from = own.ask_from;
            }
        }
        policy
    }

    /// Puts new sessions in the store of this kind, if it is one of tole's own.
    pub(crate) fn keeping_in(mut self, store: &str) -> Self {
        self.sessions.choose(store);
        self
    }

    /// What tools may touch.
    pub(crate) fn boundary(&self) -> Boundary {
        let folders = self.settings.folders();
        let boundary = Boundary::new().protect(&folders.config).protect(&folders.data);
        let is_offline = self.scheduled.as_ref().is_some_and(|run| !run.schedule.network);
        let boundary = if is_offline { boundary.offline_but_for_git() } else { boundary };
        let writable = &self.settings.values().sandbox_writable;
        let boundary = writable.iter().fold(boundary, Boundary::writable);
        self.settings.secret_variables().iter().fold(boundary, Boundary::hide_env)
    }

    pub(crate) fn skills(&self) -> Skills {
        let skills = Skills::new(&self.settings.folders().config);
        self.settings.environment().home_dir().into_iter().fold(skills, Skills::home_dir)
    }

    pub(crate) fn snapshots(&self) -> Snapshots {
        Snapshots::new(&self.settings.folders().data)
    }

    /// The same assistant after the settings were read again, beneath these overrides.
    pub(crate) fn reloaded(&self, overrides: Layer) -> Result<Self, Error> {
        let settings = Arc::new(self.settings.reload(overrides)?);
        Ok(Self { is_server_chosen: settings.names_server(), settings, ..self.clone() })
    }

    /// An app has no meaningful current folder, and a bare assistant may need none.
    fn has_workspace(&self) -> bool {
        !self.is_bare || self.workspace.is_some()
    }
}
