//! The files that some paths stand for.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

pub(super) struct Found {
    pub(super) path: PathBuf,
    /// It was named itself, and did not just lie in a folder.
    pub(super) is_named: bool,
}

/// Each named file, and each file at any depth in the folders, in order. Links to folders inside a
/// folder are not followed, since they can lead in a circle.
pub(super) fn find(paths: &[PathBuf]) -> Vec<Result<Found, (PathBuf, io::Error)>> {
    let mut found = Vec::new();
    for path in paths {
        match path.is_dir() {
            true => walk(path, &mut found),
            false => found.push(Ok(Found { path: path.clone(), is_named: true })),
        }
    }
    found
}

fn walk(folder: &Path, found: &mut Vec<Result<Found, (PathBuf, io::Error)>>) {
    let listed = fs::read_dir(folder).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut entries = match listed {
        Ok(entries) => entries,
        Err(error) => return found.push(Err((folder.to_owned(), error))),
    };
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            walk(&path, found);
        } else if path.is_file() {
            found.push(Ok(Found { path, is_named: false }));
        }
    }
}
