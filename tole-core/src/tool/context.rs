//! What a tool is given for a call.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    CallId, Cancel, Footprint, JobNotifier, Plan, Policy, Risk, Rule, Secrets, SessionId, Steering,
};

/// What a tool tells the person while it runs.
pub(crate) enum Report<'a> {
    Progress(&'a str),
    Warning(&'a str),
}

/// The session around a call.
pub struct ToolContext<'a> {
    pub(crate) session: SessionId,
    pub(crate) call: &'a CallId,
    pub(crate) workspace: PathBuf,
    pub(crate) cancel: &'a Cancel,
    pub(crate) marks: Arc<BTreeMap<String, String>>,
    pub(crate) secrets: Secrets,
    pub(crate) policy: &'a Policy,
    pub(crate) rules: Vec<Rule>,
    pub(crate) read_untrusted: bool,
    pub(crate) in_turn: bool,
    pub(crate) prepared: Option<&'a Value>,
    pub(crate) steering: &'a Steering,
    pub(crate) report: &'a (dyn Fn(Report<'_>) + Sync),
}

impl ToolContext<'_> {
    /// The session's id.
    pub fn session(&self) -> SessionId {
        self.session
    }

    /// The call's id.
    pub fn call(&self) -> &CallId {
        self.call
    }

    /// The folder in which the session works.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// Fires when the call should stop.
    pub fn cancel(&self) -> &Cancel {
        self.cancel
    }

    /// The latest [`Output::mark`](crate::Output::mark) under `key` among the calls that the model
    /// can still see.
    pub fn mark(&self, key: &str) -> Option<&str> {
        self.marks.get(key).map(String::as_str)
    }

    /// Whether a model asked for the call in a turn of this session, and not its host.
    pub fn is_in_turn(&self) -> bool {
        self.in_turn
    }

    /// Whether this turn has read a stranger's text, which may be what asks for this call.
    pub fn has_read_untrusted(&self) -> bool {
        self.read_untrusted
    }

    /// The session's secrets. A tool that cuts text must redact it first, since half a key is no
    /// longer recognized. A tool that comes across a credential adds it.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// The policy in force, with the session's own allow rules.
    pub fn policy(&self) -> Policy {
        self.rules.iter().cloned().fold(self.policy.clone(), Policy::allow)
    }

    /// What [`Tool::prepare`](crate::Tool::prepare) returned for this call.
    pub fn prepared(&self) -> Option<&Value> {
        self.prepared
    }

    /// Shows the person the next piece of a running call's output. It is redacted, and not recorded.
    pub fn progress(&self, text: &str) {
        (self.report)(Report::Progress(text));
    }

    /// Tells the person something that they should know. The model is not told.
    pub fn warn(&self, text: &str) {
        (self.report)(Report::Warning(text));
    }

    /// Reports the end of the job that this call leaves running
    /// ([`Output::background`](crate::Output::background)).
    pub fn job_notifier(&self) -> JobNotifier {
        self.steering.job_notifier(self.call.clone())
    }
}

impl fmt::Debug for ToolContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolContext").field("call", self.call).finish_non_exhaustive()
    }
}

/// Proof that the gate approved this call, with exactly these arguments, and that its start is in
/// the record. Only the gate makes one.
#[derive(Debug)]
pub struct Permit<'a> {
    pub(crate) call: &'a CallId,
    pub(crate) arguments: &'a Value,
    pub(crate) plan: &'a Plan,
    pub(crate) seen_by_person: bool,
}

impl Permit<'_> {
    /// The call's id, which can serve as an idempotency key.
    pub fn call(&self) -> &CallId {
        self.call
    }

    /// The arguments.
    pub fn arguments(&self) -> &Value {
        self.arguments
    }

    /// The tier at which it was allowed.
    pub fn risk(&self) -> Risk {
        self.plan.risk
    }

    /// Its [`Plan::footprint`].
    pub fn footprint(&self) -> &Footprint {
        self.plan.footprint()
    }

    /// Its [`Plan::memo`].
    pub fn memo(&self) -> Option<&Value> {
        self.plan.memo.as_ref()
    }

    /// Whether a person looked at this call and said yes.
    pub fn seen_by_person(&self) -> bool {
        self.seen_by_person
    }
}
