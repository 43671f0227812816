use std::{
    collections::BTreeMap,
    fs,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use tole_core::{
    Direction, Entries, Error, Finding, Payload, Prompt, Removal, Reply, ScriptedProvider, Session,
    SessionBuilder, SessionId, Store,
};
use tole_store_jsonl::JsonlStore;

/// A store with one session, named `chat`.
pub(crate) struct Chat {
    pub(crate) home: TempDir,
    pub(crate) store: JsonlStore,
    pub(crate) id: SessionId,
}

pub(crate) fn assistant() -> SessionBuilder {
    Session::builder().provider(ScriptedProvider::new(vec![Reply::text("Yes."); 4]))
}

impl Chat {
    pub(crate) fn of(messages: &[&str]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let store = JsonlStore::new(home.path());
        let id = assistant().name("chat").create(&store).unwrap().id();
        let chat = Self { home, store, id };
        messages.iter().for_each(|message| chat.say(*message).unwrap());
        chat
    }

    pub(crate) fn say(&self, message: impl Into<Prompt>) -> Result<(), Error> {
        assistant().open(&self.store, self.id)?.send(message).map(drop)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.store.path(self.id)
    }

    pub(crate) fn text(&self) -> String {
        fs::read_to_string(self.path()).unwrap()
    }

    pub(crate) fn edit(&self, change: impl FnOnce(String) -> String) {
        fs::write(self.path(), change(self.text())).unwrap();
    }

    /// The number of the last line that holds `text`.
    pub(crate) fn line_of(&self, text: &str) -> usize {
        let log = self.text();
        log[..log.rfind(text).unwrap()].matches('\n').count() + 1
    }

    pub(crate) fn place(&self, line: usize) -> String {
        format!("{}, line {line}", self.path().display())
    }

    pub(crate) fn payloads(&self) -> Vec<Payload> {
        let record = self.store.read(self.id).unwrap();
        Entries::new(&*record, 0, Direction::Forward).map(|e| e.unwrap().read().unwrap()).collect()
    }

    pub(crate) fn messages(&self) -> Vec<String> {
        self.payloads().into_iter().filter_map(message).collect()
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut keep = |finding| {
            findings.push(finding);
            ControlFlow::Continue(())
        };
        self.store.scan(self.id, &mut keep).unwrap();
        findings
    }

    pub(crate) fn removal(&self) -> Removal {
        Removal { id: self.id, at: "now".into(), hash: None, moved_to: None }
    }

    pub(crate) fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = paths(self.home.path()).into_iter().filter(|path| path.is_file());
        files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }
}

pub(crate) fn message(payload: Payload) -> Option<String> {
    match payload {
        Payload::User(user) => Some(user.text),
        _ => None,
    }
}

/// Every file and folder under `folder`.
pub(crate) fn paths(folder: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    children.flat_map(|path| paths(&path).into_iter().chain([path])).collect()
}
