//! What the client is shown of one session.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tole::{Cancel, Event, Replayed};
use tole_core::CallId;

use super::{updates, wire::Wire};
use crate::output;

/// Each update replaces a call's output, so it carries only the end.
const LIVE_BYTES_MAX: usize = 16 << 10;
/// After this many updates of one call, they are spaced out.
const EAGER_UPDATES: u32 = 50;
const UPDATE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct View {
    pub(super) wire: Wire,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Empty until the session is open.
    session: String,
    workspace: PathBuf,
    /// That of the request in progress.
    cancel: Cancel,
    /// The call that the client was last told of.
    call: Option<CallId>,
    output: String,
    updates: u32,
    updated: Option<Instant>,
    /// The session is opened for each request, which would repeat them.
    warnings: HashSet<String>,
    /// Where the remarks of a slash command are gathered.
    notes: Option<Vec<String>>,
}

impl View {
    pub(super) fn new(wire: Wire) -> Self {
        Self { wire, state: Arc::default() }
    }

    pub(super) fn begin(&self, session: String, workspace: &Path) {
        self.state.lock().session = session;
        self.set_workspace(workspace);
    }

    pub(super) fn session(&self) -> String {
        self.state.lock().session.clone()
    }

    pub(super) fn workspace(&self) -> PathBuf {
        self.state.lock().workspace.clone()
    }

    pub(super) fn set_workspace(&self, workspace: &Path) {
        self.state.lock().workspace = workspace.to_owned();
    }

    pub(super) fn cancel(&self) -> Cancel {
        self.state.lock().cancel.clone()
    }

    pub(super) fn work_until(&self, cancel: Cancel) {
        self.state.lock().cancel = cancel;
    }

    pub(super) fn update(&self, kind: &str, mut fields: Value) {
        let session = self.session();
        if !session.is_empty() {
            fields["sessionUpdate"] = kind.into();
            self.wire.notify("session/update", json!({"sessionId": session, "update": fields}));
        }
    }

    fn chunk(&self, kind: &str, text: &str) {
        if !text.is_empty() {
            self.update(kind, json!({"content": {"type": "text", "text": text}}));
        }
    }

    /// A paragraph of tole's own, in Markdown.
    pub(super) fn say(&self, text: &str) {
        self.chunk("agent_message_chunk", &format!("\n\n{text}\n\n"));
    }

    /// Does `work`, and gives the remarks that it made. Others are no part of a reply.
    pub(super) fn noting<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<String>) {
        self.state.lock().notes = Some(Vec::new());
        let done = work();
        (done, self.state.lock().notes.take().unwrap_or_default())
    }

    pub(super) fn note(&self, text: &str) {
        self.state.lock().notes.iter_mut().for_each(|notes| notes.push(text.to_owned()));
    }

    /// Announces a call, or updates it if it is known.
    pub(super) fn call(&self, id: &CallId, fields: Value) {
        let mut state = self.state.lock();
        let is_known = state.call.replace(id.clone()).as_ref() == Some(id);
        state.output.clear();
        state.updates = 0;
        drop(state);
        self.update(if is_known { "tool_call_update" } else { "tool_call" }, fields);
    }

    pub(super) fn show(&self, event: &Event) {
        match event {
            Event::Text { text } => self.chunk("agent_message_chunk", text),
            Event::Reasoning { text } => self.chunk("agent_thought_chunk", text),
            Event::Retrying { cause, .. } => {
                self.say(&format!("Trying again after {}", updates::code(cause)))
            }
            Event::BackgroundEnded { text, .. } => self.say(&updates::fenced("", text)),
            Event::ToolStarted { call, tool, title, .. } => {
                self.call(call, updates::started(call, tool, title));
            }
            Event::ToolProgress { call, text, .. } => self.progress(call, text),
            Event::ToolFinished(report) => {
                self.call(&report.call, updates::finished(report, &self.workspace()));
            }
            Event::Warning { text } => self.warn(text),
            _ => {}
        }
    }

    fn warn(&self, text: &str) {
        if self.session().is_empty() {
            output::warn(text);
        } else if self.state.lock().warnings.insert(text.to_owned()) {
            self.say(&format!("Warning: {}", updates::code(text)));
        }
    }

    fn progress(&self, call: &CallId, piece: &str) {
        let mut state = self.state.lock();
        state.output.push_str(piece);
        let start =
            state.output.ceil_char_boundary(state.output.len().saturating_sub(LIVE_BYTES_MAX));
        state.output.drain(..start);
        let is_recent = state.updated.is_some_and(|time| time.elapsed() < UPDATE_INTERVAL);
        if state.updates < EAGER_UPDATES || !is_recent {
            state.updates = state.updates.saturating_add(1);
            state.updated = Some(Instant::now());
            let update = updates::output(call, &state.output);
            drop(state);
            self.update("tool_call_update", update);
        }
    }

    pub(super) fn replay(&self, item: Replayed) {
        match item {
            Replayed::Message { text, attachments } => {
                let names =
                    attachments.iter().map(|name| format!("\n\nAttached: {}", updates::code(name)));
                self.chunk("user_message_chunk", &(text + &names.collect::<String>()));
            }
            Replayed::Reply { text, reasoning } => {
                self.chunk("agent_thought_chunk", &reasoning);
                self.chunk("agent_message_chunk", &text);
            }
            Replayed::Call(report) => {
                self.update("tool_call", updates::finished(&report, &self.workspace()))
            }
            Replayed::Waiting { tool } => {
                self.say(&format!(
                    "A call to {} waits for a yes. `/resume` asks.",
                    updates::code(&tool)
                ));
            }
            _ => {}
        }
    }
}
