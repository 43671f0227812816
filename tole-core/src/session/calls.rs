//! One call, from its plan through the gate to its result.

use std::{sync::Arc, time::SystemTime};

use serde_json::Value;

use super::{
    authorize::{Gate, GateDecision},
    host::Host,
    journal::Journal,
    surroundings::Surroundings,
};
use crate::{
    Call, CallReport, CallStatus, DecidedBy, Decision, Error, Event, Output, Payload, Permit, Plan,
    Recovery, Risk, Rule, Seq, Tool, ToolContext, ToolError,
    machine::OUTCOME_UNKNOWN,
    payload::{Approval, Attachment, Notice, ToolResult, ToolStarted},
    recordable::{STORED_BYTES_MAX, fits_in_payload},
    state::Pending,
    text::{clip, headline},
};

/// A ReadOnly call is run again after a crash, but not for ever: it may be what crashes.
const STARTS_MAX: u32 = 3;
const TITLE_CHARS_MAX: usize = 200;
pub(super) const STEERED: &str = "the user sent a new message first";
const TOO_LARGE: &str = "The call is too large to record, so it was not run.";

/// Takes the session's open calls to their results.
pub(super) struct CallRunner<'a> {
    pub(super) journal: &'a mut Journal,
    pub(super) host: &'a Host,
    pub(super) gate: &'a mut Gate,
    pub(super) tools: &'a [Arc<dyn Tool>],
    pub(super) reports: &'a mut Vec<CallReport>,
}

/// What is known about a call beside its result.
#[derive(Default)]
struct CallFacts {
    title: String,
    approval: Option<Approval>,
    suggested: Vec<Rule>,
    why: Option<String>,
    /// The tier of a call that an earlier writer started.
    started_at: Option<Risk>,
    /// The entries of the gate's decision, if the call never started. They go with its result.
    unwritten: Vec<Payload>,
}

/// A call that the gate has allowed, and whose start is in the record.
pub(super) struct Admitted {
    pub(super) call: Call,
    tool: Arc<dyn Tool>,
    arguments: Value,
    plan: Plan,
    prepared: Option<Value>,
    facts: CallFacts,
    began: SystemTime,
}

impl Admitted {
    pub(super) fn seen_by_person(&self) -> bool {
        self.facts.approval.as_ref().is_some_and(|approval| approval.decided_by == DecidedBy::User)
    }

    pub(super) fn run(&self, surroundings: Surroundings) -> Output {
        let permit = Permit {
            call: &self.call.id,
            arguments: &self.arguments,
            plan: &self.plan,
            seen_by_person: self.seen_by_person(),
        };
        let run = |context: &ToolContext<'_>| self.tool.run(&permit, context);
        let ran = surroundings.enter(self.prepared.as_ref(), run);
        ran.unwrap_or_else(|error| Output::error(error.to_string()))
    }
}

impl CallRunner<'_> {
    /// Plans the next call, takes it to the gate, and runs it if it is allowed.
    pub(super) fn decide(&mut self, pending: &Pending) -> Result<(), Error> {
        let Some(admitted) = self.admit(pending)? else { return Ok(()) };
        let surroundings = self.surroundings(&admitted.call);
        let output = self.host.while_listening(self.journal, |_| admitted.run(surroundings))?;
        self.conclude(admitted, output)
    }

    /// Takes the next call as far as its start. If it does not start it has its result, unless its
    /// question was cut short.
    pub(super) fn admit(&mut self, pending: &Pending) -> Result<Option<Admitted>, Error> {
        let (call, truncated) = self.journal.call(pending)?;
        let (tool, arguments, plan) = match self.plan(&call, truncated) {
            Ok(planned) => planned,
            Err(error) => {
                return self.refuse(&call, Output::error(error.to_string()), CallFacts::default());
            }
        };
        let Some(GateDecision { approval, suggested, why, remember }) =
            self.gate.authorize(self.journal, self.host, &call, &plan)?
        else {
            return Ok(None);
        };
        let mut unwritten = vec![Payload::from(approval.clone())];
        unwritten.extend(remember.into_iter().map(|rule| Notice::RuleAdded { rule }.into()));
        let mut facts = CallFacts {
            title: self.journal.redact(&plan.title),
            approval: Some(approval.clone()),
            suggested,
            why,
            started_at: None,
            unwritten,
        };
        if approval.decision == Decision::Denied {
            let output = Output::new(CallStatus::Denied, denial(&approval));
            return self.refuse(&call, output, facts);
        }
        let prepared =
            match self.with_context(&call, None, |context| tool.prepare(&plan, context))? {
                Ok(prepared) if prepared.iter().all(fits_in_payload) => prepared,
                Ok(_) => return self.refuse(&call, Output::error(TOO_LARGE), facts),
                Err(error) => {
                    return self.refuse(&call, Output::error(error.to_string()), facts);
                }
            };
        // A snapshot can take seconds, in which the person may have said stop.
        if self.host.is_steered(self.journal)? {
            let output = Output::new(CallStatus::Skipped, not_run(STEERED));
            return self.refuse(&call, output, facts);
        }
        self.start(&call, &plan, prepared.clone(), &mut facts)?;
        let began = self.journal.clock.now();
        Ok(Some(Admitted { call, tool, arguments, plan, prepared, facts, began }))
    }

    fn refuse(
        &mut self,
        call: &Call,
        output: Output,
        facts: CallFacts,
    ) -> Result<Option<Admitted>, Error> {
        self.finish(call, output, None, facts).map(|()| None)
    }

    /// Records what came of running a call.
    pub(super) fn conclude(&mut self, admitted: Admitted, output: Output) -> Result<(), Error> {
        let took = self.journal.clock.now().duration_since(admitted.began).unwrap_or_default();
        self.finish(&admitted.call, output, Some(took.as_millis() as u64), admitted.facts)
    }

    fn plan(
        &mut self,
        call: &Call,
        truncated: bool,
    ) -> Result<(Arc<dyn Tool>, Value, Plan), ToolError> {
        if truncated {
            return Err(ToolError::new(
                "The call was truncated by the output limit and was not run. Send a shorter one.",
            ));
        }
        let tool = self.tool(&call.tool).ok_or_else(|| {
            let offered = self.tools.iter().filter(|tool| !tool.is_on_demand());
            let names: Vec<_> = offered.map(|tool| &*tool.spec().name).collect();
            let name = headline(&call.tool, 80);
            ToolError::new(format!("Unknown tool `{name}`. The tools are: {}", names.join(", ")))
        })?;
        let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let arguments = serde_json::from_str(text).map(Value::Object).map_err(|error| {
            ToolError::new(format!(
                "The arguments are incomplete or not a JSON object, so the call was not run: {error}"
            ))
        })?;
        let plan = self.with_context(call, None, |context| tool.plan(&arguments, context))??;
        if !plan.memo.iter().all(fits_in_payload)
            || plan.blobs.iter().any(|bytes| bytes.len() > STORED_BYTES_MAX)
        {
            return Err(ToolError::new(TOO_LARGE));
        }
        Ok((tool, arguments, plan))
    }

    /// Records the start before the tool runs, so that recovery can tell "never started" from "may
    /// have run".
    fn start(
        &mut self,
        call: &Call,
        plan: &Plan,
        prepared: Option<Value>,
        facts: &mut CallFacts,
    ) -> Result<(), Error> {
        // A copy for undo is of use only if it is exact, so it is not redacted.
        let blobs = plan.blobs.iter().map(|bytes| self.journal.storage.put_blob(bytes));
        let started = ToolStarted {
            call: call.id.clone(),
            tool: call.tool.clone(),
            risk: plan.risk,
            title: headline(&facts.title, TITLE_CHARS_MAX),
            prepared,
            memo: plan.memo.clone(),
            blobs: blobs.collect::<Result<_, _>>()?,
        };
        let mut payloads = std::mem::take(&mut facts.unwritten);
        payloads.push(started.into());
        self.journal.commit(payloads)?;
        facts.approval.iter().for_each(|a| self.host.emit(Event::Approval(a.clone())));
        self.host.emit(Event::ToolStarted {
            call: call.id.clone(),
            tool: call.tool.clone(),
            risk: plan.risk,
            title: facts.title.clone(),
        });
        Ok(())
    }

    /// Goes on with a call that started under an earlier writer.
    pub(super) fn recover(
        &mut self,
        pending: &Pending,
        risk: Risk,
        started: Seq,
    ) -> Result<(), Error> {
        if risk > Risk::ReadOnly {
            return self.reconcile(pending, risk, started);
        }
        if pending.starts < STARTS_MAX {
            return self.decide(pending);
        }
        let (call, _) = self.journal.call(pending)?;
        let text = format!("The call was interrupted {STARTS_MAX} times, and is not tried again.");
        let facts = CallFacts { started_at: Some(risk), ..CallFacts::default() };
        self.finish(&call, Output::error(text), None, facts)
    }

    /// Gives a call that started under an earlier writer its result, without running it.
    pub(super) fn reconcile(
        &mut self,
        pending: &Pending,
        risk: Risk,
        started: Seq,
    ) -> Result<(), Error> {
        let (call, _) = self.journal.call(pending)?;
        let mut facts = CallFacts { started_at: Some(risk), ..CallFacts::default() };
        let mut recovery = Recovery::Unknown;
        if let Payload::ToolStarted(started) = self.journal.payload(started)?
            && let Some(tool) = self.tool(&call.tool).filter(|_| risk > Risk::ReadOnly)
        {
            let recover =
                |context: &ToolContext<'_>| Ok(tool.recover(started.memo.as_ref(), context));
            let found = self.with_context(&call, started.prepared.as_ref(), recover)?;
            recovery = found.unwrap_or(Recovery::Unknown);
            facts.title = started.title;
        }
        let output = match recovery {
            Recovery::Done(output) => output,
            Recovery::Unknown => Output::unknown(OUTCOME_UNKNOWN),
            Recovery::Evidence(evidence) => Output {
                status: CallStatus::Unknown,
                text: format!("{OUTCOME_UNKNOWN}\n{}", evidence.text),
                ..evidence
            },
            Recovery::NotRun => Output::new(
                CallStatus::Skipped,
                "The call was not run: it was interrupted before it had any effect. It is safe to \
                 make it again."
                    .into(),
            ),
        };
        self.finish(&call, output, None, facts)
    }

    /// Gives every open call a result that says it was not run: `because`, or else that the turn
    /// was interrupted.
    pub(super) fn skip_rest(&mut self, because: Option<&str>) -> Result<(), Error> {
        let rest = self.skipped(0, because);
        self.record(rest, CallFacts::default())
    }

    /// Outside a turn, closes the calls that have not started, and leaves those that have.
    pub(super) fn skip_unstarted(&mut self) -> Result<(), Error> {
        let unstarted = self.journal.state.pending.iter().take_while(|call| !call.has_started());
        self.record(unstarted.map(Pending::abandon).collect(), CallFacts::default())
    }

    fn skipped(&self, from: usize, because: Option<&str>) -> Vec<ToolResult> {
        let rest = self.journal.state.pending.iter().skip(from).map(Pending::abandon);
        let explain = |mut result: ToolResult| {
            if let Some(because) = because.filter(|_| result.status == CallStatus::Skipped) {
                result.output = not_run(because);
            }
            result
        };
        rest.map(explain).collect()
    }

    /// Records the result of a call. In a turn the calls behind it may depend on it, so the same commit
    /// skips them if it was interrupted, or if the person refused it and said why.
    fn finish(
        &mut self,
        call: &Call,
        output: Output,
        duration_ms: Option<u64>,
        facts: CallFacts,
    ) -> Result<(), Error> {
        let redirected = facts.approval.as_ref().is_some_and(|approval| {
            approval.decided_by == DecidedBy::User && !approval.reason.is_empty()
        });
        let rest = match output.status {
            _ if !self.journal.state.in_turn() => Vec::new(),
            CallStatus::Unknown | CallStatus::Skipped => self.skipped(1, None),
            CallStatus::Denied if redirected => {
                self.skipped(1, Some("the user denied an earlier one"))
            }
            _ => Vec::new(),
        };
        let result = ToolResult { duration_ms, ..self.result(call, output)? };
        self.record([result].into_iter().chain(rest).collect(), facts)
    }

    /// Commits results for open calls, and reports them. `first` is about the first.
    fn record(&mut self, results: Vec<ToolResult>, mut first: CallFacts) -> Result<(), Error> {
        if results.is_empty() {
            return Ok(());
        }
        let mut payloads = std::mem::take(&mut first.unwritten);
        let unannounced = first.approval.clone().filter(|_| !payloads.is_empty());
        let mut reports = Vec::new();
        for (position, result) in results.into_iter().enumerate() {
            let open = self.journal.state.pending.iter();
            let pending = open.skip(position).find(|pending| pending.call == result.call);
            let pending = pending.cloned().ok_or(Error::CallClosed)?;
            let (call, _) = self.journal.call(&pending)?;
            let known = std::mem::take(&mut first);
            let report =
                CallReport::new(&call, &known.title, known.approval.as_ref(), result.clone());
            let risk = report.risk.or(known.started_at);
            reports.push(CallReport { risk, suggested: known.suggested, why: known.why, ..report });
            payloads.push(result.into());
        }
        self.journal.commit(payloads)?;
        unannounced.into_iter().for_each(|approval| self.host.emit(Event::Approval(approval)));
        for report in reports {
            self.host.emit(Event::ToolFinished(Box::new(report.clone())));
            self.reports.push(report);
        }
        Ok(())
    }

    fn result(&mut self, call: &Call, output: Output) -> Result<ToolResult, Error> {
        // Clipping first could leave half a key, which would no longer be recognized.
        let text = self.journal.secrets.redact(&output.text);
        let text = clip(&text, Output::BYTES_MAX).into_owned();
        // The call has run, so its result must be recorded, with its details or without.
        let mut details = output.details.filter(fits_in_payload);
        details.iter_mut().for_each(|details| self.journal.secrets.redact_value(details));
        let mut attachments = Vec::new();
        for (name, image) in output.images {
            if image.bytes.len() <= STORED_BYTES_MAX {
                let blob = self.journal.put_blob(&image.bytes)?;
                attachments.push(Attachment {
                    name,
                    media_type: image.media_type,
                    blob,
                    pinned: false,
                });
            }
        }
        Ok(ToolResult {
            details,
            marks: output.marks,
            changes: output.changes,
            exit_code: output.exit_code,
            sandbox: output.sandbox,
            attachments,
            pinned: output.pinned,
            background: output.background,
            untrusted: output.untrusted,
            ..ToolResult::new(&call.id, &call.tool, output.status, text)
        })
    }

    fn tool(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.tools.iter().find(|tool| tool.spec().name == name).cloned()
    }

    /// Calls into a tool. The outer error is the session's own, and the inner one the tool's.
    fn with_context<T>(
        &mut self,
        call: &Call,
        prepared: Option<&Value>,
        work: impl FnOnce(&ToolContext<'_>) -> Result<T, ToolError>,
    ) -> Result<Result<T, ToolError>, Error> {
        let surroundings = self.surroundings(call);
        self.host.while_listening(self.journal, |_| surroundings.enter(prepared, work))
    }

    pub(super) fn surroundings(&self, call: &Call) -> Surroundings {
        Surroundings::new(&call.id, self.journal, self.host, &self.gate.policy)
    }
}

/// What the model is told about a denial.
fn denial(approval: &Approval) -> String {
    match (approval.decided_by, &*approval.reason) {
        (DecidedBy::User, "") => "The user denied this call.".to_owned(),
        (DecidedBy::User, reason) => format!("The user denied this call, and said: {reason}"),
        (DecidedBy::Rule, rule) => format!("The call was denied by the rule `{rule}`."),
        (_, reason) => format!("The call was denied: {reason}."),
    }
}

fn not_run(because: &str) -> String {
    format!("The call was not run, because {because}.")
}
