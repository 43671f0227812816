//! Files and folders for their owner alone. On Windows they inherit the rights of the user's
//! profile, which amounts to the same.

use std::{
    fs::{DirBuilder, OpenOptions},
    io,
    path::Path,
};

use crate::flush::flush_dir;

/// Options that read and write, and create with mode 0600.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// A builder that creates a folder and its missing parents with mode 0700, and flushes nothing.
pub fn private_dir() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.recursive(true);
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
}

/// Creates a folder and its missing parents, durably and with mode 0700.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_private_dir(parent)?;
    private_dir().create(path)?;
    flush_dir(parent)
}
