//! Putting back the hooks and git settings that a confined command changed.
//!
//! The person's next `git commit` would run them unconfined. Mounts stop most such changes; this
//! catches the rest, and all of them where there are no namespaces.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    fs::{self, OpenOptions, Permissions},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{
    git_config,
    repository::{self, is_real_folder},
    search,
};

/// Added to the name of what a command left, which is kept for the person to look at.
const REJECTED: &str = ".rejected";
const FILE_BYTES_MAX: u64 = 64 << 20;
const HOOK_DEPTH_MAX: u32 = 4;
/// The script travels in a variable, which Linux limits to 128 KiB.
const RESCUE_BYTES_MAX: usize = 100 << 10;

#[derive(PartialEq)]
enum Node {
    File(Vec<u8>, Permissions),
    Link(PathBuf),
    /// A pipe, a huge file, or anything else that cannot be kept.
    Other,
}

/// The hooks and settings of some repositories as they were. Dropping it puts them back.
pub(crate) struct GitGuard {
    workspace: PathBuf,
    /// The working trees that have been seen in or around the workspace.
    tops: BTreeSet<PathBuf>,
    /// What the command may write. Nothing else is touched, wherever a pointer leads.
    writable: Vec<PathBuf>,
    /// What a mount protects, so that any change to it is the person's own.
    frozen: Vec<PathBuf>,
    before: BTreeMap<PathBuf, Node>,
    is_finished: bool,
}

/// Settings are left out, as they may hold credentials.
impl fmt::Debug for GitGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GitGuard").field("tops", &self.tops).finish_non_exhaustive()
    }
}

impl GitGuard {
    pub(super) fn new(workspace: PathBuf, writable: Vec<PathBuf>, frozen: Vec<PathBuf>) -> Self {
        let tops = BTreeSet::from_iter(repository::top_of(&workspace).map(Path::to_owned));
        let mut guard =
            Self { workspace, tops, writable, frozen, before: BTreeMap::new(), is_finished: false };
        guard.accept();
        guard
    }

    /// Takes the present state as the one to keep.
    pub(crate) fn accept(&mut self) {
        self.find_repositories();
        self.before = self.read();
    }

    /// Undoes the changes that could make git run a program, and returns the files concerned.
    pub(crate) fn restore(&mut self) -> Vec<PathBuf> {
        self.find_repositories();
        self.restore_known()
    }

    /// Restores for the last time.
    pub(crate) fn finish(mut self) -> Vec<PathBuf> {
        self.is_finished = true;
        self.restore()
    }

    /// Like [`restore`](Self::restore), but quick: it does not search for new repositories.
    pub(crate) fn restore_known(&mut self) -> Vec<PathBuf> {
        let now = self.read();
        // What was added goes first, since it may be a link in the place of a folder.
        let removed = self.before.keys().filter(|path| !now.contains_key(*path));
        let mut restored = Vec::new();
        for path in now.keys().chain(removed) {
            let before = self.before.get(path);
            // A repository that was moved or copied brings the person's own hooks along.
            let is_known = |(known, node): (&PathBuf, &Node)| {
                known.file_name() == path.file_name() && Some(node) == now.get(path)
            };
            let is_copy = before.is_none()
                && !path.ends_with("commondir")
                && self.before.iter().any(is_known);
            if before != now.get(path) && !is_copy && undo(path, before, now.get(path)) {
                restored.push(path.clone());
            }
        }
        self.before = if restored.is_empty() { now } else { self.read() };
        restored
    }

    /// A shell script that does the same, more coarsely, should the host be killed first.
    pub(crate) fn rescue_script(&self) -> String {
        // A folder may have been replaced by a link, which must not be followed.
        let mut script =
            String::from("real() { [ \"$(cd \"${1%/*}\" && pwd -P)\" = \"${1%/*}\" ]; }\n");
        for folder in self.git_folders().into_iter().map(|folder| folder.join("hooks")) {
            let Some(hooks) = quote_path(&folder) else { continue };
            if !self.covers(&folder) || self.before.contains_key(&folder) {
                continue;
            }
            let known = self.before.keys().filter_map(|path| path.strip_prefix(&folder).ok());
            let known = known.filter_map(|rest| quote_path(rest.iter().next()?.as_ref()));
            let known: String = known.map(|name| format!("|{name}")).collect();
            script += &format!(
                "real {hooks} && [ -L {hooks} ] && mv -fT {hooks} {hooks}{REJECTED}\n\
                 real {hooks} && mkdir -p {hooks} && \
                 for hook in {hooks}/*; do case ${{hook##*/}} in *.sample|*{REJECTED}{known}) ;; \
                 *) mv -fT \"$hook\" \"$hook{REJECTED}\" ;; esac; done\n"
            );
        }
        for (path, node) in &self.before {
            let Node::File(content, permissions) = node else { continue };
            let Some((file, content)) = quote_path(path).zip(str::from_utf8(content).ok()) else {
                continue;
            };
            if !content.contains('\0') && script.len() + content.len() * 4 < RESCUE_BYTES_MAX {
                let content = quote(content);
                let mode = mode_of(permissions);
                script += &format!(
                    "kept={content}; ! real {file} || printf %s \"$kept\" | cmp -s - {file} || \
                     {{ mv -fT {file} {file}{REJECTED}; printf %s \"$kept\" > {file}; \
                     chmod {mode:o} {file}; }}\n"
                );
            }
        }
        if script.len() > RESCUE_BYTES_MAX { String::new() } else { script }
    }

    fn covers(&self, path: &Path) -> bool {
        self.writable.iter().any(|tree| path.starts_with(tree))
            && !self.frozen.iter().any(|frozen| frozen == path)
    }

    fn git_folders(&self) -> BTreeSet<PathBuf> {
        let storages = self.tops.iter().filter_map(|top| repository::storage(top));
        storages.flat_map(|storage| repository::git_folders(&storage)).collect()
    }

    fn find_repositories(&mut self) {
        self.tops.extend(search::repositories(&self.workspace));
    }

    fn read(&self) -> BTreeMap<PathBuf, Node> {
        let pointers = self.tops.iter().map(|top| top.join(".git"));
        let mut paths: Vec<_> = pointers.filter(|path| !is_real_folder(path)).collect();
        for folder in self.git_folders() {
            paths.extend(
                ["hooks", "config", "config.worktree", "commondir"].map(|n| folder.join(n)),
            );
        }
        let mut nodes = BTreeMap::new();
        for path in paths.iter().filter(|path| self.covers(path)) {
            read_tree(path, HOOK_DEPTH_MAX, &mut nodes);
        }
        nodes
    }
}

impl Drop for GitGuard {
    fn drop(&mut self) {
        if !self.is_finished {
            self.restore();
        }
    }
}

fn read_tree(path: &Path, depth_left: u32, nodes: &mut BTreeMap<PathBuf, Node>) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    if metadata.is_dir() && depth_left > 0 {
        // Git can run a hook in a folder that cannot be listed.
        let entries =
            fs::read_dir(path).or_else(|_| unlock(path).and_then(|()| fs::read_dir(path)));
        for entry in entries.into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if depth_left < HOOK_DEPTH_MAX
                || !(name.ends_with(".sample") || name.ends_with(REJECTED))
            {
                read_tree(&entry.path(), depth_left - 1, nodes);
            }
        }
        return;
    }
    let node = if metadata.is_file() && metadata.len() <= FILE_BYTES_MAX {
        fs::read(path).map(|content| Node::File(content, metadata.permissions()))
    } else {
        fs::read_link(path).map(Node::Link)
    };
    nodes.insert(path.to_owned(), node.unwrap_or(Node::Other));
}

/// Undoes one change unless it is harmless, and returns whether it was not.
fn undo(path: &Path, before: Option<&Node>, now: Option<&Node>) -> bool {
    let hooks = path
        .ancestors()
        .take(HOOK_DEPTH_MAX as usize + 1)
        .find(|path| path.ends_with("hooks") && path.with_file_name("HEAD").exists());
    let Some(folder) = hooks.unwrap_or(path).parent() else { return false };
    // A repository that was removed has nothing left to run, and a link may lead anywhere.
    if fs::canonicalize(folder).ok().as_deref() != Some(folder) {
        return false;
    }
    if hooks.is_none() {
        let is_config = path.ends_with("config") || path.ends_with("config.worktree");
        let settings = |node: Option<&Node>| match node {
            Some(Node::File(content, _)) => git_config::program_settings(content),
            _ => None,
        };
        match (before, now) {
            (_, None) => return false,
            (None, _) if is_config => match settings(now) {
                Some(added) if added.is_empty() => return false,
                Some(added) => {
                    let keys: BTreeSet<_> = added.iter().map(|(key, _)| key).collect();
                    if keys.into_iter().all(|key| git_config::unset(path, key)) {
                        return true;
                    }
                }
                None => {}
            },
            _ if is_config && settings(now).is_some_and(|now| Some(now) == settings(before)) => {
                return false;
            }
            // A new worktree or submodule has a pointer, and moving one changes it.
            (None, _)
                if path.ends_with("commondir")
                    && folder.parent().is_some_and(|up| up.ends_with("worktrees")) =>
            {
                return false;
            }
            _ if path.ends_with(".git") && repository::storage(folder).is_some() => return false,
            _ => {}
        }
    }
    // What cannot be put back is reported all the same.
    let _ = replace(path, hooks.filter(|hooks| *hooks != path).unwrap_or(folder), before);
    true
}

/// Moves what is at `path` into `aside`, and puts `node` in its place.
fn replace(path: &Path, aside: &Path, node: Option<&Node>) -> io::Result<()> {
    let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
    if is_real_folder(folder) {
        unlock(folder)?;
    }
    fs::create_dir_all(folder)?;
    let mut name = name.to_owned();
    name.push(REJECTED);
    if path.symlink_metadata().is_ok() && fs::rename(path, aside.join(name)).is_err() {
        fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))?;
    }
    match node {
        Some(Node::File(content, permissions)) => {
            let mut file = OpenOptions::new().write(true).create_new(true).open(path)?;
            file.set_permissions(permissions.clone())?;
            file.write_all(content)?;
            file.sync_all()
        }
        #[cfg(unix)]
        Some(Node::Link(target)) => std::os::unix::fs::symlink(target, path),
        _ => Ok(()),
    }
}

/// Gives a folder's owner full access to it.
#[cfg(unix)]
fn unlock(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    match mode_of(&folder.metadata()?.permissions()) {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, Permissions::from_mode(mode | 0o700)),
    }
}

#[cfg(unix)]
fn mode_of(permissions: &Permissions) -> u32 {
    std::os::unix::fs::PermissionsExt::mode(permissions) & 0o7777
}

#[cfg(not(unix))]
fn unlock(_: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(not(unix))]
fn mode_of(_: &Permissions) -> u32 {
    0o600
}

fn quote_path(path: &Path) -> Option<String> {
    path.to_str().map(quote)
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
