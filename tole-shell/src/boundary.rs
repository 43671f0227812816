//! Where a path really leads, and what it takes to go there.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tole_core::{Cover, Part};

use crate::{
    outside,
    resolve::{Walker, resolve},
    sandbox::{SandboxStatus, sandbox_status},
    secret::is_secret,
};

const ALWAYS_HIDDEN: [&str; 3] = ["TOLE_API_KEY", "OPENAI_API_KEY", "TOLE_DATABASE_URL"];

/// What calls may touch beyond their workspace, and what they may not touch even inside it.
#[derive(Clone, Debug, Default)]
pub struct Boundary {
    protected: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
    hidden: Vec<String>,
    snapshots: bool,
    offline: bool,
    git_stays_online: bool,
    private_temp: Arc<Mutex<Option<TempDir>>>,
}

impl Boundary {
    /// Protects nothing, and hides only the variables that hold tole's own credentials.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names a folder or file of tole's own, which no call changes unless a person saw it.
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.protected.push(path.into());
        self
    }

    /// Lets sandboxed Write commands write under `path` too.
    pub fn writable(mut self, path: impl Into<PathBuf>) -> Self {
        self.writable.push(path.into());
        self
    }

    /// Lets calls read and run what the folders in `path` hold, secret files aside. Each of those
    /// folders may be a link, as installed skills often are.
    pub fn library(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries.push(path.into());
        self
    }

    /// Keeps a variable from children, as `TOLE_API_KEY`, `OPENAI_API_KEY` and
    /// `TOLE_DATABASE_URL` always are.
    pub fn hide_env(mut self, name: impl Into<String>) -> Self {
        self.hidden.push(name.into());
        self
    }

    /// Says that every change is snapshotted first, and so can be undone.
    ///
    /// Where the sandbox is in force too, a blanket yes then covers inline Python and JavaScript,
    /// the temporary folder, and removing a file that the session made.
    pub fn snapshots(mut self) -> Self {
        self.snapshots = true;
        self
    }

    /// Closes the network for every sandboxed command.
    pub fn offline(mut self) -> Self {
        self.offline = true;
        self
    }

    /// As [`offline`](Self::offline), except for a command that runs only `git` or `gh`.
    pub fn offline_but_for_git(mut self) -> Self {
        self.git_stays_online = true;
        self.offline()
    }

    pub(crate) fn git_stays_online(&self) -> bool {
        self.git_stays_online
    }

    /// Whether [`offline`](Self::offline) was called.
    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// Finds where `path` leads from `workspace`, through `~`, `..` and links. It need not exist.
    pub fn locate(&self, workspace: &Path, path: &str) -> Located {
        self.seen_from(workspace).locate(&expand_home(Path::new(path)))
    }

    pub(crate) fn seen_from(&self, workspace: &Path) -> Site {
        let mut walker = Walker::default();
        let mut resolve = |path: &Path| walker.resolve(path);
        let protected = self.protected.iter().map(|path| resolve(&expand_home(path))).collect();
        let workspace = resolve(workspace);
        let home = env::home_dir().map(|home| resolve(&home));
        let contained = self.snapshots && sandbox_status() != SandboxStatus::Unavailable;
        let temporary = [env::temp_dir(), PathBuf::from("/tmp")].map(|root| resolve(&root));
        let is_usable =
            |root: &PathBuf| contained && root.parent().is_some() && Some(root) != home.as_ref();
        let temporary = temporary.into_iter().filter(is_usable).collect();
        let libraries = self.libraries.clone();
        Site { workspace, protected, contained, home, temporary, libraries }
    }

    pub(crate) fn writable_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.writable.iter().map(|path| expand_home(path))
    }

    /// The variables that are kept from children.
    pub fn hidden(&self) -> impl Iterator<Item = &str> {
        self.hidden.iter().map(String::as_str).chain(ALWAYS_HIDDEN)
    }

    /// A temporary folder that commands share, and that lasts as long as the last clone.
    pub(crate) fn private_temp(&self) -> io::Result<PathBuf> {
        let mut kept = self.private_temp.lock();
        let folder = match kept.take() {
            Some(folder) if folder.path().is_dir() => folder,
            _ => tempfile::Builder::new().prefix("tole-").tempdir()?,
        };
        Ok(resolve(kept.insert(folder).path()))
    }
}

/// A workspace and the protected paths, resolved once for many look-ups.
#[derive(Debug)]
pub(crate) struct Site {
    pub(crate) workspace: PathBuf,
    pub(crate) protected: Vec<PathBuf>,
    /// Whether both a snapshot and the sandbox contain a command that nobody saw.
    pub(crate) contained: bool,
    home: Option<PathBuf>,
    /// The temporary folders, if they are `contained`.
    temporary: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
}

impl Site {
    pub(crate) fn locate(&self, named: &Path) -> Located {
        let named = self.workspace.join(named);
        let path = resolve(&named);
        let relative = path.strip_prefix(&self.workspace).ok();
        let subject = match relative.unwrap_or(&path).to_string_lossy() {
            text if text.is_empty() => ".".to_owned(),
            text => text.replace(std::path::MAIN_SEPARATOR, "/"),
        };
        let is_git = |name: &std::ffi::OsStr| name.eq_ignore_ascii_case(".git");
        let protected = self.is_protected(&path);
        let in_library = (relative.is_none() || protected) && self.is_in_library(&path);
        Located {
            subject,
            inside: relative.is_some(),
            secret: is_secret(&path) || is_secret(&named),
            protected,
            in_git_dir: relative.unwrap_or(&path).iter().any(is_git),
            temporary: relative.is_none() && self.is_temporary(&path),
            public: in_library
                || relative.is_none()
                    && !protected
                    && outside::is_public(&path, self.home.as_deref()),
            path,
        }
    }

    fn is_in_library(&self, resolved: &Path) -> bool {
        let entries = self.libraries.iter().flat_map(fs::read_dir).flatten().flatten();
        let mut folders = entries.map(|entry| resolve(&entry.path()));
        // A link to a folder above tole's own, or above the home, would open all of that.
        let is_narrow = |folder: &Path| {
            !self.protected.iter().chain(&self.home).any(|own| own.starts_with(folder))
        };
        folders.any(|folder| resolved.starts_with(&folder) && is_narrow(&folder))
    }

    fn is_temporary(&self, resolved: &Path) -> bool {
        let owned = self.protected.iter().chain(&self.home).chain([&self.workspace]);
        let owned: Vec<_> = owned.cloned().collect();
        self.temporary.iter().any(|root| outside::is_temporary(resolved, root, &owned))
    }

    /// Whether this is a temporary folder itself, which other programs share.
    pub(crate) fn is_temporary_root(&self, resolved: &Path) -> bool {
        self.temporary.iter().any(|root| root == resolved)
    }

    pub(crate) fn is_protected(&self, resolved: &Path) -> bool {
        self.protected.iter().any(|protected| resolved.starts_with(protected))
    }

    /// Whether writing anywhere under this folder could change something protected.
    pub(crate) fn reaches_protected(&self, resolved: &Path) -> bool {
        self.is_protected(resolved) || self.protected.iter().any(|path| path.starts_with(resolved))
    }
}

/// A path, resolved and placed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Located {
    /// Absolute, with no `..` or link left in it.
    pub path: PathBuf,
    /// What rules match: relative inside the workspace, absolute outside, always with `/`.
    pub subject: String,
    /// Whether it lies in the workspace.
    pub inside: bool,
    /// Whether it, or the link that led to it, is named like a secret file.
    pub secret: bool,
    /// Whether it is part of tole's own settings or record.
    pub protected: bool,
    /// Whether it is, or lies under, a `.git`.
    pub in_git_dir: bool,
    /// Whether it lies in the temporary folder, and [`Boundary::snapshots`] and the sandbox let a
    /// blanket yes cover that.
    #[serde(default)]
    pub temporary: bool,
    /// Whether it lies in a system or dependency folder and anyone may read it, or in a
    /// [library](Boundary::library).
    #[serde(default)]
    pub public: bool,
}

impl Located {
    /// What it takes to read it unasked.
    pub fn read_part(&self) -> Part {
        let (cover, reason) = self.reading();
        Part::path(&self.subject, cover).because(reason)
    }

    /// What it takes to write it unasked. A `write_file` rule and an `edit_file` rule both match.
    pub fn write_part(&self) -> Part {
        let (cover, reason) = self.writing();
        self.write_part_with(cover).because(reason)
    }

    pub(crate) fn write_part_with(&self, cover: Cover) -> Part {
        let part = || Part::path(&self.subject, cover);
        part().or(part().of_tool("write_file")).or(part().of_tool("edit_file"))
    }

    pub(crate) fn reading(&self) -> (Cover, String) {
        let (cover, which) = match self {
            Self { protected: true, public: false, .. } => (Cover::Exact, PROTECTED),
            Self { secret: true, .. } => (Cover::Exact, SECRET),
            Self { public: true, .. } => (Cover::Free, ""),
            Self { temporary: true, .. } => (Cover::Yes, TEMPORARY),
            Self { inside: false, .. } => (Cover::Pattern, OUTSIDE),
            _ => (Cover::Free, ""),
        };
        (cover, format!("reads {}{which}", self.subject))
    }

    pub(crate) fn writing(&self) -> (Cover, String) {
        let (cover, which) = match self {
            Self { protected: true, .. } => (Cover::Person, PROTECTED),
            Self { in_git_dir: true, .. } => (Cover::Person, ", which can make git run programs"),
            // Its old content would reach the record, in the diff and in the copy for undo.
            Self { secret: true, .. } => (Cover::Exact, SECRET),
            Self { temporary: true, .. } => (Cover::Yes, TEMPORARY),
            Self { inside: false, .. } => (Cover::Pattern, OUTSIDE),
            _ => (Cover::Yes, ""),
        };
        (cover, format!("writes {}{which}", self.subject))
    }
}

const PROTECTED: &str = ", which is part of tole's own settings or record";
const SECRET: &str = ", which may hold secrets";
const TEMPORARY: &str = ", which is in the temporary folder";
const OUTSIDE: &str = ", which is outside the workspace";

fn expand_home(path: &Path) -> PathBuf {
    let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    expanded.unwrap_or_else(|| path.to_owned())
}
