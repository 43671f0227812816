//! Wires the libraries into a session, as the settings say.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::tz::TimeZone;
use tole_core::{
    Durability, Facts, Prompt, Rule, Session, SessionBuilder, SessionId, Store, Tool,
    payload::{JobStatus, Notice},
};
use tole_provider_openai::OpenAi;
use tole_terminal::Screen;
use tole_tools::{Boundary, Instructions, Skills, Toolbox};

use crate::{
    commands::flow,
    failure::{Failure, Result},
    flags::{Global, Pick, TurnFlags},
    output,
    settings::{self, Settings},
    signals::Signals,
};

/// What every command starts from.
#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) settings: Settings,
    pub(crate) stores: tole::Sessions,
    pub(crate) flags: TurnFlags,
}

impl Host {
    /// For a command that only reads or manages the record.
    pub(crate) fn new(global: &Global) -> Result<Self> {
        Self::with_flags(global, TurnFlags::default())
    }

    pub(crate) fn with_flags(global: &Global, flags: TurnFlags) -> Result<Self> {
        let settings = Settings::load(flags.layer(global))?;
        let url = settings.values.database_url.clone();
        let stores = crate::home::open(&settings.folders.data, settings.values.store, url)?;
        Ok(Self { stores, settings, flags })
    }

    /// The folder that holds the record.
    pub(crate) fn home(&self) -> &Path {
        &self.settings.folders.data
    }

    /// The workspace of a new session.
    pub(crate) fn workspace(&self) -> Result<PathBuf> {
        folder(self.flags.workspace.as_deref().unwrap_or(Path::new(".")))
    }

    /// What tools may touch.
    pub(crate) fn boundary(&self) -> Boundary {
        let Settings { folders, values, secret_variables, .. } = &self.settings;
        let boundary = Boundary::new().protect(&folders.config).protect(&folders.data);
        let boundary = values.sandbox_writable.iter().fold(boundary, Boundary::writable);
        secret_variables.iter().fold(boundary, Boundary::hide_env)
    }

    pub(crate) fn skills(&self) -> Skills {
        Skills::new(&self.settings.folders.config)
    }

    /// The built-in tools and those of the MCP servers, as the settings describe them.
    pub(crate) fn toolbox(&self) -> Toolbox {
        let toolbox = Toolbox::new(self.boundary())
            .data_dir(self.home())
            .skills(self.skills())
            .policy(self.settings.policy())
            .on_warning(|text| output::warn(text));
        let servers = self.settings.values.mcp.iter();
        servers.fold(toolbox, |toolbox, (name, server)| toolbox.mcp(name, server.clone()))
    }

    /// The tools to offer.
    fn tools(&self, screen: &Screen, signals: &Signals) -> Result<Vec<Arc<dyn Tool>>> {
        let flows = flow::saved_tools(self, screen, signals)?;
        let with_own = |toolbox: Toolbox| {
            let own: Vec<Arc<dyn Tool>> = vec![
                #[cfg(feature = "sqlite")]
                self.stores.search_tool(),
            ];
            [toolbox.tools(), own, flows.clone()].concat()
        };
        let Some(only) = &self.settings.values.tools else {
            let all = with_own(self.toolbox());
            warn_of_idle_rules(&self.settings.values.deny, &all);
            return Ok(all);
        };
        let only: Vec<_> = only.iter().map(|name| name.trim()).filter(|n| !n.is_empty()).collect();
        let is = |name: &str, tool: &Arc<dyn Tool>| match name.strip_suffix('*') {
            Some(start) => tool.spec().name.starts_with(start),
            None => tool.spec().name == name,
        };
        let mut tools = with_own(self.toolbox().only(only.iter().copied()));
        if let Some(unknown) = only.iter().find(|name| !tools.iter().any(|tool| is(name, tool))) {
            let all = with_own(self.toolbox());
            let names: Vec<_> = all.iter().map(|tool| &*tool.spec().name).collect();
            return Err(Failure::usage(format!("there is no tool `{unknown}`"))
                .hints(output::suggestion(unknown, names.iter().copied()))
                .hint(format!("the tools are {}", names.join(", "))));
        }
        tools.retain(|tool| only.iter().any(|name| is(name, tool)));
        Ok(tools)
    }

    /// The model. Its key joins the secrets, so get it before building a session.
    pub(crate) fn provider(&mut self) -> Result<OpenAi> {
        let provider = self.settings.values.provider()?;
        self.settings.secrets.extend_from_slice(provider.secrets());
        Ok(provider)
    }

    /// A session with the gate, the terminal and the signals, but no model and no tools.
    pub(crate) fn gated(&self, screen: &Screen, signals: &Signals) -> Result<SessionBuilder> {
        let (shown, config_file) = (screen.clone(), self.settings.folders.config_file());
        let builder = Session::builder()
            .policy(self.settings.policy())
            .limits(self.settings.limits())
            .approver(screen.approver(move |rules| settings::file::save_rules(&config_file, rules)))
            .on_event(move |event| shown.show(event))
            .cancel_handle(signals.cancel())
            .workspace(self.workspace()?);
        Ok(self.settings.secrets.iter().fold(builder, SessionBuilder::secret))
    }

    /// A session with everything that a turn needs.
    pub(crate) fn assistant(
        &mut self,
        screen: &Screen,
        signals: &Signals,
    ) -> Result<SessionBuilder> {
        let provider = self.provider()?;
        let (tools, Settings { folders, values, .. }) =
            (self.tools(screen, signals)?, &self.settings);
        let instructions = Instructions::new(&folders.config, &folders.data)
            .for_tools(&tools)
            .on_warning(|text| output::warn(text));
        let instructions = values.system.iter().fold(instructions, Instructions::add);
        let instructions = self.flags.skill.iter().fold(instructions, Instructions::skill);
        instructions.check(&self.workspace()?).map_err(Failure::usage)?;
        let builder = self.gated(screen, signals)?.provider(provider).tools(tools);
        Ok(builder.system_with(move |workspace| instructions.system_prompt(workspace)))
    }

    /// Opens the session that `pick` names, or drafts a new one.
    pub(crate) fn session(&self, builder: SessionBuilder, pick: &Pick) -> Result<Session> {
        let found = match &pick.session {
            _ if pick.last => Some(self.stores.last(&env::current_dir()?)?),
            // An id that is not there is a mistake, not a new name.
            Some(id) if id.parse::<SessionId>().is_ok() => Some(self.stores.find(id)?),
            Some(wanted) => self.stores.try_find(wanted)?,
            None => None,
        };
        match found {
            Some((store, id)) => self.open(builder, store, id),
            None => {
                let builder = pick.session.iter().fold(builder, SessionBuilder::name);
                Ok(builder.draft(self.stores.for_new()?)?)
            }
        }
    }

    /// Opens a session to work in, and says so if its workspace is not the current folder.
    pub(crate) fn open(
        &self,
        builder: SessionBuilder,
        store: &dyn Store,
        id: SessionId,
    ) -> Result<Session> {
        let mut session = builder.open(store, id)?;
        if let Some(workspace) = &self.flags.workspace {
            change_workspace(&mut session, workspace)?;
        }
        let workspace = session.workspace();
        if !workspace.is_dir() {
            let gone = format!("the session's workspace, {}, is gone", workspace.display());
            return Err(Failure::new(gone)
                .hint("put it back, or name the folder to work in with --workspace FOLDER"));
        }
        if env::current_dir().is_ok_and(|here| here != workspace) {
            output::note(format!("This session's workspace is {}", workspace.display()));
        }
        Ok(session)
    }
}

/// A mistyped allow rule shows in a question, but a mistyped deny rule would never show at all.
fn warn_of_idle_rules(deny: &[Rule], tools: &[Arc<dyn Tool>]) {
    let names = || tools.iter().map(|tool| &*tool.spec().name);
    for rule in deny.iter().filter(|rule| !rule.tool().contains('*')) {
        if names().all(|name| name != rule.tool()) {
            let nearest = output::suggestion(rule.tool(), names());
            let nearest = nearest.map(|nearest| format!("; {nearest}")).unwrap_or_default();
            output::warn(format!("the deny rule `{rule}` names none of the tools{nearest}"));
        }
    }
}

/// Whether resuming the session means running its flow on. After a flow's end it is a chat's again.
pub(crate) fn in_flow(facts: &Facts) -> bool {
    facts.job.as_ref().is_some_and(|job| job.status != JobStatus::Done)
}

pub(crate) fn change_workspace(session: &mut Session, to: &Path) -> Result<()> {
    let to = folder(to)?;
    if to != session.workspace() {
        let workspace = to.to_string_lossy().into_owned();
        session.write(Notice::WorkspaceChanged { workspace }, Durability::Flushed)?;
    }
    Ok(())
}

fn folder(path: &Path) -> Result<PathBuf> {
    let cause = match dunce::canonicalize(path) {
        Ok(folder) if !folder.is_dir() => "it is not a folder".to_owned(),
        Ok(folder) if folder.to_str().is_none() => "its path is not UTF-8".to_owned(),
        Ok(folder) => return Ok(folder),
        Err(error) => error.to_string(),
    };
    Err(Failure::usage(format!("cannot work in `{}`: {cause}", path.display()))
        .hint("change to another folder, or name one with --workspace"))
}

/// A message with the date before it. In the system prompt, the date would spoil every cache.
pub(crate) fn prompt(text: impl Into<String>) -> Prompt {
    let now = jiff::Timestamp::now().to_zoned_datetime(time_zone());
    Prompt::new(text).preface(now.strftime("[%a %Y-%m-%d %H:%M %Z]").to_string())
}

/// `TimeZone::system` lists the whole database of zones, which is a fifth of the cost of a turn.
fn time_zone() -> TimeZone {
    let file = env::var_os("TZ").is_none().then(|| fs::read("/etc/localtime").ok()).flatten();
    file.and_then(|file| TimeZone::tzif("local", &file).ok()).unwrap_or_else(TimeZone::system)
}

/// What a person types to name this session.
pub(crate) fn handle(session: &Session) -> String {
    let name = session.facts().name.as_ref();
    let plain = |name: &&String| {
        !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
    };
    name.filter(plain).cloned().unwrap_or_else(|| session.id().short())
}
