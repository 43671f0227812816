//! Real stores in a temporary home, and one session that has a little of everything.

use std::{ops::ControlFlow, sync::Arc};

use serde_json::{Value, json};
use tempfile::TempDir;
use tole_core::*;
use tole_store_jsonl::JsonlStore;
use tole_store_sqlite::SqliteStore;

pub(crate) struct Home {
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code, reason = "it is held until the end"))]
    pub(crate) folder: TempDir,
    pub(crate) jsonl: JsonlStore,
    pub(crate) sqlite: SqliteStore,
}

impl Home {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let jsonl = JsonlStore::new(folder.path());
        Self { jsonl, sqlite: SqliteStore::new(folder.path().join("tole.db")), folder }
    }

    pub(crate) fn both(&self) -> [&dyn Store; 2] {
        [&self.jsonl, &self.sqlite]
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn shared(&self) -> Vec<Arc<dyn Store>> {
        vec![Arc::new(self.jsonl.clone()), Arc::new(self.sqlite.clone())]
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn index(&self) -> tole_audit::Index {
        tole_audit::Index::new(self.folder.path(), self.shared()).database(self.sqlite.path())
    }

    /// Changes the bytes of a JSONL log.
    pub(crate) fn edit_log(&self, id: SessionId, from: &str, to: &str) {
        let log = std::fs::read_to_string(self.jsonl.path(id)).unwrap();
        assert!(log.contains(from));
        std::fs::write(self.jsonl.path(id), log.replacen(from, to, 1)).unwrap();
    }
}

struct Fake(ToolSpec, Risk, Output);

impl Tool for Fake {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn plan(&self, _: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let plan = Plan::new(self.1, "title", "its tier");
        Ok(if self.1 == Risk::Write { plan.save(b"before".to_vec()) } else { plan })
    }

    fn run(&self, _: &Permit<'_>, _: &ToolContext<'_>) -> Result<Output, ToolError> {
        Ok(self.2.clone())
    }
}

pub(crate) const DIFF: &str = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+<new>\n";

/// A person who refuses `run_command` for `rm`, and allows all else.
pub(crate) fn builder(replies: impl IntoIterator<Item = Reply>) -> SessionBuilder {
    let tools = [
        ("read_file", Risk::ReadOnly, Output::ok("the walrus")),
        ("write_file", Risk::Write, Output::ok("written").details(json!({"diff": DIFF}))),
        ("delete_file", Risk::Destructive, Output::ok("deleted")),
        ("run_command", Risk::Destructive, Output::unknown("cut off")),
    ];
    let tools = tools.map(|(name, risk, output)| {
        Arc::new(Fake(ToolSpec::new(name, "", json!({})), risk, output)) as Arc<dyn Tool>
    });
    let person = |question: &Question| match question.arguments.contains("rm ") {
        true => Answer::No { reason: Some("not that".into()) },
        false => Answer::Yes,
    };
    let metered = |mut reply: Reply| {
        let mut usage = Usage::new(100, 10);
        usage.cached_tokens = 40;
        reply.usage.get_or_insert(usage);
        reply
    };
    Session::builder()
        .provider(ScriptedProvider::new(replies.into_iter().map(metered).collect::<Vec<_>>()))
        .tools(tools)
        .approver(person)
        .system("Be brief.")
        .workspace("/work")
}

/// Three turns and a retry: seven replies and five calls, one denied and one of unknown outcome.
pub(crate) fn sample(store: &dyn Store, name: &str) -> SessionId {
    let path = json!({"path": "a.txt"});
    let replies = [
        Reply::call("read_file", path.clone()).and_call("write_file", path.clone()),
        Reply::text("first answer"),
        Reply::call("delete_file", path).and_call("run_command", json!({"command": "rm -r ."})),
        Reply::call("run_command", json!({"command": "make"})),
        Reply::text("second answer"),
        Reply::text("discarded answer"),
        Reply::text("third answer"),
    ];
    let mut session = builder(replies).name(name).create(store).unwrap();
    session.send(Prompt::new("first question").attach_text("notes.txt", "attached")).unwrap();
    session.send("second question").unwrap();
    session.send("third question").unwrap();
    session.retry().unwrap();
    session.id()
}

pub(crate) fn start(store: &dyn Store, message: &str, answer: &str) -> SessionId {
    let mut session = builder([Reply::text(answer)]).create(store).unwrap();
    session.send(message).unwrap();
    session.id()
}

pub(crate) fn say(store: &dyn Store, id: SessionId, message: &str) {
    builder([Reply::text("noted")]).open(store, id).unwrap().send(message).unwrap();
}

pub(crate) fn entries(store: &dyn Store, id: SessionId) -> Vec<Entry> {
    let record = store.read(id).unwrap();
    Entries::new(&*record, 0, Direction::Forward).map(Result::unwrap).collect()
}

pub(crate) fn info(store: &dyn Store, id: SessionId) -> SessionInfo {
    store.list().unwrap().into_iter().find(|info| info.id == id).unwrap()
}

pub(crate) fn assert_sound(store: &dyn Store, id: SessionId) {
    assert_eq!(verify(store, id, None).unwrap().fault, None);
}

/// A store whose scan passes through a filter, and which can remove nothing.
pub(crate) struct Faulty<'a, F>(pub(crate) &'a dyn Store, pub(crate) F);

impl<F: Fn(Entry) -> Option<Finding> + Send + Sync> Store for Faulty<'_, F> {
    fn kind(&self) -> &str {
        self.0.kind()
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        self.0.create(id)
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        self.0.open(id)
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError> {
        self.0.read(id)
    }

    fn list(&self) -> Result<Vec<SessionInfo>, StorageError> {
        self.0.list()
    }

    fn scan(
        &self,
        id: SessionId,
        visit: &mut dyn FnMut(Finding) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        let _ = entries(self.0, id).into_iter().filter_map(&self.1).try_for_each(visit);
        Ok(())
    }

    fn remove(&self, _: &Removal) -> Result<(), StorageError> {
        Err(StorageError::Stopped)
    }

    fn removals(&self) -> Result<Vec<Removal>, StorageError> {
        self.0.removals()
    }
}
