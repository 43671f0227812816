//! Paths as text, without loss. A byte that is not UTF-8 is written as a NUL, which no path holds,
//! and two hex digits.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    path::{MAIN_SEPARATOR, MAIN_SEPARATOR_STR, Path},
};

pub(crate) fn encode(path: impl AsRef<OsStr>) -> String {
    let mut text = String::new();
    for chunk in path.as_ref().as_encoded_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            text.push_str(&format!("\0{byte:02x}"));
        }
    }
    text
}

/// As [`encode`], with no copy in the usual case.
pub(super) fn encode_owned(name: OsString) -> String {
    name.into_string().unwrap_or_else(encode)
}

pub(crate) fn decode(text: &str) -> Cow<'_, Path> {
    if !text.contains('\0') {
        return Path::new(text).into();
    }
    let mut pieces = text.split('\0');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2).unwrap_or(("", piece));
        bytes.extend(u8::from_str_radix(digits, 16));
        bytes.extend(rest.bytes());
    }
    Cow::Owned(from_bytes(bytes).into())
}

#[cfg(unix)]
pub(crate) fn from_bytes(bytes: Vec<u8>) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes)
}

#[cfg(not(unix))]
pub(crate) fn from_bytes(bytes: Vec<u8>) -> OsString {
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// The path of `name` in `folder`. In the folder with the empty path, names are whole paths.
pub(crate) fn join(folder: &str, name: &str) -> String {
    let is_complete = folder.is_empty() || folder.ends_with(MAIN_SEPARATOR);
    [folder, if is_complete { "" } else { MAIN_SEPARATOR_STR }, name].concat()
}

/// What follows `folder` in `path`, if `path` is that folder or lies under it.
pub(crate) fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if rest.is_empty() || folder.ends_with(MAIN_SEPARATOR) {
        return Some(rest);
    }
    rest.strip_prefix(MAIN_SEPARATOR)
}

/// As people and the model know a path: relative inside the workspace, always with `/`.
pub(crate) fn shown(workspace: &str, path: &str) -> String {
    match below(workspace, path).unwrap_or(path) {
        "" => ".".to_owned(),
        text => decode(text).to_string_lossy().replace(MAIN_SEPARATOR, "/"),
    }
}

/// The first few of many names, for a message.
pub(crate) fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    const NAMES_MAX: usize = 50;
    let more = names.len().saturating_sub(NAMES_MAX);
    let start = Vec::from_iter(names.take(NAMES_MAX)).join(", ");
    if more == 0 { start } else { format!("{start} and {more} more") }
}
