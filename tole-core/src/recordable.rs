//! The one place that every new entry and blob passes on its way into a record. An entry can never
//! be taken back, so this is where secrets are taken out and sizes are checked.

use std::borrow::Cow;

use serde_json::Value;

use crate::{Error, Json, Payload, Secrets, SessionId};

/// The largest payload or blob.
pub(crate) const STORED_BYTES_MAX: usize = 64 << 20;
const NAME_CHARS_MAX: usize = 200;

/// `payload` as it is to be stored, with its text.
pub(crate) fn entry(mut payload: Payload, secrets: &Secrets) -> Result<(Payload, Json), Error> {
    let mut json = payload.to_json();
    if secrets.found_in(json.as_str()) {
        match redact(&payload, &json, secrets)? {
            Some(redacted) => (payload, json) = redacted,
            // One of them spoils the entry, which is no reason to keep the others in it.
            None => {
                for secret in secrets.each() {
                    (payload, json) = redact(&payload, &json, &secret)?.unwrap_or((payload, json));
                }
            }
        }
    }
    check_payload_size(&json)?;
    Ok((payload, json))
}

/// `None` for a "secret" that is one of the record's own words, such as `allowed`.
fn redact(
    payload: &Payload,
    json: &Json,
    secrets: &Secrets,
) -> Result<Option<(Payload, Json)>, Error> {
    let mut value: Value = json.parse().map_err(|cause| unrecordable(payload, &cause))?;
    secrets.redact_value(&mut value);
    let redacted = Json::of(&value);
    Ok(Payload::parse(payload.kind(), &redacted).ok().map(|parsed| (parsed, redacted)))
}

/// `bytes` as they are to be stored.
pub(crate) fn blob<'a>(bytes: &'a [u8], secrets: &Secrets) -> Result<Cow<'a, [u8]>, Error> {
    Error::check_size("blob", bytes.len(), STORED_BYTES_MAX)?;
    Ok(secrets.redact_bytes(bytes))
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
