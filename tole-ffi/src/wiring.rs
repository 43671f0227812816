//! From a [`Config`] to a session whose approver and tools are the host.

use std::{path::Path, sync::Arc};

use serde_json::Value;
use tole_core::{
    Answer, Approver, Cancel, Durability, Error, Output, Permit, Plan, Policy, Preview, Question,
    Rule, Session, SessionBuilder, SessionId, StorageError, Store, Tool, ToolContext, ToolError,
    ToolSpec, find_session_unless_new, payload::Notice,
};
use tole_provider_openai::OpenAi;
use tole_store_jsonl::JsonlStore;
use tole_store_sqlite::SqliteStore;
use tole_tools::{Boundary, Toolbox};

use crate::{
    api::{Config, Event, HostTool, StoreKind, ToleError},
    convert,
    mailbox::{Mailbox, Response},
};

pub(crate) struct Stores(JsonlStore, SqliteStore);

impl Stores {
    pub(crate) fn new(home: &str) -> Result<Self, ToleError> {
        let home = absolute("home", home)?;
        Ok(Self(JsonlStore::new(home), SqliteStore::new(home.join("tole.db"))))
    }

    pub(crate) fn all(&self) -> [&dyn Store; 2] {
        [&self.0, &self.1]
    }

    fn get(&self, kind: StoreKind) -> &dyn Store {
        match kind {
            StoreKind::Jsonl => &self.0,
            StoreKind::Sqlite => &self.1,
        }
    }
}

/// An app has no meaningful current folder.
fn absolute<'a>(what: &str, path: &'a str) -> Result<&'a Path, ToleError> {
    let path = Some(Path::new(path)).filter(|path| path.is_absolute());
    path.ok_or_else(|| ToleError::invalid(format!("`{what}` must be an absolute path")))
}

pub(crate) fn open(config: Config, mailbox: &Arc<Mailbox>) -> Result<Session, ToleError> {
    let stores = Stores::new(&config.home)?;
    let (builder, for_new) = (describe(&config, mailbox)?, stores.get(config.store));
    let Some(wanted) = config.session else { return Ok(builder.create(for_new)?) };
    let mut session = match find_session_unless_new(&stores.all(), &wanted) {
        // An id that is not there is a mistake, not a new name.
        Err(Error::Storage(StorageError::NotFound(_))) if wanted.parse::<SessionId>().is_err() => {
            builder.name(wanted).create(for_new)?
        }
        found => found.and_then(|(store, id)| builder.open(store, id))?,
    };
    // On a phone, an app's folders move with each update.
    if let Some(workspace) = config.workspace.filter(|to| Path::new(to) != session.workspace()) {
        session.write(Notice::WorkspaceChanged { workspace }, Durability::Flushed)?;
    }
    Ok(session)
}

fn describe(config: &Config, mailbox: &Arc<Mailbox>) -> Result<SessionBuilder, ToleError> {
    let provider = OpenAi::builder(&config.base_url, &config.model);
    let provider = config.api_key.iter().fold(provider, |provider, key| provider.api_key(key));
    let provider = provider.build().map_err(ToleError::invalid)?;
    let builder = provider.secrets().iter().fold(Session::builder(), SessionBuilder::secret);
    let rules = |texts: &[String]| {
        texts
            .iter()
            .map(|text| text.parse::<Rule>().map_err(ToleError::invalid))
            .collect::<Result<_, _>>()
    };
    let mut policy = Policy::new();
    (policy.allow, policy.deny) = (rules(&config.allow)?, rules(&config.deny)?);

    let (posts, cancel) = (mailbox.clone(), Cancel::new());
    let mut builder = builder
        .provider(provider)
        .system(&config.system)
        .approver(Host(mailbox.clone()))
        .cancel_handle(cancel.clone())
        .on_event(move |event| {
            if posts.was_cancelled() {
                cancel.cancel();
            }
            convert::event(event).into_iter().for_each(|event| posts.post(event));
        });
    if config.workspace.is_some() || !config.builtin_tools.is_empty() {
        let workspace = absolute("workspace", config.workspace.as_deref().unwrap_or_default())?;
        let all =
            Toolbox::new(Boundary::new().protect(&config.home)).policy(policy.clone()).tools();
        for name in &config.builtin_tools {
            let tool = all.iter().find(|tool| tool.spec().name == *name).cloned();
            let unknown = || ToleError::invalid(format!("there is no built-in tool `{name}`"));
            builder = builder.tool(tool.ok_or_else(unknown)?);
        }
        builder = builder.workspace(workspace);
    }
    for HostTool { name, description, parameters, risk } in &config.tools {
        let parameters = serde_json::from_str(parameters).map(Value::Object).map_err(|error| {
            ToleError::invalid(format!("the parameters of `{name}` are not a JSON object: {error}"))
        })?;
        let spec = ToolSpec::new(name, description, parameters);
        builder = builder.tool(Hosted { spec, risk: (*risk).into(), mailbox: mailbox.clone() });
    }
    Ok(builder.policy(policy))
}

struct Host(Arc<Mailbox>);

impl Approver for Host {
    fn ask(&mut self, question: &Question, cancel: &Cancel) -> Answer {
        if self.0.was_cancelled() {
            cancel.cancel();
        }
        match self.0.request(question.call.to_string(), question.into(), cancel) {
            Some(Response::Answer(answer)) => answer,
            _ => Answer::Unattended,
        }
    }
}

struct Hosted {
    spec: ToolSpec,
    risk: tole_core::Risk,
    mailbox: Arc<Mailbox>,
}

impl Tool for Hosted {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let plan = Plan::new(self.risk, arguments.to_string(), "the app gives its calls this tier");
        Ok(plan.preview(Preview::Text(format!("{arguments:#}"))))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let (call, arguments) = (permit.call().to_string(), permit.arguments().to_string());
        let event = Event::RunTool { call: call.clone(), tool: self.spec.name.clone(), arguments };
        Ok(match self.mailbox.request(call, event, context.cancel()) {
            Some(Response::Output(output)) => output,
            _ => Output::unknown("Interrupted, outcome unknown: the app was running the call."),
        })
    }
}
