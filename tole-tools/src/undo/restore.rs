//! Putting files back, so that a crash at any point leaves each as it was or as it is to be.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read},
    path::Path,
};

use tole_core::{Digest, Session};

use super::{
    copies::Copies,
    history::Way,
    judge::{Net, Verdict, same_content},
    report::{SpareCause, UndoError},
};
use crate::{
    files::{change::bytes_at, disk},
    snapshot::{
        changeset::Node,
        name,
        stat::Stat,
        store::{Snapshots, children, copy_and_hash},
    },
};

/// The most that is copied for a redo, outside `.git`. Files past that cannot be redone.
const REDO_BYTES_MAX: u64 = 512 << 20;

/// Keeps the bytes that are about to be replaced, so that this too can be reversed.
pub(super) fn keep_present(
    net: &Net,
    verdicts: &[Verdict],
    store: Option<&Snapshots>,
    session: &mut Session,
) -> Result<(), UndoError> {
    let has_bytes = |verdict: &Verdict| {
        matches!(verdict, Verdict::Change(Some(Node::File { .. } | Node::Link { .. })))
    };
    let steps = net.changeset.steps.iter().zip(verdicts);
    let paths =
        steps.filter(|(_, verdict)| has_bytes(verdict)).map(|(step, _)| name::decode(&step.path));
    let Some(store) = store else {
        for bytes in paths.filter_map(|path| bytes_at(&path).ok()?) {
            session.put_blob(&bytes)?;
        }
        return Ok(());
    };
    let keep = || {
        let mut batch = store.batch(session.id())?;
        let mut room_bytes = REDO_BYTES_MAX;
        for path in paths {
            let Ok(stat) = Stat::at(&path) else { continue };
            if !path.iter().any(|part| part == ".git") {
                let Some(left) = room_bytes.checked_sub(stat.size) else { continue };
                room_bytes = left;
            }
            if let Some(digest) = batch.add_file(&path, &stat)? {
                batch.refer_to(&digest)?;
            }
        }
        batch.commit()
    };
    keep().map_err(UndoError::Store)
}

/// Carries the verdicts out, durably. A file that changes at the last moment is spared after all.
pub(super) fn carry_out(
    net: &Net,
    way: Way,
    verdicts: &mut [Verdict],
    copies: Copies<'_>,
) -> Result<(), UndoError> {
    let steps = &net.changeset.steps;
    let failed = |number: usize| {
        move |cause| UndoError::File {
            name: name::shown(&net.changeset.workspace, &steps[number].path),
            cause,
        }
    };
    // What is in the way goes first, and what a folder holds before the folder.
    for (number, step) in steps.iter().enumerate().rev() {
        let Verdict::Change(Some(now)) = verdicts[number] else { continue };
        let path = name::decode(&step.path);
        if net.target(number, way).is_some_and(|target| target.is_folder() == now.is_folder()) {
            continue;
        }
        verdicts[number] = match remove(&path, now).map_err(failed(number))? {
            true => Verdict::Change(None),
            false => Verdict::Spare(SpareCause::ChangedSince),
        };
    }
    let mut folder_modes = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        let (Verdict::Change(now), Some(target)) = (verdicts[number], net.target(number, way))
        else {
            continue;
        };
        let path = name::decode(&step.path);
        if disk::obstacle(&path).is_some() || !same_content(Node::at(&path), now) {
            verdicts[number] = Verdict::Spare(SpareCause::ChangedSince);
            continue;
        }
        // A mode that the turn did not change is the person's to keep.
        let keeps_mode = step.before.and_then(Node::mode) == step.after.and_then(Node::mode);
        let mode = now.and_then(Node::mode).filter(|_| keeps_mode).or(target.mode());
        let in_place = net.routes[number].only_by_file_tools;
        let made = match target {
            Node::Folder { .. } => {
                folder_modes.push((number, path.clone(), mode));
                create_folder(&path, mode.is_some() && now.is_none())
            }
            _ if same_content(now, Some(target)) => disk::set_mode(&path, mode),
            Node::File { digest, .. } => write_file(&path, &digest, mode, in_place, copies),
            Node::Link { digest } => write_link(&path, &digest, copies),
            Node::Unknown => Ok(()),
        };
        made.map_err(failed(number))?;
    }
    for (number, path, mode) in folder_modes.into_iter().rev() {
        disk::set_mode(&path, mode).map_err(failed(number))?;
    }
    // What an interrupted run changed may not have been flushed either.
    let mut flushed = BTreeSet::new();
    for (number, step) in steps.iter().enumerate() {
        let path = name::decode(&step.path);
        let is_spared = matches!(verdicts[number], Verdict::Spare(_));
        if !is_spared && flushed.insert(path.parent().map(Path::to_owned)) {
            disk::flush(&path).map_err(failed(number))?;
        }
    }
    Ok(())
}

/// Removes what is at `path`, unless it is no longer `expected`.
fn remove(path: &Path, expected: Node) -> io::Result<bool> {
    if disk::obstacle(path).is_some() || !same_content(Node::at(path), Some(expected)) {
        return Ok(false);
    }
    if !expected.is_folder() {
        return fs::remove_file(path).map(|()| true);
    }
    children(path).filter(|child| disk::is_aside(child)).try_for_each(fs::remove_file)?;
    match fs::remove_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(false),
        removed => removed.map(|()| true),
    }
}

/// A folder that is to get a mode stays private and writable until it is filled.
fn create_folder(path: &Path, gets_mode: bool) -> io::Result<()> {
    disk::create_folders(path)?;
    if gets_mode { tole_os::private_dir().create(path) } else { fs::create_dir_all(path) }
}

fn damaged() -> io::Error {
    io::Error::other("its saved copy is damaged")
}

fn read_checked(digest: &Digest, copies: Copies<'_>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    copies.open(digest)?.read_to_end(&mut bytes)?;
    if Digest::of(&bytes) == *digest { Ok(bytes) } else { Err(damaged()) }
}

/// A command may have linked the file to another, which must not change with it. So only what a
/// file tool wrote `in_place` is put back that way.
fn write_file(
    path: &Path,
    digest: &Digest,
    mode: Option<u32>,
    in_place: bool,
    copies: Copies<'_>,
) -> io::Result<()> {
    if in_place {
        return disk::replace(path, &read_checked(digest, copies)?, mode);
    }
    disk::replace_with(path, digest, mode, |file| {
        let copied = copy_and_hash(&mut copies.open(digest)?, file)?;
        if copied == *digest { Ok(()) } else { Err(damaged()) }
    })
}

fn write_link(path: &Path, digest: &Digest, copies: Copies<'_>) -> io::Result<()> {
    let target = name::from_bytes(read_checked(digest, copies)?);
    let aside = disk::aside(path, digest);
    disk::create_folders(path)?;
    let _ = fs::remove_file(&aside);
    disk::symlink(Path::new(&target), &aside)?;
    fs::rename(aside, path)
}
