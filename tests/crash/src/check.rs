//! The invariants: a store, read and not written, against the ledger.

use std::{collections::BTreeMap, fmt::Display, path::Path};

use tole_core::{
    CallId, DecidedBy, Decision, Direction, Entries, Payload, Risk, SessionId, SessionInfo, Status,
    Store, payload::Notice, verify,
};

use crate::{
    Violation,
    actors::PROGRESS,
    ledger::{Fate, secret},
    spy::Spy,
};

/// A session that keeps every promise.
pub(crate) struct Found {
    pub(crate) id: SessionId,
    info: SessionInfo,
    pub(crate) is_unfinished: bool,
    pub(crate) is_torn: bool,
    pub(crate) open_calls: usize,
    pub(crate) repairs: usize,
}

#[derive(Default)]
struct Call {
    allowed_by: Option<DecidedBy>,
    starts: u32,
    results: u32,
}

pub(crate) fn require(holds: bool, otherwise: impl FnOnce() -> Violation) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

fn unreadable(error: impl Display) -> Violation {
    format!("the store cannot be read: {error}")
}

/// Checks every session, the list and the names.
pub(crate) fn store(store: &Spy) -> Result<Vec<Found>, Violation> {
    let mut listed = store.list().map_err(unreadable)?;
    listed.sort_by_key(|info| info.id);
    let sessions = store.world.ledger().sessions.clone();
    for (id, known) in sessions {
        let is_listed = listed.iter().any(|info| info.id == id);
        match known.fate {
            Fate::Kept => {
                require(is_listed || known.promised.is_none(), || format!("{id} is gone"))
            }
            // A session that was never promised may go with the power, before its removal begins.
            Fate::BeingRemoved if is_listed || known.promised.is_none() => Ok(()),
            Fate::BeingRemoved => recorded(store, id),
            Fate::Removed => erased(store, id).and_then(|()| recorded(store, id)),
        }?;
    }
    let check = |info: SessionInfo| {
        let found = session(store, info.id)?;
        require(found.info == info, || format!("{:?} is listed as {info:?}", found.info))?;
        if let Some(name) = &info.name {
            let named = store.named(name).map_err(unreadable)?;
            require(named == Some(info.id), || format!("`{name}` leads to {named:?}"))?;
        }
        Ok(found)
    };
    listed.into_iter().map(check).collect()
}

fn recorded(store: &Spy, id: SessionId) -> Result<(), Violation> {
    let removals = store.removals().map_err(unreadable)?;
    require(removals.iter().any(|r| r.id == id), || format!("{id} went without a record"))
}

pub(crate) fn erased(store: &Spy, id: SessionId) -> Result<(), Violation> {
    require(store.read(id).is_err(), || format!("{id} was removed, and is back"))?;
    let holder = store.world.machine.holder(&secret(id));
    holder.map_or(Ok(()), |path| Err(format!("text of {id} remains in {path}")))
}

pub(crate) fn session(store: &Spy, id: SessionId) -> Result<Found, Violation> {
    let known = store.world.ledger().session(id).clone();
    let verified = verify(store, id, known.written).map_err(unreadable)?;
    require(verified.is_sound(), || format!("{id} does not verify: {:?}", verified.fault))?;

    let record = store.read(id).map_err(unreadable)?;
    let mut calls = BTreeMap::<CallId, Call>::new();
    let mut messages = Vec::new();
    let mut turns_ended = 0;
    let mut repairs = 0;
    for entry in Entries::new(&*record, 0, Direction::Forward) {
        let entry = entry.map_err(unreadable)?;
        require(!entry.payload.as_str().contains(PROGRESS), || "progress was recorded".into())?;
        match entry.read().map_err(unreadable)? {
            Payload::User(user) => messages.push(user.text),
            Payload::TurnEnd(_) => turns_ended += 1,
            Payload::Assistant(reply) => {
                calls.extend(reply.calls.into_iter().map(|call| (call.id, Call::default())));
            }
            Payload::Approval(approval) if approval.decision == Decision::Allowed => {
                calls.entry(approval.call).or_default().allowed_by = Some(approval.decided_by);
            }
            Payload::ToolStarted(started) => calls.entry(started.call).or_default().starts += 1,
            Payload::ToolResult(result) => calls.entry(result.call).or_default().results += 1,
            Payload::Notice(Notice::Repaired { bytes, saved_to }) => {
                repairs += 1;
                let saved = store.world.machine.file_len(Path::new(&saved_to));
                require(saved == Some(bytes), || format!("{saved_to} has {saved:?} of {bytes}"))?;
            }
            _ => {}
        }
    }

    for message in &known.messages {
        let count = messages.iter().filter(|kept| *kept == message).count();
        require(count == 1, || format!("the accepted message `{message}` is there {count} times"))?;
    }
    require(turns_ended >= known.turns_ended, || format!("{id} has lost the end of a turn"))?;
    for (call, risk) in &known.effects {
        let is_recorded = calls.get(call).is_some_and(|found| match found.allowed_by {
            Some(by) => found.starts == 1 && (*risk == Risk::Write || by == DecidedBy::User),
            None => false,
        });
        require(is_recorded, || format!("call {call} ran without its approval and its start"))?;
    }
    require(calls.values().all(|call| call.results <= 1), || "a call has two results".into())?;

    let finished = calls.iter().filter(|(_, call)| call.results > 0).map(|(id, _)| id.clone());
    store.world.ledger().finished.extend(finished);
    let info = SessionInfo::new(id, store.kind(), record.head());
    let is_torn = verified.torn_tail.is_some();
    if is_torn {
        store.world.note("torn tail");
    }
    let open_calls = calls.values().filter(|call| call.results == 0).count();
    Ok(Found { id, is_unfinished: info.state != Status::Idle, info, is_torn, open_calls, repairs })
}
