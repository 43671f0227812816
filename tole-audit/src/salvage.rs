//! Copying what is sound in a damaged session into a new one.

use std::{collections::VecDeque, time::SystemTime};

use serde::{Deserialize, Serialize};
use tole_core::{
    Call, CallStatus, Digest, Entry, EntryId, Finding, Json, Outcome, Payload, Scribe, Seq,
    SessionId, StorageError, Store,
    payload::{Notice, Origin, ToolResult},
};

use crate::{
    Error,
    timeline::{NOT_INTACT, try_scan},
};

/// The kind of an entry that wraps a sound one which makes no sense without what was lost.
const ORPHAN: &str = "orphan";
const LOST_CALL: &str =
    "The rest of this call's record was lost. It may have run: check before you repeat it.";

/// What [`salvage`] made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Salvaged {
    /// The new session.
    pub id: SessionId,
    /// How many entries it took over, the orphans included.
    pub entries: u64,
    /// How many of them lost their context, such as a result whose call is gone. Each is wrapped
    /// in an entry of the kind `orphan`, which no model is sent and no view counts.
    pub orphans: u64,
    /// How many gaps it marks.
    pub gaps: u64,
}

/// Copies the sound entries of session `id`, on both sides of any damage, into a new session of
/// `target`. The original is only read.
///
/// Entries keep their ids and times and get new seqs and hashes. Each gap is marked with a
/// [`Notice::Gap`]. No approval is ever made up: a call whose record is incomplete gets a result
/// that says so. The new session starts idle, with no workspace and no remembered rule.
pub fn salvage(
    source: &dyn Store,
    id: SessionId,
    name: Option<&str>,
    target: &dyn Store,
) -> Result<Salvaged, Error> {
    let report = Salvaged { id: SessionId::generate(), entries: 0, orphans: 0, gaps: 0 };
    let mut work = Salvage {
        source,
        id,
        scribe: Scribe::new(target, report.id)?,
        report,
        last: Last::default(),
        in_gap: false,
        open_calls: VecDeque::new(),
        request: None,
    };
    let head = source.read(id).map(|record| record.head().clone());
    try_scan(source, id, |finding| work.take(finding))??;
    if head.is_ok_and(|head| head.seq > work.last.seq && head.hash != work.last.stored) {
        work.gap(format!("after seq {}", work.last.seq), "the last entries are gone".into())?;
    }
    work.finish(name)
}

struct Salvage<'a> {
    source: &'a dyn Store,
    id: SessionId,
    scribe: Scribe,
    report: Salvaged,
    last: Last,
    /// Nothing has been taken over since the last gap mark.
    in_gap: bool,
    open_calls: VecDeque<Call>,
    /// The latest message of the person, with its new seq. A retry rewinds to it.
    request: Option<(EntryId, Seq)>,
}

/// The last entry that the scan found, sound or not.
#[derive(Default)]
struct Last {
    seq: Seq,
    id: Option<EntryId>,
    stored: Digest,
    /// What its hash should be, in case the hash is the part that was damaged.
    computed: Digest,
    /// The store has reported damage since.
    lost: bool,
}

impl Salvage<'_> {
    fn take(&mut self, finding: Finding) -> Result<(), Error> {
        match finding {
            Finding::Entry(entry) => self.entry(entry),
            Finding::Damage { place, cause } => {
                self.last.lost = true;
                self.gap(place, cause)
            }
            _ => Ok(()),
        }
    }

    fn entry(&mut self, entry: Entry) -> Result<(), Error> {
        let last = &self.last;
        let place = format!("seq {}", entry.seq);
        let computed = entry.hash_after(&last.stored);
        let chained = [last.stored, last.computed].iter().any(|h| entry.check_hash(h).is_ok());
        // The entry after a hole cannot be checked, because the hash before it went with the hole.
        let after_hole =
            entry.seq > last.seq.saturating_add(1) && (last.lost || entry.parent != last.id);
        self.last =
            Last { seq: entry.seq, id: Some(entry.id), stored: entry.hash, computed, lost: false };
        match (chained, after_hole) {
            (true, _) => {}
            (false, true) => self.gap(format!("before {place}"), "entries are missing".into())?,
            (false, false) => return self.gap(place, NOT_INTACT.into()),
        }
        let Ok(mut payload) = entry.read() else {
            return self.gap(place, "its payload cannot be read".into());
        };
        let lost = self.copy_blobs(&payload)?;
        if let Some(digest) = lost.first() {
            self.gap(place.clone(), format!("its blob {digest} is gone or was changed"))?;
        }
        match &mut payload {
            Payload::User(user) => user.attachments.retain(|file| !lost.contains(&file.blob)),
            Payload::ToolStarted(started) => started.blobs.retain(|blob| !lost.contains(blob)),
            _ => {}
        }
        let whole = !payload.blobs().iter().any(|blob| lost.contains(blob));
        if !(whole && self.place(&entry, payload)?) {
            if self.report.gaps == 0 {
                self.gap(place, "it cannot follow the entries before it".into())?;
            }
            self.orphan(&entry)?;
        }
        self.report.entries += 1;
        self.in_gap = false;
        Ok(())
    }

    /// Returns the blobs that are lost.
    fn copy_blobs(&mut self, payload: &Payload) -> Result<Vec<Digest>, Error> {
        let mut lost = Vec::new();
        for digest in payload.blobs() {
            match self.source.blob(self.id, &digest) {
                Ok(bytes) if Digest::of(&bytes) == digest => drop(self.scribe.put_blob(&bytes)?),
                Ok(_) | Err(StorageError::MissingBlob(_) | StorageError::Damaged { .. }) => {
                    lost.push(digest);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(lost)
    }

    /// Writes `payload`, first opening or ending a turn where the gap swallowed that. Returns
    /// whether it fits.
    fn place(&mut self, entry: &Entry, mut payload: Payload) -> Result<bool, Error> {
        let mut parent = None;
        if let Payload::Notice(Notice::Rewound { to }) = &mut payload {
            let Some((id, seq)) = self.request.filter(|(id, _)| entry.parent == Some(*id)) else {
                return Ok(false);
            };
            parent = Some(id);
            *to = seq;
        }
        let mut calls = Vec::new();
        match &payload {
            Payload::Assistant(reply) => {
                self.close_calls()?;
                if !self.scribe.in_turn() {
                    self.scribe.write(SystemTime::now(), Notice::Resumed)?;
                }
                calls.clone_from(&reply.calls);
            }
            Payload::HostCall(host) => {
                if !self.scribe.takes_host_call() {
                    self.end_turn()?;
                }
                calls.clone_from(&host.calls);
            }
            Payload::User(_) | Payload::Notice(Notice::Begun { .. } | Notice::Rewound { .. }) => {
                self.end_turn()?;
            }
            Payload::TurnEnd(_) => self.close_calls()?,
            _ => {}
        }
        let asks = matches!(payload, Payload::User(_));
        let answered = match &payload {
            Payload::ToolResult(result) => Some(result.call.clone()),
            _ => None,
        };
        let Some(seq) = fitted(self.scribe.rewrite(entry.id, parent, entry.at.clone(), payload))?
        else {
            return Ok(false);
        };
        if asks {
            self.request = Some((entry.id, seq));
        }
        if let Some(place) = self.open_calls.iter().position(|c| Some(&c.id) == answered.as_ref()) {
            self.open_calls.remove(place);
        }
        // As in the session's state, the newest calls are the first to be closed.
        calls.into_iter().rev().for_each(|call| self.open_calls.push_front(call));
        Ok(true)
    }

    fn orphan(&mut self, entry: &Entry) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Orphan<'a> {
            kind: &'a str,
            payload: &'a Json,
        }
        let json = Json::new(&Orphan { kind: &entry.kind, payload: &entry.payload });
        let payload =
            Payload::Other { kind: ORPHAN.into(), json: json.map_err(std::io::Error::from)? };
        self.scribe.rewrite(entry.id, None, entry.at.clone(), payload)?;
        self.report.orphans += 1;
        Ok(())
    }

    fn gap(&mut self, place: String, cause: String) -> Result<(), Error> {
        if !std::mem::replace(&mut self.in_gap, true) {
            self.close_calls()?;
            self.scribe.write(SystemTime::now(), Notice::Gap { place, cause })?;
            self.report.gaps += 1;
        }
        Ok(())
    }

    /// The scribe's own way to close a call says that it was not run, which nobody knows here.
    fn close_calls(&mut self) -> Result<(), Error> {
        while let Some(call) = self.open_calls.pop_front() {
            // The first status that the call's stage admits is the true one.
            for (status, output) in [
                (CallStatus::Denied, "Denied."),
                (CallStatus::Unknown, LOST_CALL),
                (CallStatus::Error, LOST_CALL),
            ] {
                let result = ToolResult::new(&call.id, &call.tool, status, output);
                if fitted(self.scribe.write(SystemTime::now(), result))?.is_some() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn end_turn(&mut self) -> Result<(), Error> {
        self.close_calls()?;
        Ok(self.scribe.end_turn(SystemTime::now(), Outcome::Cancelled)?)
    }

    fn finish(mut self, name: Option<&str>) -> Result<Salvaged, Error> {
        if self.report.entries == 0 {
            return Err(Error::NothingSound(self.id));
        }
        self.end_turn()?;
        let begun = Notice::Begun {
            origin: Origin::Salvage,
            source: Some(self.id.to_string()),
            name: name.map(str::to_owned),
            title: None,
            workspace: None,
            model: None,
            host: None,
            version: None,
        };
        self.scribe.write(SystemTime::now(), begun)?;
        self.scribe.finish()?;
        Ok(self.report)
    }
}

/// `None` if the state machine refused the entry, which changes nothing.
fn fitted<T>(written: Result<T, tole_core::Error>) -> Result<Option<T>, Error> {
    match written {
        Ok(value) => Ok(Some(value)),
        Err(tole_core::Error::InvalidTransition(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
