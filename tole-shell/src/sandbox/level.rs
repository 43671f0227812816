//! How far a child is confined, and by what.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How far a child may reach. A confined child gets no secret file or variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Confinement {
    /// As far as the user.
    #[default]
    None,
    /// It writes only to `/dev/null`, and has no network.
    ReadOnly,
    /// It writes to the workspace and its git folder, the temporary folder, the caches of build
    /// tools and the [writable](crate::Boundary::writable) paths, but never to a
    /// [protected](crate::Boundary::protect) one, a git hook or a git setting that runs a program.
    Workspace,
}

/// Whether this system can hold a child to a [`Confinement`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SandboxStatus {
    /// It can.
    Enforced,
    /// It can, except that the kernel is too old to stop a file from being truncated.
    Partial,
    /// It cannot, and children run unconfined.
    Unavailable,
}

impl fmt::Display for SandboxStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Enforced => "Landlock confines the commands that no person saw",
            Self::Partial => "Landlock is on, but before Linux 6.2 it cannot stop a truncation",
            Self::Unavailable => "this system has no Landlock, so commands run unconfined",
        })
    }
}

/// The mechanism that confines a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SandboxLevel {
    /// Nothing does.
    None,
    /// Landlock alone, which cannot hide a file in a folder that the child may write to.
    Landlock,
    /// A mount namespace that masks secret files and freezes git hooks, and then Landlock.
    Namespaces,
}

impl SandboxLevel {
    /// The word that the record keeps: `none`, `landlock` or `namespaces`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Landlock => "landlock",
            Self::Namespaces => "namespaces",
        }
    }
}

impl fmt::Display for SandboxLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none, so commands run unconfined",
            Self::Landlock => {
                "Landlock alone, as namespaces are not allowed here: a script can read the \
                 workspace's secret files, whose values are redacted, and hooks are put back"
            }
            Self::Namespaces => {
                "namespaces and Landlock: secret files are hidden and git hooks are read-only"
            }
        })
    }
}
