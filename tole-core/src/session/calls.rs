//! One call, from its plan through the gate to its result.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Session,
    journal::{STORED_BYTES_MAX, fits_in_payload},
};
use crate::{
    Answer, Call, CallReport, CallStatus, DecidedBy, Decision, Error, Event, Output, Payload,
    Permit, Plan, Question, Recovery, Risk, Rule, Seq, Tool, ToolContext, ToolError, Verdict,
    payload::{Approval, Notice, ToolResult, ToolStarted},
    record::checked_entry,
    state::Pending,
    text::{clip, headline},
};

/// A ReadOnly call is run again after a crash, but not for ever: it may be what crashes.
const STARTS_MAX: u32 = 3;
const MAY_REPEAT: &str = "an earlier call's outcome is unknown, and this one may repeat it";
const MAY_LOSE_KEY: &str = "it holds `[redacted]`, which may take the place of a real key";

/// What the gate made of a call.
struct Ruling {
    approval: Approval,
    suggested: Vec<Rule>,
    /// The person asked for `suggested` to be kept.
    remember: bool,
}

impl Session {
    pub(super) fn decide(&mut self, pending: &Pending) -> Result<(), Error> {
        let (call, cut_off) = self.journal.call(pending)?;
        let (tool, arguments, plan) = match self.plan(&call, cut_off) {
            Ok(planned) => planned,
            Err(error) => {
                let result = self.result(&call, Output::error(error.to_string()));
                return self.finish(Vec::new(), result, |_| {});
            }
        };
        let Some(Ruling { approval, suggested, remember }) = self.rule_on(&call, &plan)? else {
            return Ok(());
        };
        let mut payloads = vec![Payload::from(approval.clone())];
        if remember {
            payloads.extend(suggested.iter().map(|r| Notice::RuleAdded { rule: r.clone() }.into()));
        }
        let result = if approval.decision == Decision::Allowed {
            let blobs = plan.blobs.iter().map(|bytes| self.journal.put_blob(bytes));
            let started = ToolStarted {
                call: call.id.clone(),
                tool: call.tool.clone(),
                risk: plan.risk,
                memo: plan.memo.clone(),
                blobs: blobs.collect::<Result<_, _>>()?,
            };
            // The start is recorded before the tool runs, so that recovery can tell "never
            // started" from "may have run".
            payloads.push(started.into());
            self.journal.commit(std::mem::take(&mut payloads))?;
            self.emit(Event::Approval(approval.clone()));
            let seen_by_person = approval.decided_by == DecidedBy::User;
            let permit =
                Permit { call: &call.id, arguments: &arguments, plan: &plan, seen_by_person };
            self.run(&*tool, &call, &permit)
        } else {
            ToolResult::new(&call.id, &call.tool, CallStatus::Denied, denial(&approval))
        };
        self.finish(payloads, result, |report| {
            report.title = plan.title;
            report.risk = approval.risk;
            report.decision = Some(approval.decision);
            report.decided_by = Some(approval.decided_by);
            report.unattended = approval.unattended;
            report.suggested = suggested;
        })
    }

    fn plan(&self, call: &Call, cut_off: bool) -> Result<(Arc<dyn Tool>, Value, Plan), ToolError> {
        if cut_off {
            return Err(ToolError::new(
                "The call was cut off by the output limit and was not run. Send a shorter one.",
            ));
        }
        let tool = self.tool(&call.tool).ok_or_else(|| {
            let names: Vec<_> = self.tools().map(|spec| &*spec.name).collect();
            let name = headline(&call.tool, 80);
            ToolError::new(format!("Unknown tool `{name}`. The tools are: {}", names.join(", ")))
        })?;
        let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let arguments = serde_json::from_str(text).map(Value::Object).map_err(|error| {
            ToolError::new(format!(
                "The arguments are cut off or not a JSON object, so the call was not run: {error}"
            ))
        })?;
        let plan = guard(|| tool.plan(&arguments, &self.tool_context()))?;
        if !plan.memo.iter().all(fits_in_payload)
            || plan.blobs.iter().any(|bytes| bytes.len() > STORED_BYTES_MAX)
        {
            return Err(ToolError::new("The call is too large to record, so it was not run."));
        }
        Ok((tool, arguments, plan))
    }

    /// Returns `None` if the turn was cancelled while the question was open.
    fn rule_on(&mut self, call: &Call, plan: &Plan) -> Result<Option<Ruling>, Error> {
        let ruling = |decision, decided_by, reason: String| Ruling {
            approval: Approval {
                call: call.id.clone(),
                tool: call.tool.clone(),
                risk: Some(plan.risk),
                decision,
                decided_by,
                reason,
                unattended: false,
            },
            suggested: Vec::new(),
            remember: false,
        };
        let state = &self.journal.state;
        let may_repeat = (state.op.cautious && state.op.ended.is_none()).then_some(MAY_REPEAT);
        let may_lose_key = self.journal.was_redacted(&call.arguments).then_some(MAY_LOSE_KEY);
        let caution = may_repeat.or(may_lose_key).filter(|_| plan.risk > Risk::ReadOnly);
        let rules = &state.facts.rules;
        let (why, suggested) = match self.policy.judge(&call.tool, plan, rules) {
            Verdict::Deny { rule } => {
                return Ok(Some(ruling(Decision::Denied, DecidedBy::Rule, rule.to_string())));
            }
            Verdict::Allow { .. } if let Some(caution) = caution => (caution.into(), Vec::new()),
            Verdict::Allow { by, reason } => {
                return Ok(Some(ruling(Decision::Allowed, by, reason)));
            }
            Verdict::Ask { why } if let Some(caution) = caution => {
                (format!("{why}; {caution}"), Vec::new())
            }
            Verdict::Ask { why } => (why, self.policy.suggestions(&call.tool, plan, rules)),
        };
        let asked = Notice::Asked { call: call.id.clone(), risk: plan.risk, why: why.clone() };
        self.journal.commit(vec![asked.into()])?;
        let question = Question {
            call: call.id.clone(),
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
            risk: plan.risk,
            title: plan.title.clone(),
            why: why.clone(),
            preview: plan.preview.clone(),
            always: suggested.clone(),
        };
        let answer = self.approver.ask(&question, &self.cancel);
        if self.cancel.is_cancelled() {
            return Ok(None);
        }
        let remember = answer == Answer::Always;
        let ruling = match answer {
            Answer::Yes | Answer::Always => ruling(Decision::Allowed, DecidedBy::User, why),
            Answer::No { reason } => {
                ruling(Decision::Denied, DecidedBy::User, reason.unwrap_or_default())
            }
            Answer::Unattended => {
                let reason = format!("nobody could be asked, and it needs approval: {why}");
                let mut ruling = ruling(Decision::Denied, DecidedBy::Policy, reason);
                ruling.approval.unattended = true;
                ruling
            }
        };
        Ok(Some(Ruling { suggested, remember, ..ruling }))
    }

    fn run(&mut self, tool: &dyn Tool, call: &Call, permit: &Permit<'_>) -> ToolResult {
        self.emit(Event::ToolStarted {
            call: call.id.clone(),
            tool: call.tool.clone(),
            risk: permit.risk(),
            title: permit.plan.title.clone(),
        });
        let began = self.journal.clock.now();
        let output = guard(|| tool.run(permit, &self.tool_context()))
            .unwrap_or_else(|error| Output::error(error.to_string()));
        let took = self.journal.clock.now().duration_since(began).unwrap_or_default();
        ToolResult { duration_ms: Some(took.as_millis() as u64), ..self.result(call, output) }
    }

    pub(super) fn recover(
        &mut self,
        pending: &Pending,
        risk: Risk,
        started: Seq,
    ) -> Result<(), Error> {
        if risk > Risk::ReadOnly {
            return self.look_into(pending, risk, started);
        }
        if pending.starts < STARTS_MAX {
            return self.decide(pending);
        }
        let output =
            format!("The call was interrupted {STARTS_MAX} times, and is not tried again.");
        let result = ToolResult::new(&pending.call, &pending.tool, CallStatus::Error, output);
        self.finish(Vec::new(), result, |report| report.risk = Some(risk))
    }

    /// Gives a call that started under an earlier writer its result, without running it.
    pub(super) fn look_into(
        &mut self,
        pending: &Pending,
        risk: Risk,
        started: Seq,
    ) -> Result<(), Error> {
        let (call, _) = self.journal.call(pending)?;
        let memo = match checked_entry(self.record(), started)?.read()? {
            Payload::ToolStarted(started) => started.memo,
            _ => None,
        };
        let recovery = self
            .tool(&call.tool)
            .filter(|_| risk > Risk::ReadOnly)
            .and_then(|tool| guard(|| Ok(tool.recover(memo.as_ref(), &self.tool_context()))).ok());
        let result = match recovery.unwrap_or(Recovery::Unknown) {
            Recovery::Done(output) => self.result(&call, output),
            Recovery::Unknown => pending.abandon(),
            Recovery::NotRun => {
                let output = "The call was not run: it was interrupted before it had any effect. \
                              It is safe to make it again.";
                ToolResult::new(&call.id, &call.tool, CallStatus::Skipped, output)
            }
        };
        self.finish(Vec::new(), result, |report| report.risk = Some(risk))
    }

    /// Gives every open call a result that says it was not run.
    pub(super) fn skip_rest(&mut self) -> Result<(), Error> {
        let rest: Vec<_> = self.journal.state.pending.iter().map(Pending::abandon).collect();
        if rest.is_empty() {
            return Ok(());
        }
        self.record_results(Vec::new(), rest, |_| {})
    }

    /// Records the result of the next call. If that call was cut off, those behind it may depend
    /// on it, so the same commit skips them.
    fn finish(
        &mut self,
        before: Vec<Payload>,
        result: ToolResult,
        describe: impl FnOnce(&mut CallReport),
    ) -> Result<(), Error> {
        let cut_off = matches!(result.status, CallStatus::Unknown | CallStatus::Skipped);
        let mut results = vec![result];
        if cut_off {
            results.extend(self.journal.state.pending.iter().skip(1).map(Pending::abandon));
        }
        self.record_results(before, results, describe)
    }

    fn record_results(
        &mut self,
        mut payloads: Vec<Payload>,
        results: Vec<ToolResult>,
        describe_first: impl FnOnce(&mut CallReport),
    ) -> Result<(), Error> {
        let open: Vec<_> = self.journal.state.pending.iter().take(results.len()).cloned().collect();
        let mut reports = Vec::new();
        for (pending, result) in open.iter().zip(&results) {
            reports.push(CallReport::new(result.clone(), self.journal.call(pending)?.0.arguments));
        }
        reports.first_mut().map(describe_first);
        let denial = payloads.iter().find_map(|payload| match payload {
            Payload::Approval(approval) => Some(Event::Approval(approval.clone())),
            _ => None,
        });
        payloads.extend(results.into_iter().map(Payload::from));
        self.journal.commit(payloads)?;
        if let Some(event) = denial {
            self.emit(event);
        }
        for report in reports {
            self.emit(Event::ToolFinished(Box::new(report.clone())));
            self.turn.tool_calls.push(report);
        }
        Ok(())
    }

    fn result(&self, call: &Call, output: Output) -> ToolResult {
        let Output { status, text, details, marks } = output;
        // The call has run, so its result must be recorded, with its details or without.
        let mut details = details.filter(fits_in_payload);
        // Clipping first could leave half a key, which would no longer be recognized.
        let text = self.journal.redact(text);
        details.iter_mut().for_each(|details| self.journal.redact_strings(details));
        let text = clip(&text, Output::BYTES_MAX);
        ToolResult { details, marks, ..ToolResult::new(&call.id, &call.tool, status, text) }
    }

    fn tool(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.tools.iter().find(|tool| tool.spec().name == name).cloned()
    }

    fn tool_context(&self) -> ToolContext<'_> {
        ToolContext {
            session: self.id,
            workspace: self.workspace(),
            cancel: &self.cancel,
            marks: &self.journal.marks,
        }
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

fn guard<T>(work: impl FnOnce() -> Result<T, ToolError>) -> Result<T, ToolError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(ToolError::new(format!("The tool panicked: {message}")))
    })
}
