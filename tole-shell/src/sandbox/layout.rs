//! The paths and switches that the kernel is asked to enforce for one child.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// Every path is absolute, with no link left in it.
#[derive(Debug, Default)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux enforces it"))]
pub(super) struct Layout {
    /// Trees that it may write to.
    pub(super) writable: Vec<PathBuf>,
    /// Files and folders that it cannot open.
    pub(super) hidden: BTreeSet<PathBuf>,
    /// Mounted read-only inside a writable tree. Needs namespaces.
    pub(super) frozen: Vec<PathBuf>,
    /// Mounted on themselves, so that they cannot be renamed and stay writable inside a frozen
    /// tree. Needs namespaces.
    pub(super) pinned: Vec<PathBuf>,
    /// Where it may connect to Unix sockets that were made outside the sandbox.
    pub(super) sockets: Vec<PathBuf>,
    /// Whether it may open pseudo-terminals.
    pub(super) terminals: bool,
    pub(super) network: bool,
    /// Whether it may signal processes outside the sandbox.
    pub(super) signals: bool,
}

impl Layout {
    pub(super) fn can_write(&self, path: &Path) -> bool {
        let depth = |trees: &[PathBuf]| {
            trees.iter().filter(|tree| path.starts_with(tree)).map(|tree| tree.iter().count()).max()
        };
        depth(&self.writable) > depth(&self.frozen)
    }

    pub(super) fn hides(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.hidden.contains(folder))
    }
}

/// The largest trees under `root` that hold nothing of `excluded`. Landlock grants whole trees,
/// and a mount covers one, so a tree with an exception in it is handled in pieces.
pub(super) fn pieces(root: &Path, excluded: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    if root.ancestors().any(|folder| excluded.contains(folder)) {
        return Vec::new();
    }
    let inside = excluded.range(root.to_owned()..).map_while(|path| path.strip_prefix(root).ok());
    // These are followed even through a folder that cannot be listed.
    let mut entries: BTreeSet<_> =
        inside.filter_map(|rest| Some(root.join(rest.iter().next()?))).collect();
    if entries.is_empty() {
        return vec![root.to_owned()];
    }
    let listed = fs::read_dir(root).into_iter().flatten().flatten();
    let listed = listed.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries.extend(listed.map(|entry| entry.path()));
    entries.iter().flat_map(|entry| pieces(entry, excluded)).collect()
}
