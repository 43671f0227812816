//! What a call did to files, and what the record says about where its copies are.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tole_core::{
    Digest, SessionId,
    payload::{Change as ChangeKind, FileChange},
};

use super::{
    name,
    stat::{Stat, is_absent},
    store::{copy_and_hash, link_target},
    walk::COPIED_BYTES_MAX,
};
use crate::files::disk;

/// What a tool that can be undone prepares. Records hold it, so its fields are for good.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "undo", rename_all = "snake_case")]
pub(crate) enum Prepared {
    /// The call's memo is a [`Change`](crate::files::change::Change). Without a data folder, the
    /// old bytes are a blob of the session.
    File { data_dir: Option<PathBuf> },
    /// The call's memo is a [`MemoryChange`](crate::memory::MemoryChange).
    Memory { data_dir: PathBuf },
    /// The call's changeset is in the store, under the session that made the call.
    Snapshot {
        data_dir: PathBuf,
        session: SessionId,
        workspace: String,
        manifest: Digest,
        /// The caps kept something out of it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        partial: bool,
    },
}

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Node {
    File {
        digest: Digest,
        mode: Option<u32>,
    },
    /// A symbolic link, whose bytes are its target.
    Link {
        digest: Digest,
    },
    Folder {
        mode: Option<u32>,
    },
    /// Something whose content could not be had.
    Unknown,
}

impl Node {
    pub(super) fn of(stat: &Stat, digest: Digest) -> Self {
        if stat.is_link { Self::Link { digest } } else { Self::File { digest, mode: stat.mode } }
    }

    /// What is at `path` now.
    pub(crate) fn at(path: &Path) -> Option<Self> {
        let metadata = match fs::symlink_metadata(path) {
            Ok(metadata) => metadata,
            Err(error) if is_absent(&error) => return None,
            Err(_) => return Some(Self::Unknown),
        };
        let stat = Stat::of(&metadata);
        let digest = if metadata.is_dir() {
            return Some(Self::Folder { mode: stat.mode });
        } else if stat.is_link {
            link_target(path).map(Digest::of)
        } else if stat.size > COPIED_BYTES_MAX && !path.iter().any(|part| part == ".git") {
            // No copy of it is kept, so it only has to be known again. Git's packs are kept.
            Ok(Digest::of(format!("{} bytes at {}", stat.size, stat.modified_ns)))
        } else {
            disk::open(path).and_then(|mut file| copy_and_hash(&mut file, &mut io::sink()))
        };
        Some(digest.map_or(Self::Unknown, |digest| Self::of(&stat, digest)))
    }

    pub(crate) fn digest(self) -> Option<Digest> {
        match self {
            Self::File { digest, .. } | Self::Link { digest } => Some(digest),
            Self::Folder { .. } | Self::Unknown => None,
        }
    }

    pub(crate) fn mode(self) -> Option<u32> {
        match self {
            Self::File { mode, .. } | Self::Folder { mode } => mode,
            Self::Link { .. } | Self::Unknown => None,
        }
    }

    pub(crate) fn is_folder(self) -> bool {
        matches!(self, Self::Folder { .. })
    }
}

/// One path before and after a call. `None` stands for nothing there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) path: String,
    pub(crate) before: Option<Node>,
    pub(crate) after: Option<Node>,
    /// It changed after the crash that ended the call, so not by the call alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) changed_later: bool,
    /// It holds the bytes of a secret file, whatever its own name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) holds_secret: bool,
}

impl Step {
    pub(crate) fn new(path: String, before: Option<Node>, after: Option<Node>) -> Self {
        Self { path, before, after, changed_later: false, holds_secret: false }
    }

    pub(crate) fn kind(&self) -> ChangeKind {
        match (self.before, self.after) {
            (None, _) => ChangeKind::Created,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }

    pub(crate) fn is_of_folder(&self) -> bool {
        self.before.into_iter().chain(self.after).all(Node::is_folder)
    }
}

/// Everything that a call, or a turn, changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Changeset {
    pub(crate) workspace: String,
    /// In order of path.
    pub(crate) steps: Vec<Step>,
    /// The `.git` folders that were made or destroyed. Each is put back whole or not at all.
    pub(crate) git_folders: BTreeSet<String>,
    /// When the files were compared, by the file system's clock.
    pub(crate) compared_ns: i64,
}

/// What people are shown as one change.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) name: String,
    pub(crate) kind: ChangeKind,
    /// Its steps, by number. Only a `.git` folder has more than one.
    pub(crate) steps: Vec<usize>,
    pub(crate) is_git_folder: bool,
}

impl Changeset {
    /// The changes in order of name. A folder is named, with a `/`, only if nothing in it is.
    pub(crate) fn items(&self) -> Vec<Item> {
        let mut items = BTreeMap::<&str, Item>::new();
        for (number, step) in self.steps.iter().enumerate() {
            let holds = |folder: &&String| name::below(folder, &step.path).is_some();
            let git_folder = self.git_folders.iter().find(holds);
            if git_folder.is_none() && step.is_of_folder() && self.has_step_inside(&step.path) {
                continue;
            }
            let path = git_folder.unwrap_or(&step.path);
            let item = items.entry(path).or_insert_with(|| {
                let end = if git_folder.is_some() || step.is_of_folder() { "/" } else { "" };
                Item {
                    name: name::shown(&self.workspace, path) + end,
                    kind: if *path == step.path { step.kind() } else { ChangeKind::Modified },
                    steps: Vec::new(),
                    is_git_folder: git_folder.is_some(),
                }
            });
            item.steps.push(number);
        }
        items.into_values().collect()
    }

    fn has_step_inside(&self, folder: &str) -> bool {
        let start = name::join(folder, "");
        let next = self.steps.get(self.steps.partition_point(|step| step.path < start));
        next.is_some_and(|step| step.path.starts_with(&start))
    }

    /// The changes as the record lists them.
    pub(super) fn file_changes(&self) -> Vec<FileChange> {
        let describe = |item: Item| {
            let mut change = FileChange::new(item.name, item.kind);
            let step = &self.steps[item.steps[0]];
            // A short secret could be guessed from its hash.
            let is_secret = step.holds_secret || tole_shell::is_secret(&name::decode(&step.path));
            if !item.is_git_folder && !is_secret {
                change.before = step.before.and_then(Node::digest);
                change.after = step.after.and_then(Node::digest);
            }
            change
        };
        self.items().into_iter().map(describe).collect()
    }
}
