//! What `run` and `resume` share: taking one turn and reporting it.

use std::io::{self, IsTerminal};

use serde_json::{Value, json};
use tole_core::{Error, Outcome, Session, SessionId, Status, Turn};
use tole_terminal::{Replies, Screen, safe};

use crate::{
    failure::{Exit, Failure, Result},
    host, output,
    signals::Signals,
};

pub(super) struct OneTurn {
    pub(super) screen: Screen,
    pub(super) signals: Signals,
    json: bool,
    streams: bool,
}

impl OneTurn {
    pub(super) fn new(json: bool) -> Result<Self> {
        // A script wants the answer alone, not what the model said between its calls.
        let streams = !json && io::stdout().is_terminal();
        let screen = Screen::new(if streams { Replies::Stream } else { Replies::Hidden });
        Ok(Self { screen, signals: Signals::watch()?, json, streams })
    }

    pub(super) fn take(
        &self,
        session: &mut Session,
        turn: impl FnOnce(&mut Session) -> std::result::Result<(), Error>,
    ) -> Result {
        let ended = self.signals.busy(|| turn(session));
        self.screen.finish();
        let (turn, report) =
            (session.last_turn(), to_json(Some(session.id()), session.last_turn()));
        let resume = format!("`tole resume {}` finishes the turn", host::handle(session));
        if let Err(error) = ended {
            return Err(failure(error, session, &resume).with_json(report));
        }
        let printed = if self.json {
            output::json(&report)
        } else if !self.streams && turn.outcome == Outcome::Done {
            output::line(safe(turn.answer.trim_end_matches('\n')))
        } else {
            Ok(())
        };
        if turn.outcome == Outcome::Cancelled {
            output::note(format!("Interrupted; {resume}."));
        }
        match printed.map_err(Failure::from) {
            // A reader that has left changes nothing about how the turn ended.
            Err(failure) if failure.exit != Exit::Done => Err(failure),
            _ => Ok(exit(turn)),
        }
    }
}

/// The error of a turn, with `resume`, which says how to go on, where that would help.
pub(super) fn failure(error: Error, session: &Session, resume: &str) -> Failure {
    let hint = match error {
        _ if session.status() == Status::Idle => None,
        Error::MessageExceedsWindow { .. } | Error::TooLarge { .. } => None,
        // What is unfinished may be an earlier turn, and this message never stored.
        Error::Storage(_) => Some(format!("after that, {resume} from its last recorded step")),
        _ => Some(format!("your message is saved: {resume}")),
    };
    Failure::from(error).hints(hint)
}

pub(super) fn exit(turn: &Turn) -> Exit {
    match turn.outcome {
        Outcome::Cancelled => Exit::Interrupted,
        Outcome::Failed => Exit::Failed,
        Outcome::Done if turn.tool_calls.iter().any(|call| call.unattended) => Exit::Unattended,
        Outcome::Done => Exit::Done,
    }
}

pub(super) fn to_json(session: Option<SessionId>, turn: &Turn) -> Value {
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
        })
    });
    json!({
        "session": session,
        "outcome": turn.outcome,
        "answer": turn.answer,
        "usage": turn.usage,
        "tool_calls": calls.collect::<Vec<_>>(),
    })
}

/// Gives a failure from before the turn the same JSON shape as one from within it.
pub(super) fn as_failed_turn(failure: Failure) -> Failure {
    let mut turn = Turn::default();
    turn.outcome = Outcome::Failed;
    failure.with_json(to_json(None, &turn))
}
