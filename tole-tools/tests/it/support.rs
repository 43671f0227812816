//! A session on a scratch workspace, and a small HTTP server.

use std::{
    collections::VecDeque,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;
use tempfile::TempDir;
use tole_core::{
    Answer, CallReport, Direction, Entries, Event, MemoryStore, Policy, Question, Reply,
    ScriptedProvider, Session, SessionBuilder, Tool,
};
use tole_tools::{Boundary, Skills, Toolbox};

/// A secret of every bench's session.
pub(crate) const KEY: &str = "sk-0123456789abcdefghij";

type Person = Box<dyn FnMut(&Question) -> Answer + Send>;

#[derive(Default)]
struct Shared {
    replies: VecDeque<Reply>,
    questions: Vec<Question>,
    person: Option<Person>,
    crash: bool,
}

/// The workspace is `work/` of a scratch folder, with tole's own folder `.tole/` inside it.
/// Write calls are allowed, and nobody can be asked.
pub(crate) struct Bench {
    pub(crate) root: PathBuf,
    pub(crate) store: MemoryStore,
    session: Option<Session>,
    tools: Vec<Arc<dyn Tool>>,
    policy: Policy,
    shared: Arc<Mutex<Shared>>,
    _folder: TempDir,
}

impl Bench {
    pub(crate) fn new() -> Self {
        Self::with(Policy::new().yes(), |toolbox, _| toolbox)
    }

    pub(crate) fn with(policy: Policy, more: impl FnOnce(Toolbox, PathBuf) -> Toolbox) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let home = root.join("work/.tole");
        fs::create_dir(root.join("work")).unwrap();
        let toolbox = Toolbox::new(Boundary::new().protect(&home))
            .data_dir(&home)
            .skills(Skills::new(&home))
            .policy(policy.clone())
            .search_path(&root);
        let tools = more(toolbox, root.clone()).tools();
        let store = MemoryStore::new();
        let shared = Arc::default();
        let mut bench = Self { root, store, session: None, tools, policy, shared, _folder: folder };
        bench.session = Some(bench.builder().create(&bench.store).unwrap());
        bench
    }

    pub(crate) fn builder(&self) -> SessionBuilder {
        let model = self.shared.clone();
        let person = self.shared.clone();
        let host = self.shared.clone();
        Session::builder()
            .provider(ScriptedProvider::from_fn(move |_| {
                Ok(model.lock().unwrap().replies.pop_front().unwrap_or(Reply::text("Done.")))
            }))
            .approver(move |question: &Question| {
                let mut shared = person.lock().unwrap();
                shared.questions.push(question.clone());
                shared.person.as_mut().map_or(Answer::Unattended, |answer| answer(question))
            })
            .on_event(move |event| {
                let starts = matches!(event, Event::ToolStarted { .. });
                if starts && std::mem::take(&mut host.lock().unwrap().crash) {
                    resume_unwind(Box::new("crash"));
                }
            })
            .tools(self.tools.clone())
            .secret(KEY)
            .policy(self.policy.clone())
            .workspace(self.path(""))
    }

    pub(crate) fn session(&mut self) -> &mut Session {
        self.session.as_mut().unwrap()
    }

    pub(crate) fn answer_with(&self, person: impl FnMut(&Question) -> Answer + Send + 'static) {
        self.shared.lock().unwrap().person = Some(Box::new(person));
    }

    pub(crate) fn say_yes(self) -> Self {
        self.answer_with(|_| Answer::Yes);
        self
    }

    pub(crate) fn questions(&self) -> Vec<Question> {
        self.shared.lock().unwrap().questions.clone()
    }

    /// One turn, in which the model makes these calls.
    pub(crate) fn turn(&mut self, calls: &[(&str, Value)]) -> Vec<CallReport> {
        let replies = calls.iter().map(|(tool, arguments)| Reply::call(*tool, arguments.clone()));
        self.shared.lock().unwrap().replies = replies.collect();
        self.session().send("Go").unwrap().tool_calls
    }

    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> CallReport {
        self.turn(&[(tool, arguments)]).remove(0)
    }

    /// Dies once the call's start is in the record, and opens the session again.
    pub(crate) fn crash_in(&mut self, tool: &str, arguments: Value) {
        self.shared.lock().unwrap().crash = true;
        assert!(catch_unwind(AssertUnwindSafe(|| self.call(tool, arguments))).is_err());
        self.reopen();
    }

    pub(crate) fn reopen(&mut self) {
        let id = self.session.take().unwrap().id();
        self.session = Some(self.builder().open(&self.store, id).unwrap());
    }

    /// The payloads of all entries.
    pub(crate) fn log(&mut self) -> String {
        let entries = Entries::new(self.session().record(), 0, Direction::Forward);
        entries.map(|entry| entry.unwrap().payload.as_str().to_owned()).collect()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join("work").join(name)
    }

    pub(crate) fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is missing from: {text:.2000}");
}

pub(crate) fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) requests: Arc<Mutex<Vec<String>>>,
}

/// Answers each request on loopback with the bytes that `answer` makes of its head and body.
pub(crate) fn serve(answer: impl Fn(&str, Value) -> Vec<u8> + Send + Sync + 'static) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::<Mutex<Vec<String>>>::default();
    let answer = Arc::new(answer);
    let seen = requests.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let seen = seen.clone();
            let answer = answer.clone();
            thread::spawn(move || {
                let mut reader = BufReader::new(&stream);
                let mut head = String::new();
                while reader.read_line(&mut head).unwrap_or(0) > 2 {}
                let length = head.lines().find_map(|line| {
                    line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()
                });
                let mut body = String::new();
                reader.take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
                seen.lock().unwrap().push(format!("{head}{body}"));
                let _ = stream.write_all(&answer(&head, body.parse().unwrap_or_default()));
            });
        }
    });
    Server { url, requests }
}

pub(crate) fn response(status: u16, header: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{header}\r\n\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}
