//! Where a working tree's git folders are.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::resolve::resolve;

const POINTER_BYTES_MAX: u64 = 8192;
const NESTING_MAX: u32 = 16;

/// The top of the working tree that holds `folder`.
pub(super) fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// The tree that `git commit` in `top` writes to, also for a submodule or a linked worktree.
pub(super) fn storage(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return Some(dot_git);
    }
    // A command can write this pointer, so it counts only if its target, which a command cannot
    // write, agrees.
    let target = git_folder(top)?;
    if target.starts_with(top) {
        return Some(target);
    }
    if let Some(common) = target.parent().filter(|folder| folder.ends_with("worktrees")) {
        let common = common.parent()?;
        let points_back = pointer(&target.join("gitdir"), "") == Some(dot_git);
        if points_back && common.join("objects").is_dir() {
            return Some(common.to_owned());
        }
    }
    let superproject = top_of(top.parent()?)?;
    let is_submodule = target.starts_with(git_folder(superproject)?.join("modules"))
        && target.starts_with(storage(superproject)?);
    is_submodule.then_some(target)
}

/// Where the `.git` of `top` leads.
fn git_folder(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.is_dir() { Some(resolve(&dot_git)) } else { pointer(&dot_git, "gitdir:") }
}

fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    file.metadata().ok().filter(|found| found.is_file() && found.len() < POINTER_BYTES_MAX)?;
    let text = fs::read_to_string(file).ok()?;
    Some(resolve(&file.parent()?.join(text.strip_prefix(prefix)?.trim())))
}

/// `storage` itself, and the git folders of its submodules and worktrees. No link is followed.
pub(super) fn git_folders(storage: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    collect(storage, NESTING_MAX, &mut found);
    found
}

fn collect(folder: &Path, depth_left: u32, found: &mut Vec<PathBuf>) {
    if depth_left == 0 || !is_real_folder(folder) {
        return;
    }
    // A submodule's name may hold slashes, so not every folder under `modules` is a git folder.
    let below = if found.is_empty() || folder.join("HEAD").exists() {
        found.push(folder.to_owned());
        vec![folder.join("modules"), folder.join("worktrees")]
    } else {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    };
    below.iter().for_each(|folder| collect(folder, depth_left - 1, found));
}

pub(super) fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}
