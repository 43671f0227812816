//! What the judge knows as it walks a line.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use tole_core::{Cover, Part, Risk, Rule};

use super::stream::Stream;
use crate::boundary::{Boundary, Site};

/// The walk stops by itself after this long. The parser cannot, and is left behind after twice that.
pub(super) const TIME_MAX: Duration = Duration::from_secs(10);

/// Walks one line and collects [`Finding`]s, from which `into_plan` makes the plan.
///
/// Each module of the judge adds the methods for the syntax or the programs that it knows.
pub(super) struct Judge {
    pub(super) boundary: Boundary,
    pub(super) site: Site,
    pub(super) tool: &'static str,
    pub(super) line: String,
    pub(super) posix: bool,
    pub(super) state: State,
    /// The input of the command being judged.
    pub(super) input: Stream,
    /// The variables set in front of it, as they were written.
    pub(super) prefix: Vec<String>,
    pub(super) findings: Vec<Finding>,
    pub(super) programs: BTreeSet<String>,
    pub(super) commands: BTreeSet<Vec<String>>,
    pub(super) written: BTreeSet<PathBuf>,
    /// The files that the line itself creates.
    pub(super) created: BTreeSet<PathBuf>,
    /// For each folder that was listed for another command, the files that the listing names.
    pub(super) listed: BTreeMap<PathBuf, Vec<PathBuf>>,
    pub(super) repositories: BTreeMap<PathBuf, Repository>,
    pub(super) depth: u32,
    pub(super) steps: u32,
    /// How much text its expansions and findings have made, which a short line can multiply.
    pub(super) made_bytes: usize,
    pub(super) began: Instant,
}

impl Judge {
    pub(super) fn new(
        boundary: &Boundary,
        workspace: &Path,
        tool: &'static str,
        line: &str,
    ) -> Self {
        let site = boundary.seen_from(workspace);
        Self {
            boundary: boundary.clone(),
            state: State { folders: [site.workspace.clone()].into(), ..State::default() },
            site,
            tool,
            line: line.trim().to_owned(),
            posix: false,
            input: Stream::Unknown,
            prefix: Vec::new(),
            findings: Vec::new(),
            programs: BTreeSet::new(),
            commands: BTreeSet::new(),
            written: BTreeSet::new(),
            created: BTreeSet::new(),
            listed: BTreeMap::new(),
            repositories: BTreeMap::new(),
            depth: 0,
            steps: 0,
            made_bytes: 0,
            began: Instant::now(),
        }
    }
}

/// One thing that the line does.
#[derive(Debug)]
pub(super) struct Finding {
    pub(super) risk: Risk,
    pub(super) cover: Cover,
    pub(super) reason: String,
    pub(super) part: Part,
    /// What "always" would remember for it.
    pub(super) rule: Option<Rule>,
    pub(super) kind: Kind,
}

/// The findings that `into_plan` weighs against the rest of the line or the session.
#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    Plain,
    /// The judge cannot tell what this part of the line does.
    Opaque,
    /// It names a secret file, or one of tole's own.
    NamedSecret(PathBuf),
    /// A search or a pattern reaches a secret file, which is harmless if the sandbox hides it.
    PassedSecret(PathBuf),
    /// `command` removes just these files, which is harmless if the session made them.
    Removal {
        command: String,
        files: Vec<PathBuf>,
    },
}

/// What is sure of the shell at one point of the line, whichever branches were taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State {
    /// Every folder that it may be in.
    pub(super) folders: BTreeSet<PathBuf>,
    /// Those of them that it is in if the last `cd` succeeded.
    pub(super) entered: BTreeSet<PathBuf>,
    pub(super) variables: BTreeMap<String, String>,
}

impl State {
    pub(super) fn merge(&mut self, other: &Self) {
        self.folders.extend(other.folders.iter().cloned());
        self.variables.retain(|name, value| other.variables.get(name) == Some(value));
    }
}

/// What a repository's own settings change about git.
#[derive(Clone, Debug, Default)]
pub(super) struct Repository {
    /// A setting of its own, or of a submodule's, that names a program.
    pub(super) program: Option<String>,
    /// Whether a plain `git push` is set up to force or to delete.
    pub(super) forces_push: bool,
}
