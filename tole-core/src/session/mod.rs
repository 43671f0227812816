//! The driver: it commits, then acts, and the action's outcome is the next thing to commit.

mod builder;
mod calls;
mod fold;
mod journal;
mod prompt;
mod turn;

use std::{path::Path, sync::Arc};

pub use builder::{Limits, SessionBuilder};
use journal::Journal;
pub(crate) use journal::check_payload_size;
pub use prompt::Prompt;
use serde_json::Value;

use crate::{
    Approver, Branch, Call, CallReport, Cancel, Digest, Durability, Error, Event, Facts, Outcome,
    Payload, Policy, Provider, Record, SessionId, Status, Tool, ToolSpec, Turn,
    payload::{Context, HostCall, Notice},
};

const NAME_CHARS_MAX: usize = 200;

type Instructions = Box<dyn FnMut(&Path) -> String + Send>;

/// One conversation, open to write. Dropping it releases its lock.
pub struct Session {
    id: SessionId,
    journal: Journal,
    provider: Option<Arc<dyn Provider>>,
    tools: Vec<Arc<dyn Tool>>,
    approver: Box<dyn Approver>,
    policy: Policy,
    limits: Limits,
    instructions: Instructions,
    /// Fixed between summaries, so that a request's prefix stays the same and caches hit.
    context: Option<Prefix>,
    on_event: Box<dyn FnMut(&Event) + Send>,
    cancel: Cancel,
    turn: Turn,
    /// How many calls each reply of `turn` has made. None of the counts is zero.
    calls_per_reply: Vec<usize>,
}

struct Prefix {
    context: Context,
    digest: Digest,
    tokens: u64,
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let fits = !name.trim().is_empty() && name.chars().count() <= NAME_CHARS_MAX;
    if fits && !name.contains(char::is_control) && name.parse::<SessionId>().is_err() {
        return Ok(());
    }
    Err(Error::InvalidName)
}

impl Session {
    /// Starts to describe a session, which is then created or opened.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// Runs one turn. The message is durable before the model is asked. An unfinished turn is
    /// first settled and ended as cancelled.
    pub fn send(&mut self, prompt: impl Into<Prompt>) -> Result<Turn, Error> {
        let prompt = prompt.into();
        self.begin();
        self.provider()?;
        prompt.check_size()?;
        // Loading checks the history, so that a damaged session is refused before it is added to.
        self.journal.window(self.capacity_tokens())?;
        self.settle()?;
        let user = prompt.store(&mut self.journal)?;
        self.journal.commit(vec![user.into()])?;
        self.emit(Event::Accepted);
        self.drive()
    }

    /// Finishes an interrupted, cancelled or failed turn, or an interrupted [`call`](Self::call).
    /// Returns `None` if there is nothing to finish.
    pub fn resume(&mut self) -> Result<Option<Turn>, Error> {
        self.begin();
        let state = &self.journal.state;
        let host_call = state.op.ended.is_some() && !state.pending.is_empty();
        if !host_call {
            if state.op.ended == Some(Outcome::Done) {
                return Ok(None);
            }
            self.provider()?;
            self.journal.window(self.capacity_tokens())?;
        }
        self.journal.commit(vec![Notice::Resumed.into()])?;
        self.drive().map(Some)
    }

    /// Answers the last message again, on a new branch. The old branch stays in the record, and
    /// what its calls did stays done.
    pub fn retry(&mut self) -> Result<Turn, Error> {
        self.begin();
        self.provider()?;
        self.settle()?;
        let is_request =
            |entry: &Result<crate::Entry, _>| !matches!(entry, Ok(e) if e.kind != "user");
        let request =
            Branch::new(self.record()).find(is_request).ok_or(Error::NothingToRetry)??;
        self.journal.rewind(&request)?;
        self.drive()
    }

    /// Runs one call for the host, outside any turn: through the gate and into the record, but
    /// unseen by the model. `label` is recorded with it.
    pub fn call(&mut self, tool: &str, arguments: Value, label: &str) -> Result<CallReport, Error> {
        self.begin();
        self.settle()?;
        let call = Call { id: self.journal.call_id(), ..Call::new(tool, arguments.to_string()) };
        self.journal.commit(vec![HostCall { calls: vec![call], label: label.into() }.into()])?;
        self.drive()?;
        Ok(self.turn.tool_calls.pop().expect("every call gets a result"))
    }

    /// Folds the conversation into a summary now. Returns `false` if there is nothing to fold.
    pub fn summarize(&mut self) -> Result<bool, Error> {
        self.begin();
        self.settle()?;
        self.fold(0)
    }

    /// Records something that the host did, or an entry of a kind of its own
    /// ([`Payload::Other`]). Of the notices it takes `Renamed`, `WorkspaceChanged`, `RuleAdded`,
    /// `RuleRemoved`, `Note`, `Undone` and `Job`; the last three settle an unfinished turn first.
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
                self.context = None;
            }
            Payload::Notice(Notice::Note { .. } | Notice::Undone { .. } | Notice::Job(_)) => {
                self.settle()?;
            }
            Payload::Notice(Notice::RuleAdded { .. } | Notice::RuleRemoved { .. })
            | Payload::Other { .. } => {}
            _ => return Err(Error::Reserved(payload.kind().to_owned())),
        }
        self.journal.commit_as(vec![payload], None, durability)
    }

    /// Gives the session a name, which no other session of its store may have.
    pub fn rename(&mut self, name: &str) -> Result<(), Error> {
        self.write(Notice::Renamed { name: name.to_owned() }, Durability::Flushed)
    }

    /// Keeps `bytes` with the session, for an entry of the host's own kind to name.
    pub fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, Error> {
        self.journal.put_blob(bytes)
    }

    /// Frees the space of superseded register writes.
    pub fn compact(&mut self) -> Result<(), Error> {
        Ok(self.journal.storage.compact()?)
    }

    /// Offers one more tool, in place of any with the same name.
    pub fn add_tool(&mut self, tool: impl Tool + 'static) {
        self.tools.retain(|other| other.spec().name != tool.spec().name);
        self.tools.push(Arc::new(tool));
        self.context = None;
    }

    /// The session's id.
    pub fn id(&self) -> SessionId {
        self.id
    }

    /// Its name, workspace, rules and totals.
    pub fn facts(&self) -> &Facts {
        &self.journal.state.facts
    }

    /// The folder in which its tools work.
    pub fn workspace(&self) -> &Path {
        Path::new(self.facts().workspace.as_deref().unwrap_or("."))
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
        self.tools.iter().map(|tool| tool.spec())
    }

    /// The policy in force, beside the session's own rules in [`Facts::rules`].
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// A handle that stops the turn in progress, from any thread.
    pub fn cancel_handle(&self) -> Cancel {
        self.cancel.clone()
    }

    /// What the last turn came to, also if it ended in an error.
    pub fn last_turn(&self) -> &Turn {
        &self.turn
    }

    fn begin(&mut self) {
        self.cancel.rearm();
        self.calls_per_reply.clear();
        self.turn = Turn { outcome: Outcome::Failed, ..Turn::default() };
    }

    fn provider(&self) -> Result<Arc<dyn Provider>, Error> {
        self.provider.clone().ok_or(Error::NoProvider)
    }

    fn emit(&mut self, event: Event) {
        (self.on_event)(&event);
    }
}
