//! Every session's head, to keep where the record's writer cannot reach it.

use std::{fmt, str::FromStr, time::SystemTime};

use tole_audit::Partial;
use tole_core::{Digest, Seq, SessionId, timestamp, verify};

use super::{error::SessionsError, handle::Sessions};
use crate::error::Error;

const HEADER: &str = "tole checkpoint 1";

/// The heads of all sessions at one time. As text it is a header, and a line for each session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    at: String,
    heads: Vec<(SessionId, Seq, Digest)>,
}

/// What has become of a session since a [`Checkpoint`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SinceCheckpoint {
    /// It still holds all that it held.
    Kept,
    /// It was erased at this time, and there is a record of that.
    Erased(String),
    /// It was cut, rewritten or removed without a record, as this says.
    Broken(String),
}

impl Sessions {
    /// The head of every session that can be read.
    pub fn checkpoint(&self) -> Partial<Checkpoint> {
        let Partial { found: sessions, mut missing } = self.list();
        let mut heads = Vec::new();
        for info in sessions {
            match info.damage {
                Some(damage) => {
                    missing.push(format!("session {} cannot be read: {damage}", info.id))
                }
                None => heads.push((info.id, info.seq, info.hash)),
            }
        }
        heads.sort_by_key(|head| head.0);
        Partial { found: Checkpoint { at: timestamp(SystemTime::now()), heads }, missing }
    }

    /// Verifies each session of `checkpoint`, and that its chain still passes through that head.
    pub fn verify_since(
        &self,
        checkpoint: &Checkpoint,
    ) -> Result<Vec<(SessionId, SinceCheckpoint)>, Error> {
        let mut removals = Vec::new();
        for store in self.all() {
            removals.extend(store.removals()?);
        }
        // A move leaves a removal too, and an erased session may have been imported again since.
        removals.retain(|removal| removal.moved_to.is_none() && removal.at >= checkpoint.at);
        let check = |&(id, seq, hash): &(SessionId, Seq, Digest)| {
            let found = match self.find_id(id) {
                Ok(store) => {
                    match verify(store, id, Some(hash)).map(|found| (found.fault, found.seq)) {
                        Ok((None, _)) => SinceCheckpoint::Kept,
                        Ok((Some(fault), sound)) => SinceCheckpoint::Broken(format!(
                            "it had {seq} entries, and is sound up to {sound}: {}",
                            fault.cause
                        )),
                        Err(error) => SinceCheckpoint::Broken(error.to_string()),
                    }
                }
                Err(Error::Sessions(SessionsError::NotFound { .. })) => {
                    match removals.iter().find(|removal| removal.id == id) {
                        Some(removal) => SinceCheckpoint::Erased(removal.at.clone()),
                        None => SinceCheckpoint::Broken(
                            "it is gone, with no record of a removal".into(),
                        ),
                    }
                }
                Err(error) => SinceCheckpoint::Broken(error.to_string()),
            };
            (id, found)
        };
        Ok(checkpoint.heads.iter().map(check).collect())
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER} {} {}", self.at, self.heads.len())?;
        self.heads.iter().try_for_each(|(id, seq, hash)| writeln!(f, "{id} {seq} {hash}"))
    }
}

impl FromStr for Checkpoint {
    type Err = SessionsError;

    fn from_str(text: &str) -> Result<Self, SessionsError> {
        let mut lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
        let header =
            lines.next().and_then(|(line, _)| line.strip_prefix(HEADER)?.trim().split_once(' '));
        let invalid = SessionsError::InvalidCheckpoint;
        let (at, count) =
            header.ok_or_else(|| invalid(format!("it does not begin with `{HEADER}`")))?;
        let head = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
            [id, seq, hash] => Some((id.parse().ok()?, seq.parse().ok()?, hash.parse().ok()?)),
            _ => None,
        };
        let read = |(line, number): (&str, u64)| {
            head(line)
                .ok_or_else(|| invalid(format!("line {number} is not an id, a seq and a hash")))
        };
        let heads = lines.map(read).collect::<Result<Vec<_>, _>>()?;
        if count.trim() != heads.len().to_string() {
            return Err(invalid(format!(
                "it has {} sessions, and its first line says otherwise",
                heads.len()
            )));
        }
        Ok(Self { at: at.to_owned(), heads })
    }
}
