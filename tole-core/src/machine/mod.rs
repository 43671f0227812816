//! The state machine. It is pure: times and ids are passed in.
//!
//! Its inputs are the payloads of the entries to be written, so one function, [`State::apply`],
//! guards a live turn, an import and `verify` alike.

use std::collections::HashSet;

use crate::{
    Call, CallId, CallStatus, Commit, DecidedBy, Decision, Digest, Durability, Entry, EntryId,
    Facts, Head, Json, Payload, Risk, Seq,
    payload::{Approval, Notice, Origin, ToolResult, ToolStarted},
    state::{Lane, Op, Pending, Stage, State},
    text::headline,
};

const TITLE_CHARS_MAX: usize = 80;
/// Every store can hold a seq up to this, and adding one never overflows.
const SEQ_MAX: Seq = i64::MAX as Seq;

/// What the model is told about a call that started and has no result.
pub(crate) const OUTCOME_UNKNOWN: &str = "Interrupted, outcome unknown: the call had started, and \
    may or may not have taken effect. Check before you repeat it.";

/// An entry that cannot follow those before it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an entry of kind `{kind}` cannot come here: {why}")]
pub struct InvalidTransition {
    kind: String,
    why: &'static str,
}

type Checked<T = ()> = Result<T, &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// What the driver does next.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Idle,
    Generate,
    /// Take the call to the gate.
    Decide(Pending),
    /// The call started under a writer that is gone.
    Recover {
        pending: Pending,
        risk: Risk,
        started: Seq,
    },
}

/// One entry to be written.
pub(crate) struct Input {
    pub(crate) id: EntryId,
    pub(crate) at: String,
    /// The entry that it follows, if that is not the tip.
    pub(crate) parent: Option<EntryId>,
    pub(crate) payload: Payload,
    /// The text of `payload`.
    pub(crate) json: Json,
}

/// A commit, and the change to the state that takes effect once the store has kept it.
pub(crate) struct Transition {
    pub(crate) commit: Commit,
    pub(crate) durability: Durability,
    /// The next state, whose open calls take the place of the first `replaced`.
    next: State,
    replaced: usize,
}

/// Works out the commit that writes `inputs`. In a turn each input closes at most the first call, so
/// only the first few are copied, and a step costs the same however many there are.
pub(crate) fn step(state: &State, inputs: &[Input]) -> Result<Transition, InvalidTransition> {
    let copied = if state.in_turn() { inputs.len() + 1 } else { state.pending.len() };
    let mut next = State {
        seq: state.seq,
        hash: state.hash,
        lane: state.lane.clone(),
        op: state.op.clone(),
        pending: state.pending.iter().take(copied).cloned().collect(),
        facts: state.facts.clone(),
    };
    let replaced = next.pending.len();
    let before = Head { seq: next.seq, hash: next.hash, registers: next.registers() };
    let entries = inputs.iter().map(|input| next.write(input)).collect::<Result<_, _>>()?;
    let flush = inputs.iter().any(|input| needs_flush(&input.payload));
    let durability = if flush { Durability::Flushed } else { Durability::Written };
    Ok(Transition { commit: next.commit(&before, entries), durability, next, replaced })
}

impl Transition {
    /// Moves `state`, from which this transition was worked out, past it.
    pub(crate) fn apply_to(self, state: &mut State) -> Commit {
        let mut pending = std::mem::take(&mut state.pending);
        pending.drain(..self.replaced);
        *state = self.next;
        while let Some(call) = state.pending.pop_back() {
            pending.push_front(call);
        }
        state.pending = pending;
        self.commit
    }
}

/// A flush costs more than all the rest of a step, so only what a promise rests on takes one.
fn needs_flush(payload: &Payload) -> bool {
    match payload {
        Payload::User(_) | Payload::TurnEnd(_) => true,
        Payload::Notice(Notice::Queued { .. } | Notice::Parked { .. }) => true,
        Payload::ToolStarted(started) => started.risk > Risk::ReadOnly,
        _ => false,
    }
}

impl State {
    pub(crate) fn action(&self) -> Action {
        match self.pending.front().cloned() {
            Some(pending @ Pending { stage: Stage::Started { risk, seq }, .. }) => {
                Action::Recover { pending, risk, started: seq }
            }
            Some(pending) => Action::Decide(pending),
            None if self.op.ended.is_none() => Action::Generate,
            None => Action::Idle,
        }
    }

    /// Numbers and hashes `input`, and applies it.
    pub(crate) fn write(&mut self, input: &Input) -> Result<Entry, InvalidTransition> {
        let mut entry = Entry {
            seq: self.seq.saturating_add(1),
            id: input.id,
            parent: input.parent.or(self.tip()),
            at: input.at.clone(),
            kind: input.payload.kind().to_owned(),
            payload: input.json.clone(),
            hash: Digest::default(),
        };
        entry.hash = entry.hash_after(&self.hash);
        self.apply(&entry, &input.payload)?;
        Ok(entry)
    }

    /// The commit that takes `head` to this state.
    pub(crate) fn commit(&self, head: &Head, entries: Vec<Entry>) -> Commit {
        let mut set = self.registers();
        let delete = head.registers.keys().filter(|key| !set.contains_key(*key)).cloned().collect();
        set.retain(|key, value| head.registers.get(key) != Some(value));
        Commit { prev_seq: head.seq, seq: self.seq, entries, set, delete }
    }

    /// Moves past `entry`, or refuses it and stays as it was.
    pub(crate) fn apply(
        &mut self,
        entry: &Entry,
        payload: &Payload,
    ) -> Result<(), InvalidTransition> {
        self.transition(entry, payload)
            .map_err(|why| InvalidTransition { kind: entry.kind.clone(), why })?;
        if let Some(usage) = payload.usage() {
            self.facts.totals.add(&usage);
        }
        if self.lane.is_none() {
            self.facts.created_at.clone_from(&entry.at);
        }
        self.lane = Some(Lane { id: entry.id, at: entry.at.clone() });
        self.seq = entry.seq;
        self.hash = entry.hash;
        Ok(())
    }

    fn transition(&mut self, entry: &Entry, payload: &Payload) -> Checked {
        require(entry.seq > self.seq && entry.seq <= SEQ_MAX, "its seq is out of order")?;
        let rewinds = matches!(payload, Payload::Notice(Notice::Rewound { .. }));
        require(rewinds || entry.parent == self.tip(), "its parent is not the entry before it")?;
        match payload {
            Payload::User(user) if user.steer => {
                self.require_generating()?;
                self.op.steps = 0;
                self.op.queued.drain(..self.op.queued.len().min(1));
            }
            Payload::User(user) => {
                self.require_idle()?;
                let schema = user.schema.is_some().then_some(entry.seq);
                self.op = Op { ended: None, cautious: self.op.unreported, schema, ..Op::default() };
                self.facts.title.get_or_insert_with(|| headline(&user.text, TITLE_CHARS_MAX));
            }
            Payload::Assistant(reply) => {
                self.require_generating()?;
                self.open_calls(entry.seq, &reply.calls)?;
                self.op.steps = self.op.steps.saturating_add(1);
            }
            Payload::HostCall(host) => {
                require(self.op.ended.is_some(), "a turn is open")?;
                require(self.pending.iter().all(Pending::has_started), "a call has not started")?;
                self.open_calls(entry.seq, &host.calls)?;
            }
            Payload::Approval(approval) => self.decide(approval)?,
            Payload::ToolStarted(started) => self.start(entry.seq, started)?,
            Payload::ToolResult(result) => self.finish(result)?,
            Payload::Summary(_) => self.require_no_call()?,
            Payload::TurnEnd(end) => {
                self.require_generating()?;
                self.op.ended = Some(end.outcome);
                self.op.steps = 0;
                self.op.unreported = end.unreported;
                self.op.repairing = false;
            }
            Payload::Context(_) => self.facts.context = Digest::of(entry.payload.as_str()),
            Payload::Notice(notice) => self.notice(entry, notice)?,
            Payload::Other { kind, .. } => {
                require(!Payload::is_own_kind(kind), "that kind is the core's own")?;
            }
        }
        Ok(())
    }

    fn require_no_call(&self) -> Checked {
        require(self.pending.is_empty(), "a call has no result yet")
    }

    fn require_idle(&self) -> Checked {
        self.require_no_call()?;
        require(self.op.ended.is_some(), "a turn is open")
    }

    fn require_generating(&self) -> Checked {
        self.require_no_call()?;
        require(self.op.ended.is_none(), "no turn is open")
    }

    /// The new calls go before those that are running, since only the first call can be decided.
    fn open_calls(&mut self, seq: Seq, calls: &[Call]) -> Checked {
        let mut ids: HashSet<_> = self.pending.iter().map(|pending| &pending.call).collect();
        let distinct =
            calls.iter().all(|call| !call.id.as_str().is_empty() && ids.insert(&call.id));
        require(distinct, "its calls need distinct ids")?;
        self.pending.extend(calls.iter().enumerate().map(|(position, call)| Pending {
            call: call.id.clone(),
            tool: call.tool.clone(),
            seq,
            position,
            stage: Stage::Requested,
            starts: 0,
        }));
        self.pending.rotate_right(calls.len());
        Ok(())
    }

    fn next_call(&mut self, call: &CallId) -> Checked<&mut Pending> {
        let next = self.pending.front_mut().filter(|pending| pending.call == *call);
        next.ok_or("its call is not the next open one")
    }

    /// The call may come before the gate: it has not run, or only read.
    fn undecided_call(&mut self, call: &CallId) -> Checked<&mut Pending> {
        let pending = self.next_call(call)?;
        match pending.stage {
            Stage::Requested
            | Stage::Asked
            | Stage::Parked
            | Stage::Started { risk: Risk::ReadOnly, .. } => Ok(pending),
            _ => Err("its call has been decided"),
        }
    }

    fn decide(&mut self, approval: &Approval) -> Checked {
        self.undecided_call(&approval.call)?.stage = match approval.decision {
            Decision::Allowed => Stage::Allowed { risk: approval.risk, by: approval.decided_by },
            Decision::Denied => Stage::Denied,
        };
        Ok(())
    }

    fn start(&mut self, seq: Seq, started: &ToolStarted) -> Checked {
        let pending = self.next_call(&started.call)?;
        let Stage::Allowed { risk, by } = pending.stage else {
            return Err("its call started without an approval");
        };
        require(by != DecidedBy::Import, "an imported call never runs")?;
        require(risk == Some(started.risk), "its call was approved at another tier")?;
        require(
            started.risk < Risk::Destructive || by == DecidedBy::User,
            "a Destructive call started without a person's yes",
        )?;
        pending.stage = Stage::Started { risk: started.risk, seq };
        pending.starts = pending.starts.saturating_add(1);
        Ok(())
    }

    fn finish(&mut self, result: &ToolResult) -> Checked {
        // A host's calls may run side by side, and end in any order.
        let may_end = |(place, pending): &(usize, &Pending)| {
            pending.call == result.call && (*place == 0 || !self.in_turn() && pending.has_started())
        };
        let found = self.pending.iter().enumerate().find(may_end);
        let (place, &Pending { stage, .. }) = found.ok_or("its call is not the next open one")?;
        let fits = match (stage, result.status) {
            (Stage::Denied, status) => status == CallStatus::Denied,
            (_, CallStatus::Denied) => false,
            (Stage::Started { .. } | Stage::Allowed { by: DecidedBy::Import, .. }, _) => true,
            (_, status) => matches!(status, CallStatus::Error | CallStatus::Skipped),
        };
        require(fits, "its status does not fit what was decided and started")?;
        self.pending.remove(place);
        if let Some(title) = &result.background {
            self.facts.background.insert(result.call.clone(), headline(title, TITLE_CHARS_MAX));
        }
        self.op.read_untrusted |= result.untrusted;
        self.op.cautious |= self.op.ended.is_none()
            && result.status == CallStatus::Unknown
            && matches!(stage, Stage::Started { risk, .. } if risk > Risk::ReadOnly);
        Ok(())
    }

    fn notice(&mut self, entry: &Entry, notice: &Notice) -> Checked {
        match notice {
            Notice::Begun { origin, source, name, title, workspace, model, .. } => {
                self.require_idle()?;
                let Op { unreported, read_untrusted, .. } = self.op;
                self.op = Op { unreported, read_untrusted, ..Op::default() };
                let before = std::mem::take(&mut self.facts);
                self.facts = Facts {
                    name: name.clone(),
                    title: title.as_deref().map(|t| headline(t, TITLE_CHARS_MAX)).or(before.title),
                    workspace: workspace.clone(),
                    origin: Some(*origin),
                    source: source.clone(),
                    rules: Vec::new(),
                    job: None,
                    model: model.clone().or(before.model),
                    background: Default::default(),
                    ..before
                };
                if let Some(model) = self.facts.model.as_mut().filter(|_| *origin == Origin::Import)
                {
                    // A profile can carry rules, which a file from elsewhere must not choose.
                    model.profile = None;
                }
                if *origin == Origin::Fork {
                    self.facts.created_at.clone_from(&entry.at);
                    self.facts.inherited_before = entry.seq;
                    self.facts.totals = Default::default();
                }
            }
            Notice::Resumed if self.pending.is_empty() => self.op.ended = None,
            Notice::Resumed if self.is_parked() => self.pending[0].stage = Stage::Asked,
            Notice::Rewound { to } => {
                self.require_idle()?;
                require(*to < entry.seq && entry.parent.is_some(), "it rewinds to no entry")?;
                self.op.ended = None;
            }
            Notice::Asked { call, .. } => self.undecided_call(call)?.stage = Stage::Asked,
            Notice::Parked { call } => self.undecided_call(call)?.stage = Stage::Parked,
            Notice::Queued { .. } => {
                require(self.in_turn(), "no turn is open")?;
                self.op.queued.push(entry.seq);
            }
            Notice::AnswerRejected { .. } => {
                self.require_generating()?;
                self.op.repairing = true;
            }
            Notice::EffectsRemain { .. } => {
                self.require_generating()?;
                self.op.cautious = true;
            }
            Notice::BackgroundEnded { call, .. } => {
                self.require_no_call()?;
                self.facts.background.remove(call);
            }
            Notice::ModelChosen(choice) => self.facts.model = Some(choice.clone()),
            Notice::Note { .. } | Notice::Undone { .. } | Notice::Gap { .. } => {
                self.require_no_call()?;
            }
            Notice::Renamed { name } => self.facts.name = Some(name.clone()),
            Notice::WorkspaceChanged { workspace } => {
                self.facts.workspace = Some(workspace.clone());
            }
            Notice::RuleAdded { rule } if !self.facts.rules.contains(rule) => {
                self.facts.rules.push(rule.clone());
            }
            Notice::RuleRemoved { rule } => self.facts.rules.retain(|kept| kept != rule),
            Notice::WindowLearned { model, tokens } => {
                self.facts.windows.insert(model.clone(), *tokens);
            }
            Notice::Job(job) => {
                self.facts.title.get_or_insert_with(|| headline(&job.title, TITLE_CHARS_MAX));
                self.facts.job = Some(job.clone());
            }
            _ => {}
        }
        Ok(())
    }
}

impl Pending {
    pub(crate) fn has_started(&self) -> bool {
        matches!(self.stage, Stage::Started { .. })
    }

    /// The result of a call that nobody will run or look into any more.
    pub(crate) fn abandon(&self) -> ToolResult {
        let (status, output) = match self.stage {
            Stage::Denied => (CallStatus::Denied, "Denied."),
            Stage::Started { .. } => (CallStatus::Unknown, OUTCOME_UNKNOWN),
            _ => (CallStatus::Skipped, "The call was not run, because the turn was interrupted."),
        };
        ToolResult::new(&self.call, &self.tool, status, output)
    }
}

#[cfg(test)]
mod tests;
