//! `config.toml`. It is only ever read from the user's own folder, never from a workspace, so a
//! cloned repository cannot grant itself anything.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::Path,
};

use tole_core::Rule;
use toml_edit::{Array, DocumentMut};

use super::Layer;
use crate::{
    failure::{Failure, Result},
    output::suggestion,
};

const FILE_BYTES_MAX: u64 = 1 << 20;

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
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8; save it in that encoding")),
    }
}

pub(super) fn read(path: &Path) -> Result<Layer> {
    let text = read_text(path)
        .map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display())))?;
    // The library's own report quotes the line, which may hold a key.
    toml_edit::de::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let place = format!("{}, line {}", path.display(), before.matches('\n').count() + 1);
        let mut quoted = error.message().split('`').skip(1).step_by(2);
        match quoted.next().filter(|_| error.message().starts_with("unknown field")) {
            Some(key) => Failure::usage(format!("{place}: there is no setting `{key}`")).hint(
                suggestion(key, quoted.clone()).unwrap_or_else(|| {
                    format!("known here: {}", quoted.collect::<Vec<_>>().join(", "))
                }),
            ),
            // This kind of message quotes the value.
            None => Failure::usage(match error.message().trim().rsplit_once(", expected ") {
                Some((found, wanted)) if found.starts_with("invalid type") => {
                    let wanted = match wanted {
                        "u32" | "u64" => "a whole number",
                        "a nonzero u32" | "a nonzero u64" => "a whole number above 0",
                        "f64" => "a number",
                        other => other,
                    };
                    format!("{place}: the value has the wrong type; expected {wanted}")
                }
                _ => format!("{place}: {}", error.message().trim()),
            })
            .hints(
                text.contains('\u{a0}')
                    .then(|| "replace its no-break spaces with plain ones".into()),
            ),
        }
    })
}

/// Replaces the file, or the one that it links to, all at once.
pub(crate) fn write(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(Path::new("."));
    tole_os::create_private_dir(folder)?;
    let aside = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&aside, text)?;
    aside.as_file().sync_data()?;
    aside.persist(&path)?;
    tole_os::flush_dir(folder)
}

/// Adds to the `allow` list, and keeps the rest of the file as its owner wrote it.
pub(crate) fn save_rules(path: &Path, rules: &[Rule]) -> io::Result<()> {
    let mut document: DocumentMut = read_text(path)?
        .parse()
        .map_err(|error: toml_edit::TomlError| io::Error::other(error.message().to_owned()))?;
    let list = document.entry("allow").or_insert(toml_edit::value(Array::new()));
    let list = list.as_array_mut().ok_or_else(|| io::Error::other("`allow` is not a list"))?;
    for rule in rules.iter().map(Rule::to_string) {
        if list.iter().all(|saved| saved.as_str() != Some(&rule)) {
            list.push(rule);
        }
    }
    write(path, &document.to_string())
}
