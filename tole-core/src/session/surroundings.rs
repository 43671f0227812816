//! What a tool sees of its session, copied so that the tool can run while the session goes on.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    host::{EventSink, Host},
    journal::Journal,
};
use crate::{
    CallId, Cancel, Event, Policy, Rule, Secrets, SessionId, Steering, ToolContext, ToolError,
    tool::Report,
};

pub(super) struct Surroundings {
    session: SessionId,
    call: CallId,
    workspace: PathBuf,
    cancel: Cancel,
    marks: Arc<BTreeMap<String, String>>,
    secrets: Secrets,
    policy: Policy,
    rules: Vec<Rule>,
    in_turn: bool,
    read_untrusted: bool,
    steering: Steering,
    on_event: Arc<Mutex<EventSink>>,
}

impl Surroundings {
    pub(super) fn new(call: &CallId, journal: &Journal, host: &Host, policy: &Policy) -> Self {
        Self {
            session: journal.id,
            call: call.clone(),
            workspace: journal.workspace().to_owned(),
            cancel: host.cancel.clone(),
            marks: journal.marks.clone(),
            secrets: journal.secrets.clone(),
            policy: policy.clone(),
            rules: journal.state.facts.rules.clone(),
            in_turn: journal.state.in_turn(),
            read_untrusted: journal.state.op.read_untrusted,
            steering: host.steering.clone(),
            on_event: host.on_event.clone(),
        }
    }

    /// Calls into a tool. A panic of the tool's becomes its error.
    pub(super) fn enter<T>(
        self,
        prepared: Option<&Value>,
        work: impl FnOnce(&ToolContext<'_>) -> Result<T, ToolError>,
    ) -> Result<T, ToolError> {
        let emit = |event: Event| self.on_event.lock()(&event);
        let held = Mutex::new(String::new());
        let show = |text: String| {
            if !text.is_empty() {
                emit(Event::ToolProgress { call: self.call.clone(), text });
            }
        };
        let report = |report: Report<'_>| match report {
            Report::Progress(piece) => show(self.secrets.redact_piece(&mut held.lock(), piece)),
            Report::Warning(text) => {
                emit(Event::Warning { text: self.secrets.redact(text).into_owned() });
            }
        };
        let context = ToolContext {
            session: self.session,
            call: &self.call,
            workspace: self.workspace,
            cancel: &self.cancel,
            marks: self.marks,
            secrets: self.secrets.clone(),
            policy: &self.policy,
            rules: self.rules,
            in_turn: self.in_turn,
            read_untrusted: self.read_untrusted,
            prepared,
            steering: &self.steering,
            report: &report,
        };
        let done = catch_panic(|| work(&context));
        show(self.secrets.redact(&held.lock()).into_owned());
        done
    }
}

fn catch_panic<T>(work: impl FnOnce() -> Result<T, ToolError>) -> Result<T, ToolError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(ToolError::new(format!("The tool panicked: {message}")))
    })
}
