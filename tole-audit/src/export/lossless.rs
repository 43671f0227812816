//! JSON lines: a header, each entry after the blobs that it is first to name, and a trailer that
//! shows a file cut short.

use std::{collections::HashSet, io::Write};

use base64::{display::Base64Display, engine::general_purpose::STANDARD};
use serde_json::json;
use tole_core::{Record, SessionId};

use super::json::write_json;
use crate::{
    Error,
    timeline::{each_intact, intact_blob},
};

pub(super) fn write(record: &dyn Record, id: SessionId, out: &mut dyn Write) -> Result<(), Error> {
    writeln!(out, "{}", json!({"tole_export": 1, "id": id, "name": record.head().name()}))?;
    let mut entries = 0_u64;
    let mut written = HashSet::new();
    each_intact(record, |entry| {
        let payload = entry.read()?;
        let blobs = if payload.may_lack_blobs() { Vec::new() } else { payload.blobs() };
        for digest in blobs.into_iter().filter(|digest| written.insert(*digest)) {
            let bytes = intact_blob(record, entry.seq, digest)?;
            let base64 = Base64Display::new(&bytes, &STANDARD);
            writeln!(out, r#"{{"blob":"{digest}","base64":"{base64}"}}"#)?;
        }
        entries += 1;
        write_json(out, &entry)?;
        Ok(writeln!(out)?)
    })?;
    Ok(writeln!(out, "{}", json!({"head": record.head().hash, "entries": entries}))?)
}
