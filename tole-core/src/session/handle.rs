//! What a host can do with a session.

use std::{collections::BTreeMap, mem, path::Path, sync::Arc};

use serde_json::Value;

use super::{
    authorize::Gate,
    calls::CallRunner,
    host::Host,
    journal::Journal,
    limits::Limits,
    model::{Model, Prefix},
    past_calls,
};
use crate::{
    Branch, Call, CallId, CallReport, Cancel, Digest, Durability, Entry, Error, Event, Facts, Mode,
    Outcome, Payload, Policy, Prompt, Provider, Record, Secrets, SessionId, Status, Steering, Tool,
    ToolSpec, Turn,
    payload::{HostCall, Notice},
    recordable::check_name,
};

/// One conversation, open to write.
///
/// A session is made by a [`SessionBuilder`](crate::SessionBuilder), and holds the conversation's
/// lock until it is dropped. Its calls block, so a host with a window runs it on a worker thread.
///
/// # A turn
///
/// [`send`](Self::send) records the message, asks the model, takes each call that the model makes
/// through the gate, and returns when the model has answered. Each step is committed before it is
/// acted on, and is then announced as an [`Event`]. While the turn runs, other threads can stop it
/// through [`cancel_handle`](Self::cancel_handle), or add a message through
/// [`steering`](Self::steering).
///
/// # When a turn does not finish
///
/// After a crash, a cancellation, an error or a [parked](crate::Answer::Park) question, the turn
/// is still in the record, and [`status`](Self::status) says so. There are two ways on:
///
/// - [`resume`](Self::resume) goes on from the last recorded step.
/// - [`send`](Self::send) gives the turn up, and begins another.
///
/// Neither runs a Write call a second time. If its outcome is unknown, the model is told so, and
/// every Write call needs a person until a message is sent after that was reported.
///
/// After [`Error::Storage`], drop the session and open it anew.
pub struct Session {
    pub(super) journal: Journal,
    pub(super) host: Host,
    pub(super) gate: Gate,
    pub(super) provider: Option<Arc<dyn Provider>>,
    pub(super) prefix: Prefix,
    pub(super) limits: Limits,
    pub(super) turn: Turn,
    /// How many calls each reply of `turn` has made.
    pub(super) calls_per_reply: Vec<usize>,
    /// The background jobs of an earlier writer, until their loss is recorded.
    pub(super) lost_jobs: BTreeMap<CallId, String>,
    /// How many [`OpenCall`](crate::OpenCall)s have started and are not finished.
    pub(super) open_calls: usize,
}

impl Session {
    /// Runs one turn. The message is durable before the model is asked. An unfinished turn is
    /// first settled and ended as cancelled.
    pub fn send(&mut self, prompt: impl Into<Prompt>) -> Result<Turn, Error> {
        let prompt = prompt.into();
        self.begin();
        prompt.check_size()?;
        self.load_window()?;
        self.settle_and_report()?;
        let user = prompt.store(|bytes| self.journal.put_blob(bytes))?;
        self.journal.commit(vec![user.into()])?;
        self.host.emit(Event::Accepted);
        self.drive()
    }

    /// Finishes an interrupted, parked, cancelled or failed turn, or an interrupted
    /// [`call`](Self::call). Returns `None` if there is nothing to finish.
    pub fn resume(&mut self) -> Result<Option<Turn>, Error> {
        self.begin();
        let state = &self.journal.state;
        let is_host_call = !state.in_turn() && !state.pending.is_empty();
        if !is_host_call {
            if state.op.ended == Some(Outcome::Done) {
                return Ok(None);
            }
            self.load_window()?;
            if self.journal.state.op.cautious {
                self.turn.tool_calls = past_calls::unreported(self.record())?;
            }
        }
        self.journal.commit(vec![Notice::Resumed.into()])?;
        self.drive().map(Some)
    }

    /// Answers the last message again, on a new branch. The old branch stays in the record, and
    /// what its calls did stays done: the model is told of those, and repeats none unasked.
    pub fn retry(&mut self) -> Result<Turn, Error> {
        self.begin();
        self.model_parts()?;
        self.settle_and_report()?;
        let is_request = |entry: &Result<Entry, _>| !matches!(entry, Ok(e) if e.kind != "user");
        let request =
            Branch::new(self.record()).find(is_request).ok_or(Error::NothingToRetry)??;
        let calls = past_calls::effects_after(self.record(), request.seq)?;
        let effects = (!calls.is_empty()).then_some(Notice::EffectsRemain { calls });
        self.journal.rewind(&request, effects)?;
        self.drive()
    }

    /// Runs one call for the host, outside any turn: through the gate and into the record, but
    /// unseen by the model. `label` is recorded with it.
    pub fn call(&mut self, tool: &str, arguments: Value, label: &str) -> Result<CallReport, Error> {
        self.begin();
        self.settle()?;
        self.write_host_call(tool, &arguments, label)?;
        self.drive()?;
        Ok(self.take_report())
    }

    pub(super) fn write_host_call(
        &mut self,
        tool: &str,
        arguments: &Value,
        label: &str,
    ) -> Result<(), Error> {
        let call = Call { id: self.journal.call_id(), ..Call::new(tool, arguments.to_string()) };
        self.journal.commit(vec![HostCall { calls: vec![call], label: label.into() }.into()])
    }

    pub(super) fn take_report(&mut self) -> CallReport {
        self.turn.tool_calls.pop().expect("every call gets a result")
    }

    /// As [`call`](Self::call), for another conversation: the tool sees `marks` in place of this
    /// session's, and its own are added to them.
    pub fn call_with_marks(
        &mut self,
        tool: &str,
        arguments: Value,
        label: &str,
        marks: &mut BTreeMap<String, String>,
    ) -> Result<CallReport, Error> {
        let own = mem::replace(&mut self.journal.marks, Arc::new(mem::take(marks)));
        let report = self.call(tool, arguments, label);
        *marks = Arc::unwrap_or_clone(mem::replace(&mut self.journal.marks, own));
        report
    }

    /// Folds the conversation into a summary now. Returns `false` if there is nothing to fold.
    pub fn summarize(&mut self) -> Result<bool, Error> {
        self.begin();
        self.settle()?;
        self.model_parts()?.fold(u64::MAX)
    }

    /// Records something that the host did, or an entry of a kind of its own
    /// ([`Payload::Other`]). Of the notices it takes `Renamed`, `WorkspaceChanged`, `ModelChosen`,
    /// `RuleAdded`, `RuleRemoved`, `Note`, `Undone` and `Job`; the last three settle an unfinished
    /// turn first.
    pub fn write(
        &mut self,
        payload: impl Into<Payload>,
        durability: Durability,
    ) -> Result<(), Error> {
        let payload = payload.into();
        match &payload {
            Payload::Notice(Notice::Renamed { name }) => check_name(name)?,
            Payload::Notice(Notice::WorkspaceChanged { .. }) => {
                // The open calls were meant for the old workspace.
                self.settle()?;
                self.prefix.built = None;
            }
            Payload::Notice(Notice::Note { .. } | Notice::Undone { .. } | Notice::Job(_)) => {
                self.settle()?;
            }
            Payload::Notice(
                Notice::RuleAdded { .. } | Notice::RuleRemoved { .. } | Notice::ModelChosen(_),
            )
            | Payload::Other { .. } => {}
            _ => return Err(Error::Reserved(payload.kind().to_owned())),
        }
        self.journal.commit_as(vec![payload], None, durability)
    }

    /// Gives the session a name, which no other session of its store may have.
    pub fn rename(&mut self, name: &str) -> Result<(), Error> {
        self.write(Notice::Renamed { name: name.to_owned() }, Durability::Flushed)
    }

    /// Keeps `bytes` with the session, for an entry of the host's own kind to name. They are
    /// redacted first.
    pub fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, Error> {
        self.journal.put_blob(bytes)
    }

    /// Frees the space of superseded register writes.
    pub fn compact(&mut self) -> Result<(), Error> {
        Ok(self.journal.storage.compact()?)
    }

    /// Offers one more tool, in place of any with the same name.
    pub fn add_tool(&mut self, tool: impl Tool + 'static) {
        self.prefix.tools.retain(|other| other.spec().name != tool.spec().name);
        self.prefix.tools.push(Arc::new(tool));
        self.prefix.built = None;
    }

    /// Switches the policy to `mode`, and records that. A reopened session starts from the policy
    /// that it is given.
    pub fn set_mode(&mut self, mode: Mode) -> Result<(), Error> {
        let changed = Notice::ModeChanged { mode };
        self.journal.commit_as(vec![changed.into()], None, Durability::Flushed)?;
        self.gate.policy = self.gate.policy.clone().with_mode(mode);
        Ok(())
    }

    /// Takes the tokens of later operations from `handle`. If it is itself a token, then cancelling
    /// it also stops an operation that has not begun yet.
    pub fn set_cancel_handle(&mut self, handle: Cancel) {
        self.host.handle = handle;
    }

    /// The session's id.
    pub fn id(&self) -> SessionId {
        self.journal.id
    }

    /// What a person types to name it: its name if that needs no quotes, or else a part of its id.
    pub fn handle(&self) -> String {
        let is_plain = |name: &&String| {
            !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        };
        self.facts().name.as_ref().filter(is_plain).cloned().unwrap_or_else(|| self.id().short())
    }

    /// Its name, workspace, rules and totals.
    pub fn facts(&self) -> &Facts {
        &self.journal.state.facts
    }

    /// The folder in which its tools work.
    pub fn workspace(&self) -> &Path {
        self.journal.workspace()
    }

    /// Whether anything is unfinished.
    pub fn status(&self) -> Status {
        self.journal.state.status()
    }

    /// Its entries and blobs.
    pub fn record(&self) -> &dyn Record {
        &*self.journal.storage
    }

    /// The model's name.
    pub fn model(&self) -> Option<&str> {
        self.provider.as_deref().map(Provider::model)
    }

    /// The tools on offer.
    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.prefix.tools.iter().map(|tool| tool.spec())
    }

    /// The policy in force, beside the session's own rules in [`Facts::rules`].
    pub fn policy(&self) -> &Policy {
        &self.gate.policy
    }

    /// How far a turn may go.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// What is kept out of its record.
    pub fn secrets(&self) -> &Secrets {
        &self.journal.secrets
    }

    /// About how many tokens the next request has, and how many the model's window holds.
    pub fn window_use(&mut self) -> Result<(u64, u64), Error> {
        let context_tokens = self.prefix.built.as_ref().map_or(0, |built| built.tokens);
        let capacity = self.model_parts()?.capacity_tokens();
        Ok((self.journal.window(capacity)?.tokens(context_tokens), capacity))
    }

    /// A handle that stops the turn in progress, from any thread.
    pub fn cancel_handle(&self) -> Cancel {
        self.host.handle.clone()
    }

    /// A handle that sends messages into the turn in progress, from any thread.
    pub fn steering(&mut self) -> Steering {
        self.host.steerable = true;
        self.host.steering.clone()
    }

    /// What the last turn came to, also if it ended in an error.
    pub fn last_turn(&self) -> &Turn {
        &self.turn
    }

    pub(super) fn begin(&mut self) {
        self.host.cancel = self.host.handle.token();
        self.calls_per_reply.clear();
        self.turn = Turn { outcome: Outcome::Failed, ..Turn::default() };
    }

    /// Settles, and starts the turn's report with the unknown outcomes that nobody was told of.
    fn settle_and_report(&mut self) -> Result<(), Error> {
        self.settle()?;
        if self.journal.state.op.unreported {
            self.turn.tool_calls = past_calls::unreported(self.record())?;
        }
        Ok(())
    }

    /// Loading checks the history, so that a damaged session is refused before it is added to.
    fn load_window(&mut self) -> Result<(), Error> {
        self.window_use().map(drop)
    }

    pub(super) fn calls(&mut self) -> CallRunner<'_> {
        CallRunner {
            journal: &mut self.journal,
            host: &self.host,
            gate: &mut self.gate,
            tools: &self.prefix.tools,
            reports: &mut self.turn.tool_calls,
        }
    }

    pub(super) fn model_parts(&mut self) -> Result<Model<'_>, Error> {
        Ok(Model {
            provider: self.provider.clone().ok_or(Error::NoProvider)?,
            journal: &mut self.journal,
            host: &self.host,
            prefix: &mut self.prefix,
            limits: &mut self.limits,
            usage: &mut self.turn.usage,
        })
    }
}
