//! What the record says about a change to a file: enough to recover from a crash, and to undo it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use similar::{
    algorithms::{Capture, Compact, Replace, myers},
    group_diff_ops,
    udiff::UnifiedHunkHeader,
};
use tole_core::{Digest, Secrets};

use super::{
    disk::{self, FILE_BYTES_MAX},
    format::{decode, is_binary},
};

/// Past this the diff is still right, but no longer the shortest.
const DIFF_PATIENCE: Duration = Duration::from_millis(500);

/// The memo of a call that changes a file. Old records hold it, so its fields are for good.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Change {
    /// Absolute, with no link above it.
    pub(crate) path: PathBuf,
    /// As people and the model know it.
    pub(crate) name: String,
    /// The hash of the bytes before, which names their copy. `None` if there was no file.
    pub(crate) before: Option<Digest>,
    pub(crate) after: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mode: Option<u32>,
    /// What was there is a symbolic link, and its bytes are its target.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) link: bool,
    /// How many folders are created for it.
    #[serde(default)]
    pub(crate) folders: usize,
}

/// The bytes at `path`; for a symbolic link, its target.
pub(crate) fn bytes_at(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read_link(path) {
        Ok(target) => match target.into_os_string().into_string() {
            Ok(target) => Ok(Some(target.into_bytes())),
            Err(_) => Err(io::Error::other("it is a link whose target is not UTF-8")),
        },
        Err(_) => disk::read(path, FILE_BYTES_MAX),
    }
}

pub(crate) fn hash_at(path: &Path) -> io::Result<Option<Digest>> {
    Ok(bytes_at(path)?.map(Digest::of))
}

/// A unified diff of a file, as a question shows it. `None` stands for no file.
pub fn diff(name: &str, before: Option<&[u8]>, after: Option<&[u8]>) -> String {
    diff_without(&Secrets::new(), name, before, after)
}

/// As [`diff`]. The secrets go first, since a diff could part the lines of one.
pub(crate) fn diff_without(
    secrets: &Secrets,
    name: &str,
    before: Option<&[u8]>,
    after: Option<&[u8]>,
) -> String {
    let text = |bytes: Option<&[u8]>| match bytes.unwrap_or_default() {
        bytes if is_binary(bytes) => format!("[{} bytes of binary data]\n", bytes.len()),
        bytes => secrets.redact(&decode(bytes)).into_owned(),
    };
    header(name, before.is_some(), after.is_some()) + &hunks(&text(before), &text(after))
}

/// The two lines that begin the diff of a file.
pub(crate) fn header(name: &str, existed: bool, exists: bool) -> String {
    // A name with a line break could otherwise pass for lines of the diff.
    let name = name.replace(char::is_control, "\u{fffd}");
    let label = |is_there| if is_there { &name } else { "/dev/null" };
    format!("--- {}\n+++ {}\n", label(existed), label(exists))
}

/// `TextDiff` would do this in one call, but links a third of a megabyte of other algorithms.
fn hunks(old: &str, new: &str) -> String {
    let old = Vec::from_iter(old.split_inclusive('\n'));
    let new = Vec::from_iter(new.split_inclusive('\n'));
    let mut found = Compact::new(Replace::new(Capture::new()), &old, &new);
    let deadline = Some(Instant::now() + DIFF_PATIENCE);
    let Ok(()) =
        myers::diff_deadline_raw(&mut found, &old, 0..old.len(), &new, 0..new.len(), deadline);
    let mut text = String::new();
    for hunk in group_diff_ops(found.into_inner().into_inner().into_ops(), 3) {
        text += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for line in hunk.iter().flat_map(|op| op.iter_changes(&old, &new)) {
            text += &format!("{}{}", line.tag(), line.value());
            if !text.ends_with('\n') {
                text += "\n\\ No newline at end of file\n";
            }
        }
    }
    text
}
