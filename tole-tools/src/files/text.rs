//! Reading a file that goes to the model without passing the gate.

use std::{
    io,
    path::{Path, PathBuf},
};

use tole_shell::Boundary;

use super::disk;

/// The largest `AGENTS.md`, `SKILL.md` or other file of a skill.
const TEXT_BYTES_MAX: usize = 256 << 10;

/// Listing the folder would find every spelling, but a workspace may hold a million names.
pub(crate) fn first_present(folder: &Path, spellings: &[&str]) -> Option<PathBuf> {
    spellings.iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok())
}

/// Like [`read_text`], for a file that may be a cloned link to any of the user's files.
pub(crate) fn read_within(path: &Path, folder: &Path, boundary: &Boundary) -> io::Result<String> {
    let file = boundary.locate(folder, &std::path::absolute(path)?.to_string_lossy());
    let enters_tole = file.protected && !boundary.locate(folder, ".").protected;
    if !file.inside || file.secret || file.in_git_dir || enters_tole {
        let folder = folder.display();
        return Err(io::Error::other(format!("it leads to a guarded file, or out of {folder}")));
    }
    read_text(&file.path)
}

/// The file's text, trimmed and with `\n` between its lines.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = disk::read(path, TEXT_BYTES_MAX)?
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "there is no such file"))?;
    let text = tole_os::decode_text(&bytes)
        .map_err(|cause| io::Error::other(format!("{cause}; save it as UTF-8")))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").trim().to_owned())
}
