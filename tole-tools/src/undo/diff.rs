//! What a turn did to files, as diffs that are safe to show.

use std::{collections::HashSet, io::Read, path::Path};

use serde::Serialize;
use tole_core::{Digest, Record, Secrets, payload::Change as ChangeKind};
use tole_shell::is_secret;

use super::{
    copies::Copies,
    history::{self, Way},
    judge::Net,
    report::{ChangedTurn, UndoError},
};
use crate::{
    files::{
        change::{diff_without, header},
        disk,
    },
    memory,
    snapshot::{
        changeset::{Node, Step},
        name,
        store::{Snapshots, link_target},
    },
};

const FILE_BYTES_MAX: usize = 4 << 20;
/// Once the diffs are this long, the remaining files are only named.
const TOTAL_BYTES_MAX: usize = 32 << 20;

/// What the last turn whose changes stand did to files: what an [`Undo`](crate::Undo) would revert.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TurnDiff {
    /// The turn.
    pub turn: ChangedTurn,
    /// Its files, in order of path.
    pub files: Vec<FileDiff>,
}

/// One file of a [`TurnDiff`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FileDiff {
    /// Its path, relative to the workspace if it lies there. A folder's ends with `/`.
    pub path: String,
    /// What the turn did to it.
    pub change: ChangeKind,
    /// A unified diff. Where the content is not shown, a line in brackets says why.
    pub diff: String,
}

impl TurnDiff {
    /// Returns `None` if no change stands. A secret file is named without its content, and
    /// `secrets` are taken out of the others.
    pub fn last(
        record: &dyn Record,
        snapshots: &Snapshots,
        secrets: &Secrets,
    ) -> Result<Option<Self>, UndoError> {
        let Some(found) = history::find(record, Some(snapshots), Way::Undo)? else {
            return Ok(None);
        };
        let copies = Copies { store: Some(snapshots), record };
        let changeset = Net::of(&found, copies)?.changeset;
        let digests =
            |step: &Step| step.before.into_iter().chain(step.after).filter_map(Node::digest);
        let is_named_secret = |step: &&Step| is_secret(&name::decode(&step.path));
        let mut hidden: HashSet<_> =
            changeset.steps.iter().filter(is_named_secret).flat_map(digests).collect();
        hidden.remove(&Digest::of(""));

        let mut files = Vec::new();
        let mut total_bytes = 0;
        for item in changeset.items() {
            let step = &changeset.steps[item.steps[0]];
            let body = if item.is_git_folder {
                Err("a git repository")
            } else if step.holds_secret
                || is_named_secret(&step)
                || digests(step).any(|digest| hidden.contains(&digest))
            {
                Err("it may hold secrets, so its content is not shown")
            } else if total_bytes > TOTAL_BYTES_MAX {
                Err("there is too much to show")
            } else {
                content_diff(&item.name, step, copies, secrets)
            };
            let diff = body.unwrap_or_else(|why| {
                let had = item.kind != ChangeKind::Created;
                format!("{}[{why}]\n", header(&item.name, had, item.kind != ChangeKind::Deleted))
            });
            total_bytes += diff.len();
            files.push(FileDiff { path: item.name, change: item.kind, diff });
        }
        if !found.memory.is_empty() {
            let lines = found.memory.iter().map(|(_, change)| change.diff());
            let diff = header(memory::FILE_NAME, true, true) + &String::from_iter(lines);
            files.push(FileDiff {
                path: memory::FILE_NAME.into(),
                change: ChangeKind::Modified,
                diff,
            });
        }
        Ok(Some(Self { turn: found.turn, files }))
    }
}

fn content_diff(
    name: &str,
    step: &Step,
    copies: Copies<'_>,
    secrets: &Secrets,
) -> Result<String, &'static str> {
    let path = name::decode(&step.path);
    let before = bytes_of(step.before, &path, copies, "there is no copy of it")?;
    let after = bytes_of(step.after, &path, copies, "it has changed since")?;
    let mut diff = diff_without(secrets, name, before.as_deref(), after.as_deref());
    let modes = step.before.and_then(Node::mode).zip(step.after.and_then(Node::mode));
    if let Some((old, new)) = modes.filter(|(old, new)| old != new) {
        diff += &format!("[its mode went from {old:o} to {new:o}]\n");
    }
    Ok(diff)
}

/// The bytes of `node`, from a copy or from the file if it still has them.
fn bytes_of(
    node: Option<Node>,
    path: &Path,
    copies: Copies<'_>,
    missing: &'static str,
) -> Result<Option<Vec<u8>>, &'static str> {
    let digest = match node {
        None => return Ok(None),
        Some(Node::Folder { .. }) => return Err("a folder"),
        Some(node) => node.digest().ok_or(missing)?,
    };
    let mut bytes = Vec::new();
    let source = copies.open(&digest).or_else(|_| match link_target(path) {
        Ok(target) => Ok(Box::new(std::io::Cursor::new(target)) as Box<dyn Read>),
        Err(_) => disk::open(path).map(|file| Box::new(file) as _),
    });
    let read =
        source.and_then(|source| source.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes));
    match read {
        Ok(length) if length > FILE_BYTES_MAX => Err("it is too large to show"),
        Ok(_) if Digest::of(&bytes) == digest => Ok(Some(bytes)),
        _ => Err(missing),
    }
}
