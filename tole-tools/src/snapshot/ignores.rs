//! Which folders a snapshot leaves out.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use super::repository::{common_folder, git_folder, text};

/// Folders that a tool can make again, known by their name or by a file in them.
const GENERATED_NAMES: [&str; 2] = ["node_modules", "__pycache__"];
const GENERATED_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// The ignore files of the repositories in and around a workspace, each read when first needed.
#[derive(Default)]
pub(super) struct Ignores {
    /// No rule above this folder counts.
    ceiling: Option<PathBuf>,
    levels: Mutex<HashMap<PathBuf, Arc<Level>>>,
}

struct Level {
    rules: Gitignore,
    is_top: bool,
}

impl Ignores {
    /// A workspace that the repository around it ignores is no part of that repository.
    pub(super) fn new(workspace: &Path) -> Self {
        let mut ignores = Self::default();
        if ignores.git_ignores(workspace) {
            ignores.ceiling = Some(workspace.to_owned());
        }
        ignores
    }

    pub(super) fn leaves_out(&self, folder: &Path) -> bool {
        GENERATED_NAMES.iter().any(|name| folder.ends_with(name))
            || self.git_ignores(folder)
            || GENERATED_MARKS.iter().any(|mark| folder.join(mark).exists())
    }

    fn git_ignores(&self, folder: &Path) -> bool {
        let mut verdict = None;
        for above in folder.ancestors().skip(1) {
            let level = self.level(above);
            let relative = folder.strip_prefix(above).unwrap_or(folder);
            let found = level.rules.matched_path_or_any_parents(relative, true);
            if !found.is_none() {
                verdict.get_or_insert(found.is_ignore());
            }
            if level.is_top {
                return verdict.unwrap_or(false);
            }
            if self.ceiling.as_deref() == Some(above) {
                break;
            }
        }
        false
    }

    fn level(&self, folder: &Path) -> Arc<Level> {
        let read = || {
            let git = git_folder(folder);
            let excludes = git.as_deref().map(|git| common_folder(git).join("info/exclude"));
            let mut rules = GitignoreBuilder::new(".");
            for file in excludes.into_iter().chain([folder.join(".gitignore")]) {
                for line in text(&file).unwrap_or_default().trim_start_matches('\u{feff}').lines() {
                    // A rule that cannot be read only means that more is kept.
                    let _ = rules.add_line(None, line);
                }
            }
            let rules = rules.build().unwrap_or_else(|_| Gitignore::empty());
            Arc::new(Level { rules, is_top: git.is_some() })
        };
        self.levels.lock().entry(folder.to_owned()).or_insert_with(read).clone()
    }
}
