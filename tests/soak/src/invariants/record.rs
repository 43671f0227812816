//! Invariants of the sessions and their messages.

use std::collections::BTreeSet;

use super::evidence::Evidence;
use crate::{
    command::Intent,
    error::{Result, ensure},
};

/// Every entry that was there before the round still is, unless `rm` took its whole session.
pub(super) fn nothing_is_lost(Evidence { round, .. }: &Evidence<'_>) -> Result {
    let restores = round.has(|intent| *intent == Intent::Import);
    for (id, before) in &round.before.sessions {
        let removable = round.may_have_removed(id);
        match round.after.sessions.get(id) {
            None => {
                ensure!(removable, "session {id} is gone, and nobody removed it");
            }
            Some(after) => {
                let replaced = removable && restores;
                ensure!(replaced || after.extends(&before.entries), "{id} lost or changed entries");
            }
        }
    }
    Ok(())
}

/// A message counts as acknowledged once the model was asked to answer it, or its command exited 0.
pub(super) fn acknowledged_messages_are_there_once(evidence: &Evidence<'_>) -> Result {
    let round = evidence.round;
    for (id, session) in &round.after.sessions {
        let mut seen = BTreeSet::new();
        for marker in session.messages() {
            ensure!(seen.insert(marker.clone()), "{marker} is in {id} twice");
        }
    }

    let received = evidence.server.received();
    let copies = round.has(|intent| *intent == Intent::Copy);
    for outcome in round.outcomes {
        let command = &outcome.command;
        for marker in command.messages() {
            let sessions = round.after.sessions.values();
            let holders = sessions.filter(|session| session.messages().contains(marker));
            let holders: Vec<_> = holders.map(|session| session.id.clone()).collect();
            ensure!(copies || holders.len() <= 1, "{marker} is in several sessions: {holders:?}");

            let acknowledged = outcome.succeeded() || received.contexts.contains_key(marker);
            if !acknowledged || round.may_have_removed_work_of(command) {
                continue;
            }
            ensure!(!holders.is_empty(), "{marker} was acknowledged, and is in no session");
            let addressed = round.surely_addressed(command).map(|session| session.id.clone());
            for id in addressed.into_iter().chain(outcome.reported_session()) {
                ensure!(holders.contains(&id), "{marker} is in {holders:?}, and not in {id}");
            }
        }
    }
    Ok(())
}

pub(super) fn sessions_are_unique(Evidence { round, history, .. }: &Evidence<'_>) -> Result {
    let mut names = BTreeSet::new();
    for (id, session) in &round.after.sessions {
        let in_one_store = round.after.copies(id) == 1;
        ensure!(in_one_store || history.half_moved.contains(id), "{id} is in both stores");
        if let Some(name) = &session.name {
            ensure!(names.insert(name), "two sessions are named {name}");
        }
    }
    Ok(())
}

/// Every request is well-formed, and holds the earlier messages, if only through summaries. The
/// scripted model's summaries keep every marker that it is shown.
pub(super) fn requests_are_whole(Evidence { round, server, .. }: &Evidence<'_>) -> Result {
    let rejections = server.rejections();
    ensure!(rejections.is_empty(), "a strict server refuses a request: {rejections:?}");

    let received = server.received();
    for outcome in round.outcomes {
        let Some(session) = round.surely_addressed(&outcome.command) else { continue };
        for marker in outcome.command.messages() {
            let Some(context) = received.contexts.get(marker) else { continue };
            for earlier in session.messages() {
                ensure!(context.contains(&earlier), "the request for {marker} lacks {earlier}");
            }
        }
    }
    Ok(())
}
