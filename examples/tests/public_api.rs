//! The names that the user docs show. If this stops compiling, so does some program that follows
//! them: add to it freely, and change nothing in it.
#![allow(clippy::unwrap_used, clippy::type_complexity)]

use std::{io::Cursor, ops::ControlFlow, path::PathBuf, sync::Arc, time::Duration};

use serde_json::{Map, Value, json};
use tole_core::*;

/// Each function must have the type before it.
macro_rules! pin {
    ($($type:ty = $item:expr;)*) => { $(const _: $type = $item;)* };
}

const fn sent<T: Send>() {}
const fn shared<T: Send + Sync>() {}
const fn error<T: std::error::Error + Send + Sync + 'static>() {}

mod assistant {
    use tole::{
        Assistant, Chat, Command, Conversation, Error, Flows, HostTool, Input, Pick, Response,
        Sessions, Settings, TurnSummary, Update,
        sessions::{Hit, Partial, SessionsBuilder},
        settings::{Layer, SettingsError},
    };
    use tole_flow::{Flow, Report, Runner};

    use super::*;

    pin! {
        fn() -> Result<Settings, SettingsError> = Settings::of_user;
        fn(PathBuf, Layer) -> Result<Settings, SettingsError> = Settings::new;
        fn(String, String) -> Layer = Layer::for_model;
        fn(&str) -> Result<Layer, SettingsError> = Layer::from_toml;

        fn(Settings) -> Result<Assistant, Error> = Assistant::new;
        fn(Settings, Sessions) -> Assistant = Assistant::with_sessions;
        fn(Assistant, Stamp) -> Assistant = Assistant::tool;
        fn(Assistant, Model) -> Assistant = Assistant::provider;
        fn(Assistant, Person) -> Assistant = Assistant::approver;
        fn(Assistant, fn(&str) -> Option<bool>) -> Assistant = Assistant::confirm;
        fn(Assistant, fn(&Event)) -> Assistant = Assistant::on_event;
        fn(Assistant, fn(&str)) -> Assistant = Assistant::on_note;
        fn(Assistant, PathBuf) -> Assistant = Assistant::workspace;
        fn(Assistant, Duration) -> Assistant = Assistant::timeout;
        fn(Assistant) -> Assistant = Assistant::park;
        fn(Assistant) -> Assistant = Assistant::bare;
        fn(&Assistant) -> &Sessions = Assistant::sessions;
        fn(&Assistant) -> Flows<'_> = Assistant::flows;

        fn(&Assistant, Pick) -> Result<Chat, Error> = Chat::open;
        fn(&mut Chat, Input) -> Result<Turn, Error> = Chat::send;
        fn(&mut Chat) -> Result<Option<Turn>, Error> = Chat::resume;
        fn(&mut Chat) -> TurnSummary = Chat::summary;
        fn(&mut Chat) -> Steering = Chat::steering;
        fn(&Chat) -> Cancel = Chat::cancel_handle;
        fn(String) -> Input = Input::typed;
        fn(Input, PathBuf) -> Input = Input::file;
        fn(Input, Schema) -> Input = Input::schema;
        fn(&str) -> Option<Command> = Command::parse;
        fn(&Command, &mut Chat) -> Result<Response, Error> = Command::run;

        fn(&Assistant, Pick, Vec<HostTool>) -> Result<Conversation, Error> = Conversation::open;
        fn(&Conversation, Input) -> Result<(), Error> = Conversation::send;
        fn(&Conversation, Input) -> Result<(), Error> = Conversation::steer;
        fn(&Conversation, Duration) -> Option<Update> = Conversation::next;
        fn(&Conversation, &str, Answer) -> Result<(), Error> = Conversation::answer;
        fn(&Conversation) = Conversation::cancel;

        fn(PathBuf) -> SessionsBuilder = Sessions::builder;
        fn(SessionsBuilder, Arc<dyn Store>) -> SessionsBuilder = SessionsBuilder::with_store;
        fn(&Sessions) -> Partial<Vec<SessionInfo>> = Sessions::list;
        fn(&Sessions, &str, usize) -> Result<Partial<Vec<Hit>>, Error> = Sessions::search;
        fn(&Sessions, &str) -> Result<Vec<Map<String, Value>>, Error> = Sessions::query;

        fn(Flows<'static>, &std::path::Path) -> Result<Flow, tole_flow::Error> = Flows::load;
        fn(Flows<'static>, &Flow, Option<&str>) -> Result<(Runner, Session), Error> =
            Flows::open_or_draft;
        fn(&Runner, &mut Session, &Flow, Value) -> Result<Report, tole_flow::Error> = Runner::start;

        () = sent::<Chat>();
        () = shared::<(Assistant, Conversation, Sessions)>();
        () = error::<Error>();
    }
}

mod parts {
    use tole_audit::Index;
    use tole_provider_openai::{BuildError, OpenAi, OpenAiBuilder};
    use tole_store_jsonl::JsonlStore;
    use tole_store_postgres::PostgresStore;
    use tole_store_sqlite::SqliteStore;
    use tole_tools::*;

    use super::*;

    type Builder = SessionBuilder;

    pin! {
        fn() -> Builder = Session::builder;
        fn(Builder, Model) -> Builder = Builder::provider;
        fn(Builder, Stamp) -> Builder = Builder::tool;
        fn(Builder, Vec<Arc<dyn Tool>>) -> Builder = Builder::tools;
        fn(Builder, fn(&Question) -> Answer) -> Builder = Builder::approver;
        fn(Builder, Policy) -> Builder = Builder::policy;
        fn(Builder, fn(&Event)) -> Builder = Builder::on_event;
        fn(Builder, String) -> Builder = Builder::secret;
        fn(Builder, &dyn Store) -> Result<Session, Error> = Builder::create;
        fn(Builder, &dyn Store, &str) -> Result<Session, Error> = Builder::open_or_create;
        fn(&mut Session, Prompt) -> Result<Turn, Error> = Session::send;
        fn(&mut Session) -> Result<Option<Turn>, Error> = Session::resume;
        fn(&Session) -> Cancel = Session::cancel_handle;
        fn(&Cancel) = Cancel::cancel;
        fn(Policy) -> Policy = Policy::yes;
        fn(Policy, Rule) -> Policy = Policy::allow;
        fn(Policy, Rule) -> Policy = Policy::deny;
        fn(&Entry) -> Result<payload::Payload, StorageError> = Entry::read;
        fn(&dyn Store, SessionId, Option<Digest>) -> Result<Verification, StorageError> = verify;
        fn(Vec<Reply>) -> ScriptedProvider = ScriptedProvider::new;

        fn(PathBuf) -> JsonlStore = JsonlStore::new;
        fn(PathBuf) -> SqliteStore = SqliteStore::new;
        fn(&str) -> Option<PostgresStore> = |url| PostgresStore::new(url).ok();
        fn(String, String) -> OpenAiBuilder = OpenAi::builder;
        fn(OpenAiBuilder) -> OpenAiBuilder = OpenAiBuilder::proxy_from_env;
        fn(OpenAiBuilder) -> Result<OpenAi, BuildError> = OpenAiBuilder::build;
        fn(PathBuf, Vec<Arc<dyn Store>>) -> Index = Index::new;

        fn(Boundary) -> Toolbox = Toolbox::new;
        fn(Toolbox, PathBuf) -> Toolbox = Toolbox::data_dir;
        fn(&Toolbox) -> Vec<Arc<dyn Tool>> = Toolbox::tools;
        fn(McpServer, Boundary) -> McpClient = McpClient::new;
        fn(&McpClient, &Cancel) -> Result<Vec<McpTool>, McpError> = McpClient::tools;
        fn(&McpClient, &str, Map<String, Value>, Duration, &Cancel) -> Result<McpReply, McpError> =
            McpClient::call;
        fn(McpError) -> bool = |error| matches!(error, McpError::CutOff { .. });

        () = sent::<(Session, SessionBuilder)>();
        () = shared::<(Cancel, MemoryStore, OpenAi)>();
        () = error::<Error>();
    }

    // A store in another crate takes these apart and puts them together, so they cannot grow.
    pin! {
        fn(Entry) = |Entry { seq: _, id: _, parent: _, at: _, kind: _, payload: _, hash: _ }| {};
        fn(Commit) = |Commit { prev_seq: _, seq: _, entries: _, set: _, delete: _ }| {};
        fn(Head) = |Head { seq: _, hash: _, registers: _ }| {};
        fn(Removal) = |Removal { id: _, at: _, hash: _, moved_to: _ }| {};
        fn(Repair) = |Repair { bytes: _, saved_to: _ }| {};
        fn(Limit) = |Limit { count: _, bytes: _ }| {};
    }
}

mod ffi {
    use tole_ffi::api::*;

    type Done = Result<(), ToleError>;

    pin! {
        fn(Config) -> Result<Conversation, ToleError> = Conversation::open;
        fn(&Conversation, String) -> Done = Conversation::send;
        fn(&Conversation, String) -> Done = Conversation::steer;
        fn(&Conversation) -> Done = Conversation::resume;
        fn(&Conversation, String) -> Done = Conversation::command;
        fn(&Conversation, u32) -> Option<Event> = Conversation::next_event;
        fn(&Conversation, String, Answer, Option<String>) -> Done = Conversation::answer;
        fn(&Conversation, String, bool) -> Done = Conversation::confirm;
        fn(&Conversation, String, bool, String) -> Done = Conversation::tool_result;
        fn(&Conversation) = Conversation::cancel;
        fn(String) -> Result<Vec<SessionSummary>, ToleError> = list_sessions;
        fn(String, String, u64, u32) -> Result<Vec<LogEntry>, ToleError> = read_log;
        fn(String, String, u32) -> Result<Vec<SearchHit>, ToleError> = search;
        fn(String, String) -> Result<String, ToleError> = sql;
    }
}

/// Asks for a stamp, and then repeats the result.
struct Model;

impl Provider for Model {
    fn model(&self) -> &str {
        "mine"
    }

    fn complete(
        &self,
        request: &Request<'_>,
        on_delta: &mut dyn FnMut(Delta<'_>),
        _: &Cancel,
    ) -> Result<Reply, ProviderError> {
        match request.messages.last() {
            Some(Message::User { text, .. }) => Ok(Reply::call("stamp", json!({"on": text}))),
            Some(Message::Tool { call: _, text, .. }) => {
                on_delta(Delta::Text(text));
                Ok(Reply::text(text))
            }
            Some(Message::Assistant(_)) | None => Err(ProviderError::Rejected("no message".into())),
        }
    }

    fn context_window(&self, _: &Cancel) -> Option<u64> {
        None
    }
}

struct Stamp(ToolSpec);

impl Tool for Stamp {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let on = arguments["on"].as_str().ok_or_else(|| ToolError::new("on what?"))?;
        Ok(Plan::new(Risk::Write, on, "it stamps")
            .part(Part::text(on, Cover::Yes).because("it leaves a mark"))
            .preview(Preview::Text(on.into()))
            .suggest(Rule::exact("stamp", on))
            .memo(on.into())
            .save(on.into()))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        assert!(permit.seen_by_person() && !context.cancel().is_cancelled());
        let stamped = format!("stamped {}", permit.arguments()["on"]);
        Ok(Output::ok(stamped).details(json!({})).mark("last", permit.call().as_str()))
    }

    fn recover(&self, _: Option<&Value>, _: &ToolContext<'_>) -> Recovery {
        Recovery::Unknown
    }
}

struct Person;

impl Approver for Person {
    fn ask(&mut self, question: &Question, _: &Cancel) -> Answer {
        match question.risk {
            Risk::ReadOnly | Risk::Write => Answer::Always,
            Risk::Destructive => Answer::No { reason: None },
        }
    }
}

/// A store, and an open session of it, that pass everything on.
struct Relay<T>(T);

impl Store for Relay<MemoryStore> {
    fn kind(&self) -> &str {
        "relay"
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        Ok(Box::new(Relay(self.0.create(id)?)))
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        Ok(Box::new(Relay(self.0.open(id)?)))
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError> {
        self.0.read(id)
    }

    fn list(&self) -> Result<Vec<SessionInfo>, StorageError> {
        self.0.list()
    }

    fn named(&self, name: &str) -> Result<Option<SessionId>, StorageError> {
        self.0.named(name)
    }

    fn scan(
        &self,
        id: SessionId,
        visit: &mut dyn FnMut(Finding) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        self.0.scan(id, visit)
    }

    fn blob(&self, id: SessionId, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.0.blob(id, digest)
    }

    fn remove(&self, removal: &Removal) -> Result<(), StorageError> {
        self.0.remove(removal)
    }

    fn removals(&self) -> Result<Vec<Removal>, StorageError> {
        self.0.removals()
    }
}

impl Record for Relay<Box<dyn Storage>> {
    fn head(&self) -> &Head {
        self.0.head()
    }

    fn entries(&self, from: Seq, way: Direction, limit: Limit) -> Result<Vec<Entry>, StorageError> {
        self.0.entries(from, way, limit)
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.0.blob(digest)
    }
}

impl Storage for Relay<Box<dyn Storage>> {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<(), StorageError> {
        self.0.append(commit, durability)
    }

    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, StorageError> {
        self.0.put_blob(bytes)
    }

    fn compact(&mut self) -> Result<(), StorageError> {
        self.0.compact()
    }

    fn repairs(&self) -> &[Repair] {
        self.0.repairs()
    }
}

#[test]
fn a_host_of_its_own_parts_converses_and_its_record_travels_through_both_stores() {
    let mine = Relay(MemoryStore::new());
    let stamp = Stamp(ToolSpec::new("stamp", "Stamps", json!({"type": "object"})));
    let builder = Session::builder().provider(Model).tool(stamp).approver(Person);
    let mut session = builder.open_or_create(&mine, "letters").unwrap();
    let Turn { outcome, answer, usage, tool_calls, .. } = session.send("letter").unwrap();

    assert_eq!((outcome, &*answer, usage), (Outcome::Done, r#"stamped "letter""#, None));
    let CallReport { risk, decision, decided_by, status, .. } = tool_calls[0];
    assert_eq!(
        json!([risk, decision, decided_by, status]),
        json!(["write", "allowed", "user", "ok"])
    );
    assert_eq!(session.facts().rules, ["stamp:letter".parse().unwrap()]);

    let folder = tempfile::tempdir().unwrap();
    let jsonl = tole_store_jsonl::JsonlStore::new(folder.path());
    let sqlite = tole_store_sqlite::SqliteStore::new(folder.path().join("tole.db"));
    let mut file = Vec::new();
    tole_audit::export(&mine, session.id(), tole_audit::Format::Jsonl, &mut file).unwrap();
    let id = tole_import::Importer::new(&jsonl).run(Cursor::new(file)).unwrap().sessions[0].id;
    tole_audit::move_session(&jsonl, id, &sqlite).unwrap();

    let known = Some(session.record().head().hash);
    assert_eq!(verify(&sqlite, id, known).unwrap().fault, None);
}
