//! What a host supplies: who is told, who is asked, and what stops a turn.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tole_core::{Answer, Approver, Cancel, Event, Nobody, Question};

pub(crate) type Listener<T> = Arc<dyn Fn(&T) + Send + Sync>;
type Ask = dyn Fn(&str) -> Option<String> + Send + Sync;
type Confirm = dyn Fn(&str) -> Option<bool> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) approver: SharedApprover,
    pub(crate) on_event: Listener<Event>,
    pub(crate) on_note: Listener<str>,
    pub(crate) confirm: Arc<Confirm>,
    #[cfg_attr(not(feature = "mcp"), allow(dead_code, reason = "only a server asks"))]
    pub(crate) ask: Arc<Ask>,
    pub(crate) cancel: Option<Cancel>,
}

impl Default for Host {
    fn default() -> Self {
        Self {
            approver: SharedApprover::new(Nobody),
            on_event: Arc::new(|_| {}),
            on_note: Arc::new(|_| {}),
            confirm: Arc::new(|_| None),
            ask: Arc::new(|_| None),
            cancel: None,
        }
    }
}

impl Host {
    pub(crate) fn warn(&self, text: impl Into<String>) {
        (self.on_event)(&Event::Warning { text: text.into() });
    }

    pub(crate) fn note(&self, text: impl AsRef<str>) {
        (self.on_note)(text.as_ref());
    }

    pub(crate) fn confirm(&self, question: impl AsRef<str>) -> Option<bool> {
        (self.confirm)(question.as_ref())
    }
}

/// One person, for a chat and the flows that it runs. They get one question at a time.
#[derive(Clone)]
pub(crate) struct SharedApprover {
    approver: Arc<Mutex<dyn Approver>>,
    /// These are asked once, since the approver is locked while it waits for a person.
    actor: Option<String>,
    via: Option<String>,
}

/// The login and the host of this process.
static LOCAL_ACTOR: LazyLock<Option<String>> = LazyLock::new(|| {
    let login = whoami::username().ok()?;
    Some(whoami::hostname().map_or(login.clone(), |host| format!("{login}@{host}")))
});

impl SharedApprover {
    pub(crate) fn new(approver: impl Approver + 'static) -> Self {
        Self {
            actor: approver.actor(),
            via: approver.via(),
            approver: Arc::new(Mutex::new(approver)),
        }
    }
}

impl Approver for SharedApprover {
    fn ask(&mut self, question: &Question, cancel: &Cancel) -> Answer {
        self.approver.lock().ask(question, cancel)
    }

    fn actor(&self) -> Option<String> {
        self.actor.clone().or_else(|| LOCAL_ACTOR.clone())
    }

    fn via(&self) -> Option<String> {
        self.via.clone()
    }
}
