//! Replacing and removing whole files.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use crate::{flush::flush_dir, private::create_private_dir};

/// Gives the file at `path`, or the one that it links to, these bytes: all at once, durably, and
/// with mode 0600. Missing folders are created. After an error or a crash it is as it was.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    create_private_dir(folder)?;
    let mut aside = tempfile::NamedTempFile::new_in(folder)?;
    aside.write_all(bytes)?;
    aside.as_file().sync_data()?;
    aside.persist(&path)?;
    flush_dir(folder)
}

/// Removes a file, unless there is none.
pub fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Whether a write failed for lack of space: on the disk, in a quota, or under a size limit.
pub fn is_disk_full(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}
