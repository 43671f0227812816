//! What the file system says about a file, which tells whether it may have changed.

use std::{
    fs::{self, Metadata},
    io,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

pub(super) const NANOSECONDS: i64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Stat {
    pub(crate) is_link: bool,
    /// `None` where the system has no modes.
    pub(crate) mode: Option<u32>,
    pub(crate) size: u64,
    pub(crate) inode: u64,
    pub(crate) modified_ns: i64,
    /// The time of the last change of any kind, which on Unix no program can set.
    pub(crate) changed_ns: i64,
}

impl Stat {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let (modified_ns, changed_ns) = times(metadata);
        Self {
            is_link: metadata.is_symlink(),
            mode: crate::files::disk::mode(metadata),
            size: metadata.len(),
            inode: tole_os::file_identity(metadata),
            modified_ns,
            changed_ns,
        }
    }

    pub(crate) fn at(path: &Path) -> io::Result<Self> {
        Ok(Self::of(&fs::symlink_metadata(path)?))
    }
}

#[cfg(unix)]
fn times(metadata: &Metadata) -> (i64, i64) {
    use std::os::unix::fs::MetadataExt;
    let join = |seconds: i64, rest| seconds.saturating_mul(NANOSECONDS).saturating_add(rest);
    (join(metadata.mtime(), metadata.mtime_nsec()), join(metadata.ctime(), metadata.ctime_nsec()))
}

#[cfg(not(unix))]
fn times(metadata: &Metadata) -> (i64, i64) {
    let modified_ns = metadata.modified().map_or(0, nanoseconds);
    (modified_ns, modified_ns)
}

pub(super) fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// A number that follows a folder through a rename, and differs for one made in its place. The
/// inode alone would not do, since it is used again at once. It is 0 if the system cannot say.
pub(super) fn identity(folder: &Metadata) -> u64 {
    let born_ns = folder.created().map_or(0, nanoseconds);
    tole_os::file_identity(folder).rotate_left(32) ^ born_ns as u64
}

/// Whether the error says that nothing is at a path.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
