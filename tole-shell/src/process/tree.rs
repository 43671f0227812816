//! A child, its descendants, and what is to be put back when they end.

use std::{io, path::PathBuf, process::Command};

use super::group::Group;
use crate::sandbox::GitGuard;

/// Dropping it kills every process in it, and then undoes their changes to git's hooks.
#[derive(Debug)]
pub(crate) struct Tree {
    // Fields are dropped in this order.
    pub(super) group: Group,
    pub(crate) git_guard: Option<GitGuard>,
}

impl Tree {
    pub(super) fn spawn(
        command: Command,
        git_guard: Option<GitGuard>,
        follows_daemons: bool,
    ) -> io::Result<Self> {
        let rescue = git_guard.as_ref().map(GitGuard::rescue_script).unwrap_or_default();
        Ok(Self { group: Group::spawn(command, &rescue, follows_daemons)?, git_guard })
    }

    /// Whether any process in it still runs.
    pub(crate) fn is_alive(&self) -> bool {
        self.group.is_alive()
    }

    /// Leaves the hooks and git settings as they are, should the host be killed.
    pub(crate) fn withdraw_rescue(&mut self) {
        self.group.withdraw_rescue();
    }

    /// Kills what is left, and puts back the hooks and git settings that have changed. Returns
    /// their files.
    pub(crate) fn end(mut self) -> Vec<PathBuf> {
        self.group.kill();
        self.git_guard.take().map(GitGuard::finish).unwrap_or_default()
    }
}
