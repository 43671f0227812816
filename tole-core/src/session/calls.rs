//! One call, from its plan through the gate to its result.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    authorize::{Gate, GateDecision},
    host::Host,
    journal::Journal,
};
use crate::{
    Call, CallReport, CallStatus, DecidedBy, Decision, Error, Event, Output, Payload, Permit, Plan,
    Recovery, Risk, Rule, Seq, Tool, ToolContext, ToolError,
    machine::OUTCOME_UNKNOWN,
    payload::{Approval, Attachment, Notice, ToolResult, ToolStarted},
    recordable::{STORED_BYTES_MAX, fits_in_payload},
    state::Pending,
    text::{clip, headline},
    tool::Report,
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

impl CallRunner<'_> {
    /// Plans the next call, takes it to the gate, and runs it if it is allowed.
    pub(super) fn decide(&mut self, pending: &Pending) -> Result<(), Error> {
        let (call, truncated) = self.journal.call(pending)?;
        let (tool, arguments, plan) = match self.plan(&call, truncated) {
            Ok(planned) => planned,
            Err(error) => {
                return self.finish(&call, Output::error(error.to_string()), None, <_>::default());
            }
        };
        let Some(GateDecision { approval, suggested, why, remember }) =
            self.gate.authorize(self.journal, self.host, &call, &plan)?
        else {
            return Ok(());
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
            return self.finish(&call, output, None, facts);
        }
        let prepared =
            match self.with_context(&call, None, |context| tool.prepare(&plan, context))? {
                Ok(prepared) if prepared.iter().all(fits_in_payload) => prepared,
                Ok(_) => return self.finish(&call, Output::error(TOO_LARGE), None, facts),
                Err(error) => {
                    return self.finish(&call, Output::error(error.to_string()), None, facts);
                }
            };
        // A snapshot can take seconds, in which the person may have said stop.
        if self.host.is_steered(self.journal)? {
            let output = Output::new(CallStatus::Skipped, not_run(STEERED));
            return self.finish(&call, output, None, facts);
        }
        self.start(&call, &plan, prepared.clone(), &mut facts)?;

        let seen_by_person = approval.decided_by == DecidedBy::User;
        let permit = Permit { call: &call.id, arguments: &arguments, plan: &plan, seen_by_person };
        let began = self.journal.clock.now();
        let ran = self.with_context(&call, prepared.as_ref(), |context| tool.run(&permit, context));
        let output = ran?.unwrap_or_else(|error| Output::error(error.to_string()));
        let took = self.journal.clock.now().duration_since(began).unwrap_or_default();
        self.finish(&call, output, Some(took.as_millis() as u64), facts)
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

    /// Records the result of the next call. The calls behind it may depend on it, so the same commit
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
            CallStatus::Unknown | CallStatus::Skipped => self.skipped(1, None),
            CallStatus::Denied if redirected => {
                self.skipped(1, Some("the user denied an earlier one"))
            }
            _ => Vec::new(),
        };
        let result = ToolResult { duration_ms, ..self.result(call, output)? };
        self.record([result].into_iter().chain(rest).collect(), facts)
    }

    /// Commits results for the first open calls, and reports them. `first` is about the first.
    fn record(&mut self, results: Vec<ToolResult>, mut first: CallFacts) -> Result<(), Error> {
        if results.is_empty() {
            return Ok(());
        }
        let mut payloads = std::mem::take(&mut first.unwritten);
        let unannounced = first.approval.clone().filter(|_| !payloads.is_empty());
        let mut reports = Vec::new();
        for (position, result) in results.into_iter().enumerate() {
            let pending = self.journal.state.pending[position].clone();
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
        let host = self.host;
        let secrets = self.journal.secrets.clone();
        let held = Mutex::new(String::new());
        let show = |text: String| {
            if !text.is_empty() {
                host.emit(Event::ToolProgress { call: call.id.clone(), text });
            }
        };
        let report = |report: Report<'_>| match report {
            Report::Progress(piece) => show(secrets.redact_piece(&mut held.lock(), piece)),
            Report::Warning(text) => host.warn(secrets.redact(text).into_owned()),
        };
        let context = ToolContext {
            session: self.journal.id,
            call: &call.id,
            workspace: self.journal.workspace().to_owned(),
            cancel: &host.cancel,
            marks: self.journal.marks.clone(),
            secrets: secrets.clone(),
            policy: &self.gate.policy,
            rules: self.journal.state.facts.rules.clone(),
            in_turn: self.journal.state.in_turn(),
            read_untrusted: self.journal.state.op.read_untrusted,
            prepared,
            steering: &host.steering,
            report: &report,
        };
        let done = host.while_listening(self.journal, |_| catch_panic(|| work(&context)));
        show(secrets.redact(&held.lock()).into_owned());
        done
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

fn catch_panic<T>(work: impl FnOnce() -> Result<T, ToolError>) -> Result<T, ToolError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(ToolError::new(format!("The tool panicked: {message}")))
    })
}

fn not_run(because: &str) -> String {
    format!("The call was not run, because {because}.")
}
