//! `config.toml`. It is only ever read from the user's own folder, never from a workspace, so a
//! cloned repository cannot grant itself anything.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    ops::Range,
    path::Path,
};

use tole_core::Rule;
use toml_edit::{Array, Document, DocumentMut, Item, Key, TableLike};

use super::{error::SettingsError, layer::Layer};
use crate::nearest::nearest;

const FILE_BYTES_MAX: u64 = 1 << 20;
/// A word that is this long may be a key.
const KEY_BYTES_MIN: usize = 8;
/// The parser's words, and a person's.
const PLAIN_WORDS: [(&str, &str); 6] = [
    ("invalid type:", "the value has the wrong type:"),
    ("a nonzero u32", "a whole number above 0"),
    ("a nonzero u64", "a whole number above 0"),
    ("expected u32", "expected a whole number"),
    ("expected u64", "expected a whole number"),
    ("expected f64", "expected a number"),
];

impl Layer {
    /// Reads settings that are written as in `config.toml`.
    pub fn from_toml(text: &str) -> Result<Self, SettingsError> {
        parse(text, "the settings")
    }
}

pub(super) fn read(path: &Path) -> Result<Layer, SettingsError> {
    let file = path.display().to_string();
    match read_text(path) {
        Ok(text) => parse(&text, &file),
        Err(cause) => Err(SettingsError::Unreadable { file, cause }),
    }
}

/// A file that is not there is empty.
fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Ok(file) => drop(file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)?),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
        Err(error) => return Err(error),
    }
    if bytes.len() as u64 > FILE_BYTES_MAX {
        return Err(io::Error::other("it is larger than the limit of 1 MiB"));
    }
    Ok(tole_os::decode_text(&bytes)?)
}

fn parse(text: &str, file: &str) -> Result<Layer, SettingsError> {
    let line_of = |span: &Option<Range<usize>>| {
        let before = span.as_ref().and_then(|span| text.get(..span.start));
        before.unwrap_or_default().matches('\n').count() + 1
    };
    // The parser's own report quotes the line, which may hold a key.
    let invalid = |message: &str, span: Option<Range<usize>>| {
        let line = line_of(&span);
        let value = span.and_then(|span| text.get(span)).unwrap_or_default();
        let mut cause = in_plain_words(message, value);
        if text.lines().nth(line - 1).is_some_and(|line| line.contains('\u{a0}')) {
            cause += "; replace its no-break spaces with plain ones";
        }
        SettingsError::Invalid { file: file.into(), line, cause }
    };
    let document = Document::parse(text).map_err(|error| invalid(error.message(), error.span()))?;
    if let Some(key) = unknown_key(document.as_table()) {
        return Err(SettingsError::UnknownKey {
            file: file.into(),
            line: line_of(&key.span()),
            key: key.get().into(),
            nearest: nearest(key.get(), Layer::KEYS.iter().copied()),
        });
    }
    toml_edit::de::from_str(text).map_err(|error| invalid(error.message(), error.span()))
}

fn unknown_key(layer: &dyn TableLike) -> Option<&Key> {
    let unknown = layer.iter().find(|(name, _)| !Layer::KEYS.contains(name));
    let in_profiles = || {
        let profiles = layer.get("profiles").and_then(Item::as_table_like)?;
        profiles.iter().find_map(|(_, profile)| unknown_key(profile.as_table_like()?))
    };
    unknown.and_then(|(name, _)| layer.key(name)).or_else(in_profiles)
}

/// `message`, without any word in the strings of `value` that may be a key.
fn in_plain_words(message: &str, value: &str) -> String {
    let strings = value.split(['"', '\'']).skip(1).step_by(2);
    let keys = strings.flat_map(str::split_whitespace).filter(|word| word.len() >= KEY_BYTES_MIN);
    let message = keys.fold(message.trim().to_owned(), |message, key| message.replace(key, "…"));
    PLAIN_WORDS.iter().fold(message, |message, (theirs, ours)| message.replace(theirs, ours))
}

/// Adds to the `allow` list.
pub(super) fn save_rules(path: &Path, rules: &[Rule]) -> io::Result<()> {
    edit(path, |document| add_rules(document, rules))
}

/// Changes the file under a lock, and keeps the rest of it as its owner wrote it.
pub(super) fn edit(
    path: &Path,
    change: impl FnOnce(&mut DocumentMut) -> io::Result<()>,
) -> io::Result<()> {
    path.parent().map_or(Ok(()), tole_os::create_private_dir)?;
    let lock_path = path.with_extension("lock");
    let lock = tole_os::Lock::acquire(&lock_path)?;
    let mut document: DocumentMut = read_text(path)?
        .parse()
        .map_err(|error: toml_edit::TomlError| io::Error::other(error.message().to_owned()))?;
    change(&mut document)?;
    tole_os::replace_file(path, document.to_string().as_bytes())?;
    lock.remove_file(&lock_path)
}

fn add_rules(document: &mut DocumentMut, rules: &[Rule]) -> io::Result<()> {
    let list = document.entry("allow").or_insert(toml_edit::value(Array::new()));
    let list = list.as_array_mut().ok_or_else(|| io::Error::other("`allow` is not a list"))?;
    for rule in rules.iter().map(Rule::to_string) {
        if list.iter().all(|saved| saved.as_str() != Some(&rule)) {
            list.push(rule);
        }
    }
    Ok(())
}
