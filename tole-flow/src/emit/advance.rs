//! Taking a run to its next stop, for an engine that may ask for the same thing many times.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{Seq, Session, Status};

use crate::{
    Error, Flow, Outcome, Report, Runner, Settlement, Stop,
    history::History,
    runner::{record_end, reopen},
};

/// Temporal refuses a payload of 2 MB, and would retry the activity for ever. Python's escapes can
/// make a text three times as long.
const REPORT_BYTES_MAX: usize = 512 << 10;
/// How long an engine waits before it looks whether a person has worked on the run directly.
const WAIT_SECONDS_MAX: f64 = 86_400.0;

/// What an engine wants of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Order {
    /// Begin, unless it has begun.
    Start {
        /// The run's input.
        input: Value,
    },
    /// Answer a gate.
    Signal {
        /// The gate's signal.
        signal: String,
        /// The answer.
        payload: Value,
        /// The last [`EngineReport::seen`]. A signal of this name that the record holds after it is
        /// this very one, and does not answer a second gate.
        seen: Seq,
    },
    /// Settle the call whose outcome is unknown.
    Settle {
        /// The person's choice.
        #[serde(flatten)]
        settlement: Settlement,
        /// The call that the person saw, from [`Stop::Unknown`].
        call: String,
    },
    /// Go on if it can, and apply a gate's timeout.
    Resume,
}

/// Where a run stands, as an engine keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EngineReport {
    /// How far the run is. If [`clipped`](Self::clipped), without its result and its stop.
    #[serde(flatten)]
    pub report: Report,
    /// The same in a line, for a person.
    pub text: String,
    /// The seq of the record's end.
    pub seen: Seq,
    /// When to send [`Order::Resume`], if no other order has come.
    pub wait_seconds: f64,
    /// Why the order was not carried out.
    pub refused: Option<String>,
    /// Whether the report was too large for an engine. The record has all of it.
    pub clipped: bool,
}

impl Runner {
    /// Carries `order` out at most once, and runs on to the next stop. Unlike
    /// [`resume`](Self::resume), it gives a failed run no new attempts, so an engine can repeat it
    /// freely. A run that has begun keeps its own pipeline, whatever `flow` is now.
    pub fn advance(
        &self,
        session: &mut Session,
        flow: &Flow,
        order: Order,
    ) -> Result<EngineReport, Error> {
        let history = History::read_outline(session.record())?;
        // A kill right after a failure must not pass for an interruption, which is resumed.
        if let (Some(end @ Err(Stop::Failed { .. })), Some(job), Status::Interrupted) =
            (&history.end, session.facts().job.clone(), session.status())
        {
            record_end(session, &job.title, end.clone())?;
        }
        let obeyed = match order {
            Order::Start { input } => Some(Ok(self.start(session, flow, input)?)),
            Order::Signal { signal, payload, seen } => {
                let is_new = !history.signals.values().any(|s| s.seq > seen && s.name == signal);
                is_new.then(|| self.signal(session, &signal, payload))
            }
            Order::Settle { call, settlement } => {
                Some(self.settle(session, Some(&call), settlement))
            }
            Order::Resume => None,
        };
        let refused = match obeyed {
            Some(Err(Error::Refused(why))) => Some(why),
            Some(report) => return Ok(EngineReport::new(session, report?, None)),
            None => None,
        };
        let (history, stored) = reopen(session)?;
        let report = self.drive(session, &stored, history)?;
        Ok(EngineReport::new(session, report, refused))
    }
}

impl EngineReport {
    fn new(session: &Session, mut report: Report, refused: Option<String>) -> Self {
        let text = report.stop.as_ref().map_or("done".into(), Stop::to_string);
        let left = match &report.stop {
            Some(Stop::Gate(gate)) => {
                gate.deadline.parse().ok().map(|deadline: jiff::Timestamp| {
                    deadline.duration_since(jiff::Timestamp::now()).as_secs_f64()
                })
            }
            _ => None,
        };
        let clipped = json!(report).to_string().len() > REPORT_BYTES_MAX;
        if clipped {
            report.result = Value::Null;
            report.stop = None;
        }
        let is_waiting = report.outcome == Outcome::Waiting;
        let wait_seconds = left.unwrap_or(WAIT_SECONDS_MAX).clamp(0.1, WAIT_SECONDS_MAX);
        Self {
            report,
            text: tole_core::text::headline(&text, 2000),
            seen: session.record().head().seq,
            wait_seconds: if is_waiting { wait_seconds } else { 0.0 },
            refused,
            clipped,
        }
    }
}
