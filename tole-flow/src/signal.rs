//! Answers to gates: ahead of time, when they wait, and anew.

use serde_json::Value;
use tole_core::Session;

use crate::{
    Error, Flow, Gate, Kind, Report, Runner, Stop,
    history::History,
    pipeline::Node,
    problem::suggest,
    record::RunEntry,
    report::check_payload,
    run,
    runner::{refuse_secrets, reopen},
};

impl Runner {
    /// Answers the first gate that still lacks `signal`, even one that is not reached yet, and
    /// runs on. A signal that comes after the timeout fails the run.
    ///
    /// If no gate lacks it, and one has this very payload, the run just goes on. Any other payload
    /// takes the place of the last answer, as long as the run is not done and no effect has
    /// followed from that answer.
    pub fn signal(
        &self,
        session: &mut Session,
        signal: &str,
        payload: Value,
    ) -> Result<Report, Error> {
        self.signal_gate(session, signal, None, payload)
    }

    /// Like [`signal`](Self::signal), for the gate with this id alone. That makes it safe to
    /// repeat where several gates share a signal.
    pub fn signal_gate(
        &self,
        session: &mut Session,
        signal: &str,
        gate: Option<&str>,
        payload: Value,
    ) -> Result<Report, Error> {
        let (history, flow) = reopen(session)?;
        if is_over(&history) {
            return self.drive(session, &flow, history);
        }
        let meant = gates_of(&flow, signal, gate)?;
        let answer = |gate: &Node| history.signals.get(&gate.id).map(|signal| &signal.payload);
        let (node, redo) = match meant.iter().copied().find(|gate| is_open(&history, gate)) {
            Some(open) if history.gate(&open.id).is_some_and(Gate::is_overdue) => {
                return self.drive(session, &flow, history);
            }
            Some(open) => {
                if let Some(Err(stop @ Stop::Failed { .. })) = &history.end {
                    let why = format!("the run waits for no signal, since {stop}");
                    return Err(Error::Refused(why));
                }
                (open, Vec::new())
            }
            None if meant.iter().any(|gate| answer(gate) == Some(&payload)) => {
                return self.drive(session, &flow, history);
            }
            None => answer_to_replace(&flow, &history, signal, &meant)?,
        };
        check_answer(session, &flow, node, &payload)?;
        drop(history);
        RunEntry::Signal { node: node.id.clone(), signal: signal.to_owned(), payload, redo }
            .write(session)?;
        let history = History::read(session.record())?;
        self.drive(session, &flow, history)
    }

    /// The entries that give the [answers](Self::answer) to the gates that have none yet.
    pub(crate) fn early_answers(
        &self,
        session: &Session,
        flow: &Flow,
        history: &History,
    ) -> Result<Vec<RunEntry>, Error> {
        let is_waiting = !is_over(history) && !matches!(history.end, Some(Ok(_)));
        let has_failed = matches!(history.end, Some(Err(Stop::Failed { .. })));
        let mut entries = Vec::new();
        for (signal, payload) in &self.services.answers {
            let gates = gates_of(flow, signal, None)?;
            let differs = |gate: &&Node| {
                history.signals.get(&gate.id).is_some_and(|given| given.payload != *payload)
            };
            if gates.iter().all(differs) {
                return Err(Error::Refused(format!(
                    "the run has another answer to `{signal}`; send that signal by itself to \
                     replace it, or name a new session"
                )));
            }
            for gate in gates {
                check_answer(session, flow, gate, payload)?;
                if is_waiting && !has_failed && is_open(history, gate) {
                    entries.push(RunEntry::Signal {
                        node: gate.id.clone(),
                        signal: signal.clone(),
                        payload: payload.clone(),
                        redo: Vec::new(),
                    });
                }
            }
        }
        Ok(entries)
    }
}

fn is_over(history: &History) -> bool {
    match &history.end {
        Some(Err(Stop::Gate(gate))) => gate.is_overdue(),
        end => matches!(end, Some(Err(Stop::Abandoned { .. }))),
    }
}

fn is_open(history: &History, gate: &Node) -> bool {
    !history.is_skipped(&gate.id) && !history.signals.contains_key(&gate.id)
}

fn check_answer(session: &Session, flow: &Flow, gate: &Node, payload: &Value) -> Result<(), Error> {
    refuse_secrets(session, "the payload", payload)?;
    check_payload(&gate.signal, &run::payload_schema(&flow.pipeline, gate), payload)
}

/// The gates that a signal may be for. There is at least one.
fn gates_of<'a>(flow: &'a Flow, signal: &str, id: Option<&str>) -> Result<Vec<&'a Node>, Error> {
    let gates: Vec<_> = flow.pipeline.scheduled().filter(|n| n.kind == Kind::HitlGate).collect();
    let is_meant = |gate: &&Node| gate.signal == signal && id.is_none_or(|id| id == gate.id);
    let meant: Vec<_> = gates.iter().copied().filter(is_meant).collect();
    if !meant.is_empty() {
        return Ok(meant);
    }
    Err(Error::Refused(match id {
        _ if gates.is_empty() => "the pipeline has no gate".to_owned(),
        Some(id) => format!("the pipeline has no gate `{id}` with the signal `{signal}`"),
        None => {
            let fix = suggest(signal, gates.iter().map(|gate| &*gate.signal));
            format!("the pipeline has no signal `{signal}`; {fix}")
        }
    }))
}

/// The gate of `meant` that was answered last, and the nodes that a new answer makes run anew.
fn answer_to_replace<'a>(
    flow: &Flow,
    history: &History,
    signal: &str,
    meant: &[&'a Node],
) -> Result<(&'a Node, Vec<String>), Error> {
    let closed = format!("no gate waits for the signal `{signal}` any more");
    let answered = meant.iter().filter_map(|gate| Some((history.signals.get(&gate.id)?.seq, gate)));
    let last = answered.max_by_key(|(seq, _)| *seq);
    let Some((_, gate)) = last.filter(|_| !matches!(history.end, Some(Ok(_)))) else {
        return Err(Error::Refused(closed));
    };
    let redo = flow.pipeline.dependents(&gate.id);
    match history.effects.iter().filter(|step| redo.contains(&step.node)).min() {
        Some(step) => Err(Error::Refused(format!("{closed}: `{step}` has acted on its answer"))),
        None => Ok((gate, redo)),
    }
}
