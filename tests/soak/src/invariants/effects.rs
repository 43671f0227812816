//! Invariants of what tools do outside tole: lines in the ledger, and files in the workspace.

use serde_json::Value;

use super::evidence::Evidence;
use crate::{
    command::Intent,
    error::{Result, ensure},
    round::Round,
    server::PAY_SCRIPT,
    snapshot::{Call, Session},
};

/// The lines that the round added to the ledger.
fn new_effects<'a>(round: &Round<'a>) -> &'a [String] {
    round.after.ledger.get(round.before.ledger.len()..).unwrap_or_default()
}

/// The sessions that were there before the round and have only grown, with their last seq then.
fn grown<'a>(round: &Round<'a>) -> impl Iterator<Item = (&'a Session, u64)> {
    let before = round.before;
    round.after.sessions.values().filter_map(move |session| {
        let earlier = before.sessions.get(&session.id)?;
        session.extends(&earlier.entries).then_some((session, earlier.last_seq()))
    })
}

fn is_payment(call: &Call<'_>) -> bool {
    call.tool == "external_call" || call.arguments.contains(PAY_SCRIPT)
}

pub(super) fn no_effect_happens_twice(Evidence { round, history, .. }: &Evidence<'_>) -> Result {
    for effect in new_effects(round) {
        let count = round.after.ledger.iter().filter(|line| *line == effect).count();
        let asked_again = history.imported.contains(effect) || history.reordered.contains(effect);
        ensure!(count == 1 || asked_again, "{effect} was paid {count} times");
    }
    Ok(())
}

/// Each effect has a recorded start of its own, and each call that is recorded as done had its
/// effect.
pub(super) fn effects_are_recorded(Evidence { round, .. }: &Evidence<'_>) -> Result {
    let mut unexplained: Vec<_> = new_effects(round).iter().collect();
    for (id, session) in &round.after.sessions {
        for call in session.calls().iter().filter(|call| is_payment(call)) {
            let is_effect = |effect: &String| call.arguments.contains(effect);
            if matches!(call.result, Some((_, "ok"))) {
                let happened = round.after.ledger.iter().any(is_effect);
                ensure!(happened, "{id} records {} as done, and it was not", call.arguments);
            }
            if call.write_started > Some(round.seq_before(id))
                && let Some(index) = unexplained.iter().position(|effect| is_effect(effect))
            {
                unexplained.remove(index);
            }
        }
    }
    let erasable = round.has(|intent| *intent == Intent::Remove);
    ensure!(unexplained.is_empty() || erasable, "no start is recorded for {unexplained:?}");
    Ok(())
}

/// After a payment whose outcome is unknown, no Write call starts until a person has sent a message
/// after hearing of it. Nobody is at a terminal here to allow one sooner.
pub(super) fn unknown_outcomes_stop_writes(Evidence { round, .. }: &Evidence<'_>) -> Result {
    for (session, seq_before) in grown(round) {
        let id = &session.id;
        let calls = session.calls();
        // A flow's own calls are decided by `flow settle`, and not by a message.
        let calls: Vec<_> = calls.iter().filter(|call| call.tool != "external_call").collect();
        for call in calls.iter().filter(|call| is_payment(call)) {
            let Some((unknown, "unknown")) = call.result else { continue };
            // A message that is sent by the very command which finds the outcome unknown was
            // written without knowing.
            let only_runs = round.addressing(id).all(|command| command.args[0] != "chat");
            let unheard = unknown > seq_before && only_runs && round.addressing(id).count() == 1;
            let next_message = session.of_kind("user").map(|m| m.seq).find(|&seq| seq > unknown);
            let end = next_message.filter(|_| !unheard).unwrap_or(u64::MAX);
            for start in calls.iter().filter_map(|call| call.write_started) {
                ensure!(
                    !(unknown.max(seq_before) + 1..end).contains(&start),
                    "in {id}, a Write call starts at seq {start}, after the unknown outcome at {unknown}"
                );
            }
        }
    }
    Ok(())
}

/// A file that is recorded as written is there, and only `undo` or `redo` takes one away.
pub(super) fn files_change_as_recorded(Evidence { round, .. }: &Evidence<'_>) -> Result {
    if round.has(|intent| matches!(intent, Intent::Undo | Intent::Redo)) {
        let fixtures = round.before.files.iter().filter(|name| !name.contains("call"));
        for name in fixtures {
            ensure!(round.after.files.contains(name), "{name} is gone, and no call had made it");
        }
        return Ok(());
    }
    // A temporary file that a kill left may be cleared away.
    for name in round.before.files.iter().filter(|name| !name.starts_with('.')) {
        ensure!(round.after.files.contains(name), "{name} is gone, and nobody undid it");
    }
    for (session, seq_before) in grown(round) {
        for call in session.calls().iter().filter(|call| call.tool == "write_file") {
            if call.write_started > Some(seq_before) && matches!(call.result, Some((_, "ok"))) {
                let arguments: Value = serde_json::from_str(call.arguments).unwrap_or_default();
                let name = arguments["path"].as_str().unwrap_or_default();
                ensure!(round.after.files.contains(name), "{name} was recorded, and not written");
            }
        }
    }
    Ok(())
}
