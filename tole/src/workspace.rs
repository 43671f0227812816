//! The folder in which a session's tools work.

use std::{
    io,
    path::{Path, PathBuf},
};

use tole_core::{Durability, Session, payload::Notice};

use crate::error::Error;

/// The real path of a folder that can be a workspace.
pub(crate) fn resolve(path: &Path) -> Result<PathBuf, Error> {
    let cause = match dunce::canonicalize(path) {
        Ok(folder) if !folder.is_dir() => io::Error::other("it is not a folder"),
        Ok(folder) if folder.to_str().is_none() => io::Error::other("its path is not UTF-8"),
        Ok(folder) => return Ok(folder),
        Err(error) => error,
    };
    Err(Error::InvalidWorkspace { path: path.to_owned(), cause })
}

pub(crate) fn change(session: &mut Session, to: &Path) -> Result<(), Error> {
    let to = resolve(to)?;
    if to != session.workspace() {
        let workspace = to.to_string_lossy().into_owned();
        session.write(Notice::WorkspaceChanged { workspace }, Durability::Flushed)?;
    }
    Ok(())
}
