//! tole's lossless export: a header, the entries with their blobs before them, and a footer that
//! names the head. It is taken whole or not at all. Every hash is kept, unless it holds a secret:
//! then it is checked as it is, and written anew without the secret.

use std::{collections::HashMap, fmt::Display, time::SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use tole_core::{
    Digest, Direction, Entry, EntryId, Facts, Json, Limit, Payload, Scribe, Secrets, Seq,
    SessionId, StorageError,
    payload::{Notice, Origin},
};

use crate::{
    Error, json,
    source::{Line, Source},
    target::{Fingerprint, Target},
};

const VERSION: u64 = 1;
/// A shorter line may have any number of values, as the output of a flow's step may.
const DENSE_BYTES_MAX: usize = 17 << 20;

#[derive(Deserialize)]
struct Header {
    tole_export: u64,
    id: SessionId,
    name: Option<String>,
}

#[derive(Deserialize)]
struct Blob {
    blob: Digest,
    base64: String,
}

#[derive(Deserialize)]
struct Footer {
    head: Digest,
    entries: u64,
}

/// What the first reading finds.
struct Outline {
    header: Header,
    last: Entry,
    entries: u64,
}

/// Copies the lines of an export into a session.
struct Copier<'a> {
    scribe: &'a mut Scribe,
    secrets: &'a Secrets,
    /// The hash of each blob in the export, and in the session.
    blobs: HashMap<Digest, Digest>,
    previous_hash: Digest,
    /// Once an entry has changed, so does the hash of each later one.
    is_rewriting: bool,
    /// The new seq of each message that was rewritten, for a retry that rewinds to it.
    messages: HashMap<EntryId, Seq>,
    seq: Seq,
}

fn bad(line: u64, cause: impl Display) -> Error {
    Error::BadExport { line, cause: cause.to_string() }
}

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let outline = outline(source)?;
    let Some(mut draft) = target.begin(choose_id(&outline, target)?)? else { return Ok(()) };
    draft.name = outline.header.name;

    let mut copier = Copier {
        scribe: &mut draft.scribe,
        secrets: &target.secrets,
        blobs: HashMap::new(),
        previous_hash: Digest::default(),
        is_rewriting: false,
        messages: HashMap::new(),
        seq: 0,
    };
    let mut copied = 0;
    let mut lines = source.lines()?;
    lines.next()?;
    while let Some(line) = lines.next()? {
        if copied < outline.entries {
            copied += u64::from(copier.copy_line(&line)?);
        }
    }
    let gaps = copier.seq.saturating_sub(copied);
    if copier.is_rewriting {
        target.skipped.add("secrets, so the hashes from the first of them on are new");
    }
    target.finish(draft, SystemTime::now(), gaps)
}

fn outline(source: &mut Source<'_>) -> Result<Outline, Error> {
    let mut lines = source.lines()?;
    let first = lines.next()?.ok_or(Error::UnknownFormat)?;
    let mut number = first.number;
    let header: Header = serde_json::from_str(&first.text).map_err(|error| bad(number, error))?;
    if header.tole_export != VERSION {
        let found = header.tole_export;
        return Err(bad(number, format!("its version is {found}, and this tole reads {VERSION}")));
    }

    let mut last = None;
    let mut footer = None::<Footer>;
    let mut entries = 0;
    while let Some(line) = lines.next()? {
        number = line.number;
        if footer.is_some() {
            return Err(bad(number, "something follows its last line"));
        }
        if line.text.len() > DENSE_BYTES_MAX && json::has_too_many_values(&line.text) {
            let cause = format!(
                "it has more than {} values in over {} MiB",
                json::VALUES_MAX,
                DENSE_BYTES_MAX >> 20
            );
            return Err(bad(number, cause));
        }
        match serde_json::from_str::<Entry>(&line.text) {
            Ok(entry) => {
                last = Some(entry);
                entries += 1;
            }
            Err(_) if serde_json::from_str::<Blob>(&line.text).is_ok() => {}
            Err(error) => {
                footer = Some(serde_json::from_str(&line.text).map_err(|_| bad(number, error))?);
            }
        }
    }
    let footer = footer.ok_or_else(|| bad(number, "it is cut short, since it names no head"))?;
    match last {
        Some(last) if (last.hash, entries) == (footer.head, footer.entries) => {
            Ok(Outline { header, last, entries })
        }
        _ => Err(bad(number, "its entries are not those that its last line names")),
    }
}

/// The export's own id, unless the session of that id lacks some of the export. Then the two have
/// gone separate ways, and both are kept.
fn choose_id(
    Outline { header, last, .. }: &Outline,
    target: &Target<'_>,
) -> Result<SessionId, Error> {
    let Some((_, record)) = target.find(header.id)? else { return Ok(header.id) };
    let is_import = Facts::of(record.head())?.origin == Some(Origin::Import);
    let there = record.entries(last.seq, Direction::Forward, Limit { count: 1, bytes: 1 })?;
    // An entry that was rewritten without a secret has another hash, but its id and its time.
    let is_same = |entry: &Entry| {
        entry.hash == last.hash || (entry.id == last.id && entry.at == last.at && is_import)
    };
    if there.first().is_some_and(is_same) {
        return Ok(header.id);
    }
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(&last.hash.to_string());
    Ok(fingerprint.id())
}

impl Copier<'_> {
    /// Copies an entry or a blob, and returns whether it was an entry.
    fn copy_line(&mut self, line: &Line) -> Result<bool, Error> {
        let number = line.number;
        let Ok(entry) = serde_json::from_str::<Entry>(&line.text) else {
            let blob: Blob = serde_json::from_str(&line.text).map_err(|e| bad(number, e))?;
            let bytes = BASE64_STANDARD.decode(blob.base64).map_err(|e| bad(number, e))?;
            if Digest::of(&bytes) != blob.blob {
                return Err(bad(number, "the blob does not match its hash"));
            }
            self.blobs.insert(blob.blob, self.scribe.put_blob(&bytes)?);
            return Ok(false);
        };
        let payload = entry.read().ok();
        let mut named = payload.as_ref().map(Payload::blobs).unwrap_or_default();
        if payload.as_ref().is_some_and(Payload::may_lack_blobs) {
            named.retain(|digest| self.blobs.contains_key(digest));
        }
        if let Some(missing) = named.iter().find(|digest| !self.blobs.contains_key(digest)) {
            return Err(bad(number, format!("it lacks the blob {missing}")));
        }
        self.copy_entry(entry, &named).map_err(|error| match error {
            tole_core::Error::Storage(StorageError::Damaged { place, cause }) => {
                bad(number, format!("{place}: {cause}"))
            }
            tole_core::Error::Storage(_) => error.into(),
            refused => bad(number, refused),
        })?;
        Ok(true)
    }

    fn copy_entry(&mut self, mut entry: Entry, blobs: &[Digest]) -> Result<(), tole_core::Error> {
        entry.check_hash(&self.previous_hash)?;
        self.previous_hash = entry.hash;
        for (old, new) in
            blobs.iter().map(|old| (old, self.blobs[old])).filter(|(old, new)| *old != new)
        {
            let renamed = entry.payload.as_str().replace(&old.to_string(), &new.to_string());
            entry.payload = Json::from_text(renamed).unwrap_or(entry.payload);
            self.is_rewriting = true;
        }
        self.is_rewriting |= self.secrets.found_in(entry.payload.as_str());
        if !self.is_rewriting {
            self.seq = entry.seq;
            return self.scribe.copy(entry).map(drop);
        }
        let mut payload = entry.read()?;
        let mut parent = None;
        if let Payload::Notice(Notice::Rewound { to }) = &mut payload {
            parent = entry.parent;
            *to = parent.and_then(|id| self.messages.get(&id).copied()).unwrap_or(*to);
        }
        let is_message = matches!(payload, Payload::User(_));
        self.seq = self.scribe.rewrite(entry.id, parent, entry.at, payload)?;
        if is_message {
            self.messages.insert(entry.id, self.seq);
        }
        Ok(())
    }
}
