//! What `run`, `signal`, `settle` and `resume` share: taking a run as far as it goes, and
//! reporting where that is.

use std::io::{self, IsTerminal};

use serde_json::{Value, json};
use tole::Assistant;
use tole_core::{Session, StorageError};
use tole_flow::{Error, Flow, Report, Runner, Stop};
use tole_terminal::{Replies, Screen, Style, safe};

use super::{person, stops};
use crate::{
    error::{CliError, Exit, Result},
    output,
    signals::Signals,
    wiring,
};

type Reported = std::result::Result<Report, Error>;

pub(super) struct Driver {
    assistant: Assistant,
    screen: Screen,
    signals: Signals,
    json: bool,
    pub(super) allows_stubs: bool,
    /// Each is a signal and its payload.
    pub(super) answers: Vec<(String, Value)>,
}

/// A report, and what a person types to name its run.
type Rested = (Report, String);

impl Driver {
    pub(super) fn new(assistant: Assistant, json: bool) -> Result<Self> {
        let screen = Screen::new(Replies::Hidden);
        let signals = Signals::watch()?;
        let assistant = wiring::at_terminal(assistant, &screen, &signals);
        Ok(Self { assistant, screen, signals, json, allows_stubs: false, answers: Vec::new() })
    }

    /// Starts a run, or goes on with the one that has this name.
    pub(super) fn start(&self, flow: &Flow, input: Value, name: Option<&str>) -> Result {
        let opened = self.assistant.flows().open_or_draft(flow, name);
        let (runner, session) =
            opened.map_err(|error| self.not_opened(error, name.unwrap_or_default()))?;
        let answer = |runner: Runner, (signal, payload)| runner.answer(signal, payload);
        let runner =
            self.answers.iter().cloned().fold(runner.allow_stubs(self.allows_stubs), answer);
        self.finish(
            self.work(&runner, session, |runner, session| runner.start(session, flow, input))?,
        )
    }

    /// Opens the run that `wanted` names, and sets it going.
    pub(super) fn carry_on(
        &self,
        wanted: &str,
        act: impl FnOnce(&Runner, &mut Session) -> Reported,
    ) -> Result {
        self.finish(self.reopen(wanted, act)?)
    }

    fn reopen(
        &self,
        wanted: &str,
        act: impl FnOnce(&Runner, &mut Session) -> Reported,
    ) -> Result<Rested> {
        let opened = self.assistant.flows().open(wanted);
        let (runner, session) = opened.map_err(|error| self.not_opened(error, wanted))?;
        self.work(&runner, session, act)
    }

    fn not_opened(&self, error: tole::Error, wanted: &str) -> CliError {
        let id = self.assistant.sessions().find(wanted).ok().map(|(_, id)| id);
        let error = match error {
            tole::Error::Session(tole_core::Error::Storage(StorageError::InUse(_))) => busy(wanted),
            error => error.into(),
        };
        error.with_json(json!({"session": id}))
    }

    /// Lets go of the session, so that the run can be signalled while a question is open here.
    fn work(
        &self,
        runner: &Runner,
        mut session: Session,
        act: impl FnOnce(&Runner, &mut Session) -> Reported,
    ) -> Result<Rested> {
        let report = self.signals.busy(|| act(runner, &mut session));
        self.screen.finish();
        match report {
            Ok(report) => Ok((report, session.handle())),
            Err(Error::Session(tole_core::Error::Storage(StorageError::NameTaken(name)))) => {
                Err(busy(&name))
            }
            Err(error) => {
                let id = session.facts().job.as_ref().map(|_| session.id());
                Err(CliError::from(error).with_json(json!({"session": id})))
            }
        }
    }

    fn finish(&self, (mut report, mut handle): Rested) -> Result {
        while !self.json && io::stdin().is_terminal() && !self.signals.leaving() {
            let id = report.session.to_string();
            let rested = match &report.stop {
                Some(Stop::Gate(gate)) => {
                    let Some(payload) = person::answer(gate, &self.screen) else { break };
                    let (store, session) = self.assistant.sessions().find(&id)?;
                    if Flow::of_run(&*store.read(session)?)?.ignores_refusal(&gate.node, &payload) {
                        output::warn("any answer opens this gate, so a no leaves the run waiting");
                        break;
                    }
                    self.reopen(&id, |runner, session| {
                        runner.signal_gate(session, &gate.signal, Some(&gate.node), payload)
                    })
                }
                Some(stop @ Stop::Unknown { call, .. }) => {
                    let Some(settlement) = person::settle(stop, &self.screen) else { break };
                    self.reopen(&id, |runner, session| {
                        runner.settle(session, Some(call.as_str()), settlement)
                    })
                }
                _ => break,
            };
            (report, handle) = rested?;
        }
        self.print(&report, &handle)
    }

    fn print(&self, report: &Report, handle: &str) -> Result {
        let Some(stop) = &report.stop else {
            if self.json {
                output::json(report)?;
            } else {
                output::note(format!("Done; `tole flow status {handle}` shows the run."));
                print_result(&report.result)?;
            }
            return Ok(Exit::Done);
        };
        let exit = match stop {
            Stop::Gate(_) => Exit::Waiting,
            Stop::Approval { .. } | Stop::SignIn { .. } | Stop::Unknown { .. } => Exit::Unattended,
            Stop::Interrupted => Exit::Interrupted,
            _ => {
                let error = CliError::new(stop).hints(stops::next_step(stop, handle));
                return Err(error.with_json(json!(report)));
            }
        };
        self.screen.tell(&stops::describe(stop, handle, Style::stderr()));
        if self.json {
            output::json(report)?;
        }
        Ok(exit)
    }
}

/// A pipe gets the JSON as it is, and a terminal gets nothing that it would act on.
pub(super) fn print_result(result: &Value) -> io::Result<()> {
    let text = format!("{result:#}");
    if io::stdout().is_terminal() { output::line(safe(&text)) } else { output::line(&text) }
}

fn busy(handle: &str) -> CliError {
    CliError::new("the run is busy in another process; try again once it waits or ends")
        .hint(format!("`tole flow status {handle}` shows where it is"))
        .with_json(json!({"busy": true}))
}

/// Gives a failure of the command the JSON shape of a report. Its `stop` is null, since the run
/// itself has not failed.
pub(super) fn as_report(error: CliError) -> CliError {
    error.with_json(json!({"session": null, "outcome": "failed", "result": null, "stop": null}))
}
