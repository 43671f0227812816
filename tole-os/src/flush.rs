//! Flushing folders. For files, `File::sync_data` is enough: on macOS it uses `F_FULLFSYNC`.

use std::{fs::File, io, path::Path};

/// Makes the names in a folder durable, after a create, a rename or a removal in it.
pub fn flush_dir(path: &Path) -> io::Result<()> {
    open_dir(if path.as_os_str().is_empty() { Path::new(".") } else { path })?.sync_all()
}

#[cfg(not(windows))]
fn open_dir(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Windows opens a folder only with backup semantics, and flushes only a handle that can write.
#[cfg(windows)]
fn open_dir(path: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}
