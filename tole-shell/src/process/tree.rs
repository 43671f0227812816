//! A child, its descendants, and what is to be put back when they end.

use std::{io, path::PathBuf, process::Command};

use super::group::Group;
use crate::sandbox::GitGuard;

/// Dropping it kills every process in it, and then undoes their changes to git's hooks.
#[derive(Debug)]
pub(crate) struct Tree {
    // Fields are dropped in this order.
    pub(super) group: Group,
    git_guard: Option<GitGuard>,
}

impl Tree {
    pub(super) fn spawn(command: Command, git_guard: Option<GitGuard>) -> io::Result<Self> {
        let rescue = git_guard.as_ref().map(GitGuard::rescue_script).unwrap_or_default();
        Ok(Self { group: Group::spawn(command, &rescue)?, git_guard })
    }

    /// Whether any process in it still runs.
    pub(crate) fn is_alive(&self) -> bool {
        self.group.is_alive()
    }

    /// Puts back the hooks and git settings that have changed, and returns their files.
    pub(crate) fn restore_git(&mut self) -> Vec<PathBuf> {
        self.git_guard.as_mut().map(GitGuard::restore).unwrap_or_default()
    }

    /// Lets the hooks and git settings stay as they are now.
    pub(crate) fn accept_git(&mut self) {
        self.git_guard.iter_mut().for_each(GitGuard::accept);
    }
}
