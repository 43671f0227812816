//! tole's lossless export: a header, the entries with their blobs before them, and a footer that
//! names the head. Every hash is kept, so it is taken whole or not at all.

use std::{collections::HashSet, fmt::Display, time::SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use tole_core::{Digest, Direction, Entry, Limit, Scribe, SessionId, StorageError};

use crate::{
    Error,
    source::{Line, Source},
    target::{Fingerprint, Target},
};

const VERSION: u64 = 1;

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

fn bad(line: u64, cause: impl Display) -> Error {
    Error::BadExport { line, cause: cause.to_string() }
}

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let outline = outline(source)?;
    let Some(mut draft) = target.begin(choose_id(&outline, target)?)? else { return Ok(()) };
    draft.name = outline.header.name;

    let (mut blobs, mut copied) = (HashSet::new(), 0);
    let mut lines = source.lines()?;
    lines.next()?;
    while let Some(line) = lines.next()? {
        if copied < outline.entries {
            copied += u64::from(copy(&line, &mut draft.scribe, &mut blobs)?);
        }
    }
    target.finish(draft, SystemTime::now(), outline.last.seq.saturating_sub(copied))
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

    let (mut last, mut footer, mut entries) = (None, None::<Footer>, 0);
    while let Some(line) = lines.next()? {
        number = line.number;
        if footer.is_some() {
            return Err(bad(number, "something follows its last line"));
        }
        match serde_json::from_str::<Entry>(&line.text) {
            Ok(entry) => (last, entries) = (Some(entry), entries + 1),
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
    let there = record.entries(last.seq, Direction::Forward, Limit { count: 1, bytes: 1 })?;
    if there.first().is_some_and(|entry| entry.hash == last.hash) {
        return Ok(header.id);
    }
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(&last.hash.to_string());
    Ok(fingerprint.id())
}

/// Copies an entry or a blob, and returns whether it was an entry.
fn copy(line: &Line<'_>, scribe: &mut Scribe, blobs: &mut HashSet<Digest>) -> Result<bool, Error> {
    let Ok(entry) = serde_json::from_str::<Entry>(&line.text) else {
        let blob: Blob = serde_json::from_str(&line.text).map_err(|e| bad(line.number, e))?;
        let bytes = BASE64_STANDARD.decode(blob.base64).map_err(|e| bad(line.number, e))?;
        if scribe.put_blob(&bytes)? != blob.blob {
            return Err(bad(line.number, "the blob does not match its hash"));
        }
        blobs.insert(blob.blob);
        return Ok(false);
    };
    let payload = scribe.copy(entry).map_err(|error| match error {
        tole_core::Error::Storage(StorageError::Damaged { place, cause }) => {
            bad(line.number, format!("{place}: {cause}"))
        }
        tole_core::Error::Storage(_) => error.into(),
        refused => bad(line.number, refused),
    })?;
    match payload.blobs().into_iter().find(|digest| !blobs.contains(digest)) {
        Some(missing) => Err(bad(line.number, format!("it lacks the blob {missing}"))),
        None => Ok(true),
    }
}
