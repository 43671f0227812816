//! What `run` and `resume` share: taking one turn and reporting it.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use serde_json::{Value, json};
use tole::{Assistant, Chat};
use tole_core::{Event, Finish, Outcome, Session, SessionId, Status, Turn};
use tole_terminal::{Replies, Screen, Style, safe};

use super::flow::stops;
use crate::{
    error::{CliError, Exit, Result},
    output,
    signals::Signals,
    wiring,
};

/// How a script follows a turn, and bounds it.
#[derive(clap::Args, Clone, Copy)]
pub(super) struct ScriptFlags {
    /// Print {session, outcome, answer, finish, value, usage, tool_calls}
    #[arg(long)]
    pub(super) json: bool,
    /// Print a JSON object for each thing that happens; the last is that of --json
    #[arg(long, conflicts_with = "json")]
    pub(super) events: bool,
    /// Show no progress; questions, warnings and errors still show
    #[arg(long, short)]
    quiet: bool,
    /// Stop the turn after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// With nobody to ask, stop at the gate in place of denying the call
    #[arg(long, help_heading = "Approval")]
    park: bool,
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above 0")
}

impl ScriptFlags {
    pub(super) fn prints_json(self) -> bool {
        self.json || self.events
    }

    /// The object of `--json`, which is also the last of `--events`.
    pub(super) fn report(self, session: Option<SessionId>, turn: &Turn) -> Value {
        let calls = turn.tool_calls.iter().map(|call| {
            json!({
                "call": call.call,
                "tool": call.tool,
                "arguments": call.arguments,
                "risk": call.risk,
                "decision": call.decision,
                "decided_by": call.decided_by,
                "status": call.status,
                "duration_ms": call.duration_ms,
                "exit_code": call.exit_code,
            })
        });
        let mut report = json!({
            "session": session,
            "outcome": turn.outcome,
            "answer": turn.answer,
            "finish": turn.finish,
            "value": turn.value,
            "usage": turn.usage,
            "tool_calls": calls.collect::<Vec<_>>(),
        });
        if self.events {
            report["type"] = "result".into();
        }
        report
    }

    /// Gives an error from before the turn the same JSON shape as one from within it.
    pub(super) fn as_failed_turn(self, error: CliError) -> CliError {
        let mut turn = Turn::default();
        turn.outcome = Outcome::Failed;
        error.with_json(self.report(None, &turn))
    }
}

pub(super) struct OneTurn {
    screen: Screen,
    signals: Signals,
    flags: ScriptFlags,
    streams: bool,
}

impl OneTurn {
    pub(super) fn new(flags: ScriptFlags) -> Result<Self> {
        // A script wants the answer alone, not what the model said between its calls.
        let streams = !flags.prints_json() && !flags.quiet && io::stdout().is_terminal();
        let screen = Screen::new(if streams { Replies::Stream } else { Replies::Hidden });
        Ok(Self { screen, signals: Signals::watch()?, flags, streams })
    }

    pub(super) fn wire(&self, assistant: Assistant) -> Assistant {
        let ScriptFlags { events, quiet, timeout, park, .. } = self.flags;
        let screen = self.screen.clone();
        let mut assistant = wiring::at_terminal(assistant, &screen, &self.signals);
        if quiet {
            assistant = assistant.on_note(|_| {}).on_flow_progress(|_| {});
        }
        if park {
            assistant = assistant.park();
        }
        timeout.into_iter().fold(assistant, Assistant::timeout).on_event(move |event| {
            if events {
                // The last line fails in the same way, and is reported.
                let _ = output::json(event);
            }
            if !quiet || matches!(event, Event::Warning { .. }) {
                screen.show(event);
            }
        })
    }

    pub(super) fn take<T>(
        &self,
        chat: &mut Chat,
        turn: impl FnOnce(&mut Chat) -> std::result::Result<T, tole::Error>,
    ) -> Result {
        let ended = self.signals.busy(|| turn(chat));
        self.screen.finish();
        chat.stop_jobs();
        let session = chat.session();
        let turn = session.last_turn();
        let mut report = self.flags.report(Some(session.id()), turn);
        let resume = format!("`tole resume {}` finishes the turn", session.handle());
        let exit = match ended {
            Ok(_) => exit(turn),
            Err(tole::Error::Session(tole_core::Error::Parked(question))) => {
                let style = Style::stderr();
                let waits = format!(
                    "{} {} needs a person: {}",
                    question.tool, question.title, question.why
                );
                let next = stops::how_to_approve(&question.always, &session.handle());
                self.screen.tell(&format!("{} {}", style.yellow("waiting:"), safe(&waits)));
                self.screen.tell(&format!("{} {}", style.cyan("hint:"), safe(&next)));
                report["outcome"] = "waiting".into();
                report["question"] = json!(question);
                Exit::Unattended
            }
            Err(error @ (tole::Error::Session(_) | tole::Error::TimedOut(_))) => {
                return Err(with_next_step(error, session, &resume).with_json(report));
            }
            Err(error) => return Err(error.into()),
        };
        let printed = if self.flags.prints_json() {
            output::json(&report)
        } else if !self.streams && turn.outcome == Outcome::Done {
            output::line(safe(turn.answer.trim_end_matches('\n')))
        } else {
            self.screen.check_output()
        };
        if turn.outcome == Outcome::Cancelled {
            output::note(format!("Interrupted; {resume}."));
        }
        match printed.map_err(CliError::from) {
            // A reader that has left changes nothing about how the turn ended.
            Err(error) if error.exit != Exit::Done => Err(error),
            _ => Ok(exit),
        }
    }
}

/// The error of a turn, with `resume`, which says how to go on, where that would help.
pub(super) fn with_next_step(error: tole::Error, session: &Session, resume: &str) -> CliError {
    use tole_core::Error::{MessageExceedsWindow, Storage, TooLarge};

    let hint = match &error {
        _ if session.status() == Status::Idle => None,
        tole::Error::Session(MessageExceedsWindow { .. } | TooLarge { .. }) => None,
        // What is unfinished may be an earlier turn, and this message never stored.
        tole::Error::Session(Storage(_)) => {
            Some(format!("after that, {resume} from its last recorded step"))
        }
        tole::Error::Session(_) | tole::Error::TimedOut(_) => {
            Some(format!("your message is saved: {resume}"))
        }
        _ => None,
    };
    CliError::from(error).hints(hint)
}

pub(super) fn exit(turn: &Turn) -> Exit {
    match turn.outcome {
        Outcome::Cancelled => Exit::Interrupted,
        Outcome::Failed => Exit::Failed,
        Outcome::Done if turn.finish != Finish::Complete => Exit::Failed,
        Outcome::Done if turn.tool_calls.iter().any(|call| call.unattended) => Exit::Unattended,
        Outcome::Done => Exit::Done,
    }
}
