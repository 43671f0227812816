//! Invariants of exit codes: success means that it was done, and a failure has a reason.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::evidence::Evidence;
use crate::{
    command::{Command, Exit, Intent, Outcome},
    error::{Error, Result, ensure},
    marker::markers_in,
    round::Round,
    scratch::parse,
    server::answer_to,
    snapshot::{Entry, Session},
};

pub(super) fn success_was_true(Evidence { round, .. }: &Evidence<'_>) -> Result {
    for outcome in round.outcomes.iter().filter(|outcome| outcome.succeeded()) {
        match confirm(round, outcome) {
            Err(Error::Violation(cause)) => {
                return Err(Error::Violation(format!("{outcome}, but {cause}")));
            }
            other => other?,
        }
    }
    Ok(())
}

/// Checks that a command which exited 0 did what it is for, unless another may have undone that.
fn confirm(round: &Round<'_>, outcome: &Outcome) -> Result {
    let command = &outcome.command;
    let before = round.surely_addressed(command);
    let after = before.and_then(|session| round.after.sessions.get(&session.id));
    let has_rival = |rival: fn(&Intent) -> bool| round.others(command).any(|c| rival(&c.intent));
    match &command.intent {
        Intent::Send(markers) if !round.may_have_removed_work_of(command) => {
            for marker in markers {
                let answer = answer_to(marker);
                let mut replies =
                    round.after.sessions.values().flat_map(|s| s.of_kind("assistant"));
                let is_recorded = replies.any(|reply| reply.payload["text"] == answer.as_str());
                ensure!(is_recorded, "no answer to {marker} is recorded");
                ensure!(outcome.stdout.contains(&answer), "it printed no answer to {marker}");
            }
        }
        Intent::RunFlow(order) => {
            ensure!(round.after.ledger.contains(order), "{order} was not paid");
        }
        Intent::Continue if round.outcomes.len() == 1 && command.args[0] == "resume" => {
            ensure!(after.is_none_or(|s| s.state != "interrupted"), "it is still interrupted");
        }
        Intent::Undo if round.outcomes.len() == 1 => {
            if let Some(file) = before.and_then(file_just_written) {
                ensure!(!round.after.files.contains(&file), "{file} is still there");
            }
        }
        Intent::Copy => {
            if let Some((source, copy)) = before.zip(reported(round, outcome)?) {
                ensure!(copy.messages().starts_with(&source.messages()), "the copy lacks messages");
            }
        }
        Intent::Import => {
            if let Some(session) = reported(round, outcome)? {
                let missing = &markers_in(&command.stdin) - &session.markers();
                ensure!(missing.is_empty(), "{} lacks {missing:?}", session.id);
            }
        }
        Intent::Move(store) if !has_rival(|intent| matches!(intent, Intent::Move(_))) => {
            if let Some(session) = after {
                ensure!(session.store == *store, "it is in {}", session.store);
                ensure!(round.after.copies(&session.id) == 1, "it is in both stores");
            }
        }
        Intent::Rename(name) if !has_rival(|intent| matches!(intent, Intent::Rename(_))) => {
            if let Some(session) = after {
                ensure!(session.name.as_deref() == Some(name), "its name is {:?}", session.name);
            }
        }
        Intent::Remove if !has_rival(|intent| *intent == Intent::Import) => {
            ensure!(after.is_none(), "the session is still there");
        }
        Intent::Export => {
            let lines = outcome.stdout.lines();
            let entries = lines.filter_map(|line| parse::<Entry>(line).ok()).collect();
            let export = Session { entries, ..Session::default() };
            ensure!(before.is_none_or(|s| export.extends(&s.entries)), "entries are missing");
            ensure!(after.is_none_or(|s| s.extends(&export.entries)), "the log has other entries");
        }
        Intent::ListMessages => confirm_messages(round, &outcome.stdout)?,
        _ => {}
    }
    Ok(())
}

/// The session that the command says it made; `None` if `rm` may have taken it since.
fn reported<'a>(round: &Round<'a>, outcome: &Outcome) -> Result<Option<&'a Session>> {
    let id = outcome.reported_session().unwrap_or_default();
    if round.may_have_removed(&id) {
        return Ok(None);
    }
    let session = round.after.sessions.get(&id);
    ensure!(session.is_some(), "there is no session {id:?}");
    Ok(session)
}

/// The file that the session's last turn wrote, if nothing has happened in the session since.
fn file_just_written(session: &Session) -> Option<String> {
    let message = session.of_kind("user").last()?;
    let call = session.calls().pop()?;
    let is_last_turn = session.entries.last()?.kind == "turn_end"
        && call.write_started > Some(message.seq)
        && matches!(call.result, Some((_, "ok")));
    let arguments: serde_json::Value = parse(call.arguments).ok()?;
    arguments["path"].as_str().filter(|_| is_last_turn).map(str::to_owned)
}

/// A listing that ran beside other commands has each earlier message once, and invents none.
fn confirm_messages(round: &Round<'_>, printed: &str) -> Result {
    #[derive(Deserialize)]
    struct Row {
        session: String,
        seq: u64,
    }

    let mut listed = BTreeSet::new();
    for Row { session, seq } in parse::<Vec<Row>>(printed)? {
        let log = round.after.sessions.get(&session);
        let exists = log.is_some_and(|log| log.entries.iter().any(|entry| entry.seq == seq));
        ensure!(exists || round.may_have_removed(&session), "{session} has no seq {seq}");
        ensure!(listed.insert((session.clone(), seq)), "it lists seq {seq} of {session} twice");
    }
    for (id, session) in round.before.sessions.iter().filter(|(id, _)| !round.may_have_removed(id))
    {
        for Entry { seq, .. } in session.of_kind("user") {
            ensure!(listed.contains(&(id.clone(), *seq)), "it leaves out seq {seq} of {id}");
        }
    }
    Ok(())
}

/// No command panics or hangs. Beside others it may find a session busy, gone or changed, but by
/// itself it succeeds, whatever earlier kills have left.
pub(super) fn failures_have_a_reason(Evidence { round, .. }: &Evidence<'_>) -> Result {
    for outcome in round.outcomes {
        match outcome.exit {
            // 3 is a denied call or an unknown outcome, and 4 a flow that waits at its gate.
            Exit::Killed | Exit::Code(0 | 3 | 4) => {}
            Exit::Code(1 | 2) => {
                let is_alone = round.outcomes.len() == 1;
                ensure!(!is_alone || may_refuse(round, &outcome.command), "{outcome}");
            }
            Exit::Code(_) | Exit::TimedOut | Exit::Signal(_) => {
                return Err(Error::Violation(outcome.to_string()));
            }
        }
    }
    Ok(())
}

/// Whether the state before the round gives the command a reason to refuse.
fn may_refuse(round: &Round<'_>, command: &Command) -> bool {
    let session = round.addressed(command);
    let is_taken = |name: &str| round.before.find(name).is_some();
    match &command.intent {
        // The run of a flow need not take messages.
        Intent::Send(_) => session.is_some_and(|session| session.order().is_some()),
        // The name may be that of a conversation, or of a copy that cannot run.
        Intent::RunFlow(_) => session.is_some(),
        // There may be nothing to resume, retry, undo or compare.
        Intent::Continue => command.args[0] != "resume" || !is_interrupted_turn(session),
        Intent::Undo | Intent::Redo | Intent::Schedule => true,
        Intent::Read => command.target.is_some(),
        Intent::Copy => command.args.last().is_some_and(|name| is_taken(name)),
        Intent::Rename(name) => {
            is_taken(name) || session.is_some_and(|s| s.of_kind("schedule").next().is_some())
        }
        Intent::Move(store) => session.is_some_and(|session| session.store == *store),
        // The session of an export may be there already, with other entries.
        Intent::Import => round.before.sessions.keys().any(|id| command.stdin.contains(id)),
        Intent::Tick | Intent::Compact | Intent::Remove | Intent::Export | Intent::ListMessages => {
            false
        }
    }
}

fn is_interrupted_turn(session: Option<&Session>) -> bool {
    session.is_some_and(|session| session.state == "interrupted" && session.order().is_none())
}
