//! The public API of the libraries, as release 1.0 promises it. If this stops compiling, so does
//! some host: add to it freely, and change nothing in it.
#![allow(clippy::unwrap_used, clippy::type_complexity)]

use std::{
    collections::BTreeMap,
    io::{self, Cursor, Write},
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde_json::{Map, Value, json};
use tole_core::{payload::Notice, *};

/// Every name that a crate exports.
#[allow(unused_imports)]
mod names {
    mod core {
        use tole_core::{
            Answer, Approver, AskFrom, Branch, Call, CallId, CallReport, CallStatus, Cancel,
            CancelGuard, Clock, Commit, Cover, DecidedBy, Decision, Delta, Digest, Direction,
            Durability, Entries, Entry, EntryId, Error, Event, Facts, Fault, Finding, FnTool, Head,
            Image, InvalidId, InvalidRule, InvalidTransition, Json, Limit, Limits, MemoryStore,
            Message, Nobody, Outcome, Output, Part, Payload, Permit, Plan, Policy, Preview, Prompt,
            Provider, ProviderError, Question, Record, Recovery, Removal, Repair, Reply, Request,
            Risk, Rule, Scribe, ScriptedProvider, Seq, Session, SessionBuilder, SessionId,
            SessionInfo, Status, Storage, StorageError, Store, SystemClock, Tool, ToolContext,
            ToolError, ToolSpec, Turn, Usage, Verdict, Verification,
            conformance::run,
            find_session,
            text::{clip, headline},
            timestamp, verify,
        };
    }
    mod payload {
        use tole_core::payload::{
            Approval, Attachment, Call, CallStatus, Context, DecidedBy, Decision, HostCall, Job,
            JobStatus, Notice, Origin, Outcome, Payload, Reply, Summary, ToolResult, ToolStarted,
            TurnEnd, Usage, User,
        };
    }
    mod stores_and_provider {
        use tole_provider_openai::{BuildError, OpenAi, OpenAiBuilder};
        use tole_store_jsonl::{JsonlStore, STORAGE_VERSION as _};
        use tole_store_sqlite::{STORAGE_VERSION as _, SqliteStore};
    }
    mod tools {
        use tole_tools::{
            Boundary, Instructions, McpClient, McpError, McpReply, McpServer, McpTool,
            SandboxStatus, Skill, SkillError, Skills, Toolbox, Undo, UndoAction, UndoError,
            UndoFile, Undone, sandbox_status,
        };
    }
    mod shell {
        use tole_shell::{
            Boundary, Confinement, Exit, Finished, Gh, Git, Located, Program, RunCommand, Running,
            SandboxStatus, is_secret, sandbox_status,
        };
    }
    mod audit {
        use tole_audit::{
            Block, Error, Format, Hit, Index, IndexEvent, Listing, Price, Query, Row, Salvaged,
            SearchHistory, Sql, Step, Timeline, Tone, UsageBy, UsageRow, csv_line, export, fork,
            list, move_session, relatives, remove, salvage,
        };
    }
    mod import {
        use tole_import::{Error, Format, Imported, Importer, Progress, Report};
    }
}

/// Each function must have the type before it.
macro_rules! pin {
    ($($type:ty = $item:expr;)*) => { $(const _: $type = $item;)* };
}

mod core_signatures {
    use super::*;

    type Builder = SessionBuilder;
    type Made = Result<Session, Error>;

    pin! {
        fn() -> Builder = Session::builder;
        fn(Builder, Model) -> Builder = Builder::provider;
        fn(Builder, Stamp) -> Builder = Builder::tool;
        fn(Builder, Vec<Arc<dyn Tool>>) -> Builder = Builder::tools;
        fn(Builder, Nobody) -> Builder = Builder::approver;
        fn(Builder, fn(&Question) -> Answer) -> Builder = Builder::approver;
        fn(Builder, Policy) -> Builder = Builder::policy;
        fn(Builder, Limits) -> Builder = Builder::limits;
        fn(Builder, String) -> Builder = Builder::system;
        fn(Builder, fn(&Path) -> String) -> Builder = Builder::system_with;
        fn(Builder, fn(&Event)) -> Builder = Builder::on_event;
        fn(Builder, Cancel) -> Builder = Builder::cancel_handle;
        fn(Builder, SystemClock) -> Builder = Builder::clock;
        fn(Builder, String) -> Builder = Builder::secret;
        fn(Builder, String) -> Builder = Builder::name;
        fn(Builder, PathBuf) -> Builder = Builder::workspace;
        fn(Builder, &dyn Store) -> Made = Builder::create;
        fn(Builder, &dyn Store) -> Made = Builder::draft;
        fn(Builder, &dyn Store, SessionId) -> Made = Builder::open;
        fn(Builder, &dyn Store, &str) -> Made = Builder::open_or_create;

        fn(&mut Session, Prompt) -> Result<Turn, Error> = Session::send;
        fn(&mut Session) -> Result<Option<Turn>, Error> = Session::resume;
        fn(&mut Session) -> Result<Turn, Error> = Session::retry;
        fn(&mut Session, &str, Value, &str) -> Result<CallReport, Error> = Session::call;
        fn(&mut Session) -> Result<bool, Error> = Session::summarize;
        fn(&mut Session) -> Result<(), Error> = Session::settle;
        fn(&mut Session) -> Result<(), Error> = Session::compact;
        fn(&mut Session, Notice, Durability) -> Result<(), Error> = Session::write;
        fn(&mut Session, &str) -> Result<(), Error> = Session::rename;
        fn(&mut Session, &[u8]) -> Result<Digest, Error> = Session::put_blob;
        fn(&mut Session, Stamp) = Session::add_tool;
        fn(&Session) -> SessionId = Session::id;
        fn(&Session) -> &Facts = Session::facts;
        fn(&Session) -> &Path = Session::workspace;
        fn(&Session) -> Status = Session::status;
        fn(&Session) -> &dyn Record = Session::record;
        fn(&Session) -> Option<&str> = Session::model;
        fn(&Session) -> &Policy = Session::policy;
        fn(&Session) -> Cancel = Session::cancel_handle;
        fn(&Session) -> &Turn = Session::last_turn;

        fn(String) -> Prompt = Prompt::new;
        fn(Prompt, String) -> Prompt = Prompt::preface;
        fn(Prompt, String, String) -> Prompt = Prompt::attach_text;
        fn(Prompt, String, &str, Vec<u8>) -> Prompt = Prompt::attach_image;
        fn(String, Vec<Image>) -> Message = Message::with_images;
        fn(&Cancel) = Cancel::cancel;
        fn(&Cancel, Duration) -> bool = Cancel::wait;
        fn(&Cancel, fn()) -> CancelGuard = Cancel::on_cancel;

        fn(Policy, AskFrom) -> Policy = Policy::ask_from;
        fn(Policy) -> Policy = Policy::yes;
        fn(Policy, Rule) -> Policy = Policy::allow;
        fn(Policy, Rule) -> Policy = Policy::deny;
        fn(&Policy, &str, &Plan, &[Rule]) -> Verdict = Policy::judge;
        fn(&str) -> Result<Rule, InvalidRule> = str::parse;

        fn(&Entry) -> Result<Payload, StorageError> = Entry::read;
        fn(&Entry, &Digest) -> Digest = Entry::hash_after;
        fn(&Head, &Commit) -> Result<(), StorageError> = Head::admit;
        fn(&mut Head, &Commit) = Head::apply;
        fn(&Head) -> Option<String> = Head::name;
        fn(Limit, Vec<Entry>) -> Vec<Entry> = Limit::page;
        fn(SessionId, &str, &Head) -> SessionInfo = SessionInfo::new;
        fn(SessionId, &str, &StorageError) -> SessionInfo = SessionInfo::damaged;
        fn(&dyn Store, SessionId) -> Result<Scribe, Error> = Scribe::new;
        fn(&mut Scribe, Entry) -> Result<Payload, Error> = Scribe::copy;
        fn(&mut Scribe, SystemTime, Reply) -> Result<(Seq, EntryId), Error> = Scribe::write;
        fn(Scribe) -> Result<Head, Error> = Scribe::finish;
        fn(&dyn Store, SessionId, Option<Digest>) -> Result<Verification, StorageError> = verify;
        for<'a> fn(&[&'a dyn Store], &str) -> Result<(&'a dyn Store, SessionId), Error> =
            find_session;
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

    const fn sent<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    const fn data<T: Clone + Send + serde::Serialize + serde::de::DeserializeOwned>() {}
    const fn error<T: std::error::Error + Send + Sync + 'static>() {}

    pin! {
        () = sent::<(Session, SessionBuilder)>();
        () = shared::<(Cancel, MemoryStore, tole_provider_openai::OpenAi)>();
        () = data::<(Event, Turn, CallReport, Question, Answer, Policy, Limits, Message)>();
        () = data::<(Entry, Commit, Head, Facts, SessionInfo, Verification, Notice)>();
        () = error::<Error>();
        () = error::<tole_audit::Error>();
        () = error::<tole_import::Error>();
    }
}

mod other_signatures {
    use tole_audit::{Error as AuditError, Format, Hit, Index, Price, Sql, UsageBy, UsageRow};
    use tole_provider_openai::{BuildError, OpenAi, OpenAiBuilder as Settings};
    use tole_shell::{Finished, Gh, Git, Located, Program, RunCommand};
    use tole_store_jsonl::JsonlStore;
    use tole_store_sqlite::SqliteStore;
    use tole_tools::*;

    use super::*;

    pin! {
        fn(PathBuf) -> JsonlStore = JsonlStore::new;
        fn(&JsonlStore, SessionId) -> PathBuf = JsonlStore::path;
        fn(PathBuf) -> SqliteStore = SqliteStore::new;
        fn(&SqliteStore) -> &Path = SqliteStore::path;

        fn(String, String) -> Settings = OpenAi::builder;
        fn(Settings, String) -> Settings = Settings::api_key;
        fn(Settings, String) -> Settings = Settings::auth_header;
        fn(Settings, String, String) -> Settings = Settings::header;
        fn(Settings, PathBuf) -> Settings = Settings::ca_file;
        fn(Settings, f64) -> Settings = Settings::temperature;
        fn(Settings, u64) -> Settings = Settings::max_tokens;
        fn(Settings, Duration) -> Settings = Settings::idle_timeout;
        fn(Settings, u32) -> Settings = Settings::retries;
        fn(Settings) -> Settings = Settings::proxy_from_env;
        fn(Settings) -> Result<OpenAi, BuildError> = Settings::build;
        fn(&OpenAi) -> Result<Vec<String>, ProviderError> = OpenAi::models;
        fn(&OpenAi) -> &[String] = OpenAi::secrets;

        fn(Boundary) -> Toolbox = Toolbox::new;
        fn(Toolbox, PathBuf) -> Toolbox = Toolbox::data_dir;
        fn(Toolbox, Skills) -> Toolbox = Toolbox::skills;
        fn(Toolbox, Policy) -> Toolbox = Toolbox::policy;
        fn(Toolbox, String, McpServer) -> Toolbox = Toolbox::mcp;
        fn(Toolbox, Vec<String>) -> Toolbox = Toolbox::only;
        fn(&Toolbox) -> Vec<Arc<dyn Tool>> = Toolbox::tools;
        fn(PathBuf, PathBuf) -> Instructions = Instructions::new;
        fn(&Instructions, &Path) -> String = Instructions::system_prompt;
        fn(&Skills, &Path) -> Vec<Skill> = Skills::list;
        fn(&Skills, &str, &Path) -> Result<Skill, SkillError> = Skills::load;
        fn(&dyn Record) -> Result<Option<Undo>, UndoError> = Undo::plan;
        fn(Undo, &mut Session) -> Result<Undone, UndoError> = Undo::apply;
        fn(String, Vec<String>) -> McpServer = McpServer::stdio;
        fn(String) -> McpServer = McpServer::http;
        fn(McpServer, Boundary) -> McpClient = McpClient::new;
        fn(&McpClient, &Cancel) -> Result<Vec<McpTool>, McpError> = McpClient::tools;
        fn(&McpClient, &str, Map<String, Value>, Duration, &Cancel) -> Result<McpReply, McpError> =
            McpClient::call;

        fn(Boundary, PathBuf) -> Boundary = Boundary::protect;
        fn(Boundary, PathBuf) -> Boundary = Boundary::writable;
        fn(Boundary, String) -> Boundary = Boundary::hide_env;
        fn(&Boundary, &Path, &str) -> Located = Boundary::locate;
        fn(Boundary) -> RunCommand = RunCommand::new;
        fn(Boundary) -> Git = Git::new;
        fn(Boundary) -> Gh = Gh::new;
        fn(&RunCommand, &Path, &str) -> Result<Plan, ToolError> = RunCommand::judge;
        fn(&Program, &Boundary, &Path, &Cancel) -> io::Result<Finished> = Program::run;

        fn(&dyn Store, SessionId, Format, &mut dyn Write) -> Result<(), AuditError> =
            tole_audit::export;
        fn(&dyn Store, SessionId, Option<Seq>, Option<&str>, &dyn Store)
            -> Result<SessionId, AuditError> = tole_audit::fork;
        fn(&dyn Store, SessionId, &dyn Store) -> Result<Head, AuditError> =
            tole_audit::move_session;
        fn(&dyn Store, SessionId, Option<&str>, &dyn Store)
            -> Result<tole_audit::Salvaged, AuditError> = tole_audit::salvage;
        fn(&[&dyn Store], SessionId, Option<Digest>) -> Result<Vec<Removal>, AuditError> =
            tole_audit::remove;
        fn(&[&dyn Store]) -> tole_audit::Listing = tole_audit::list;
        fn(PathBuf, Vec<Arc<dyn Store>>) -> Index = Index::new;
        fn(&Index) -> Result<Sql, AuditError> = Index::sql;
        fn(&Index, &str, usize) -> Result<tole_audit::Partial<Vec<Hit>>, AuditError> = Index::search;
        fn(&Sql, UsageBy, &BTreeMap<String, Price>) -> Result<tole_audit::Partial<Vec<UsageRow>>, AuditError> =
            Sql::usage;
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

struct Counter(u128);

impl Clock for Counter {
    fn now(&mut self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }

    fn uuid(&mut self) -> u128 {
        self.0 += 1;
        self.0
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
    let builder = Session::builder().provider(Model).tool(stamp).approver(Person).clock(Counter(0));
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
