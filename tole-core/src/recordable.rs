//! The one place that every new entry and blob passes on its way into a record. An entry can never
//! be taken back, so this is where secrets are taken out and sizes are checked.

use std::borrow::Cow;

use serde_json::Value;

use crate::{Error, Json, Payload, Secrets, SessionId};

/// The largest payload or blob.
pub(crate) const STORED_BYTES_MAX: usize = 64 << 20;
const NAME_CHARS_MAX: usize = 200;

/// `payload` as it is to be stored, with its text.
pub(crate) fn entry(payload: Payload, secrets: &Secrets) -> Result<(Payload, Json), Error> {
    let json = payload.to_json();
    if !secrets.found_in(json.as_str()) {
        check_payload_size(&json)?;
        return Ok((payload, json));
    }
    let mut value: Value = json.parse().map_err(|cause| unrecordable(&payload, &cause))?;
    secrets.redact_value(&mut value);
    let redacted = Json::of(&value);
    check_payload_size(&redacted)?;
    match Payload::parse(payload.kind(), &redacted) {
        Ok(payload) => Ok((payload, redacted)),
        // The "secret" is one of the record's own words, such as `destructive`.
        Err(_) => Ok((payload, json)),
    }
}

/// `bytes` as they are to be stored. Text is redacted; an image is kept as it is.
pub(crate) fn blob<'a>(bytes: &'a [u8], secrets: &Secrets) -> Result<Cow<'a, [u8]>, Error> {
    Error::check_size("blob", bytes.len(), STORED_BYTES_MAX)?;
    Ok(match str::from_utf8(bytes).map(|text| secrets.redact(text)) {
        Ok(Cow::Owned(redacted)) => redacted.into_bytes().into(),
        _ => bytes.into(),
    })
}

pub(crate) fn unrecordable(payload: &Payload, cause: &serde_json::Error) -> Error {
    Error::Unrecordable { kind: payload.kind().to_owned(), cause: cause.to_string() }
}

pub(crate) fn check_payload_size(json: &Json) -> Result<(), Error> {
    Error::check_size("entry", json.as_str().len(), STORED_BYTES_MAX)
}

/// Whether a tool's own data is small and flat enough to be a field of a payload.
pub(crate) fn fits_in_payload(data: &Value) -> bool {
    let json = Json::of(&[data]);
    json.as_str().len() <= STORED_BYTES_MAX / 2 && json.parse::<Value>().is_ok()
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let fits = !name.trim().is_empty() && name.chars().count() <= NAME_CHARS_MAX;
    if fits && !name.contains(char::is_control) && name.parse::<SessionId>().is_err() {
        return Ok(());
    }
    Err(Error::InvalidName)
}
