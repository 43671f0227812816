//! Visiting the files under a folder that git would show.

use std::{
    collections::BTreeSet,
    fs::FileType,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};
use ignore::{Walk, WalkBuilder, gitignore::Gitignore};
use tole_core::{ToolContext, ToolError};
use tole_shell::{Boundary, Located, Program};

use crate::helper::find_program;

const PATTERN_BYTES_MAX: usize = 4096;
const VISITS_MAX: usize = 1_000_000;
const TRACKED_BYTES_MAX: usize = 64 << 20;
const IGNORED: &str = "Files that .gitignore or .ignore names were left out.";

/// A file or folder that was found.
pub(super) struct Found<'a> {
    pub(super) path: &'a Path,
    /// The path that the model can pass to `read_file`.
    pub(super) name: String,
    pub(super) kind: FileType,
    pub(super) depth: usize,
}

/// What a walk leaves to be said.
pub(super) struct Walked {
    root: PathBuf,
    visits: usize,
    pub(super) notes: Vec<String>,
}

impl Walked {
    /// Adds a note if ignore rules hid anything. It walks again, so it is for an empty result.
    pub(super) fn note_ignored(&mut self) {
        let mut all = builder(&self.root);
        // The first entry is the root.
        if all.standard_filters(false).build().nth(self.visits + 1).is_some() {
            self.notes.push(IGNORED.to_owned());
        }
    }
}

/// Visits what lies under `root` and is not ignored, in order of name and without following
/// links, and then the files that git tracks in spite of its ignore rules.
pub(super) fn walk(
    root: &Located,
    glob: Option<&str>,
    boundary: &Boundary,
    context: &ToolContext<'_>,
    mut visit: impl FnMut(Found<'_>) -> ControlFlow<()>,
) -> Result<Walked, ToolError> {
    let glob = glob.filter(|glob| !glob.is_empty()).map(matcher).transpose()?;
    let is_dir = root
        .path
        .metadata()
        .map_err(|error| ToolError::new(format!("Cannot read {}: {error}.", root.subject)))?
        .is_dir();
    let repository = root.path.ancestors().find(|folder| folder.join(".git").exists());
    let mut tracked = match is_dir && repository.is_some() {
        true => tracked_but_ignored(&root.path, boundary, context),
        false => BTreeSet::new(),
    };
    let mut entries = entries(&root.path, repository, context.workspace()).skip(is_dir.into());
    let mut walked = Walked { root: root.path.clone(), visits: 0, notes: Vec::new() };
    let mut unreadable = 0;
    loop {
        let (path, kind) = match entries.next() {
            Some(Ok(entry)) => {
                tracked.remove(entry.path());
                let kind = entry.file_type();
                (entry.into_path(), kind)
            }
            Some(Err(_)) => {
                unreadable += 1;
                continue;
            }
            None => {
                let Some(path) = tracked.pop_first() else { break };
                let kind = kind_unless_behind_a_link(&path);
                (path, kind)
            }
        };
        let Some(kind) = kind else { continue };
        if context.cancel().is_cancelled() {
            return Err(ToolError::new("The search was cancelled."));
        }
        if walked.visits == VISITS_MAX {
            walked.notes.push(format!("Stopped after {VISITS_MAX} files. Narrow path."));
            break;
        }
        walked.visits += 1;
        let below = path.strip_prefix(&root.path).unwrap_or(&path);
        let name = name_of(root, below);
        let fits = |glob: &GlobMatcher| glob.is_match(below) || glob.is_match(&name);
        let depth = below.iter().count();
        if glob.as_ref().is_none_or(fits)
            && visit(Found { path: &path, name, kind, depth }).is_break()
        {
            break;
        }
    }
    if unreadable > 0 {
        walked.notes.push(format!("Folders that could not be read: {unreadable}."));
    }
    Ok(walked)
}

fn builder(root: &Path) -> WalkBuilder {
    let mut builder = WalkBuilder::new(root);
    builder.hidden(false).filter_entry(|entry| entry.file_name() != ".git");
    builder
}

/// In a repository git's rules hold, and they end at its top. Elsewhere the ignore files of the
/// workspace hold, and none above it.
fn entries(root: &Path, repository: Option<&Path>, workspace: &Path) -> Walk {
    let mut builder = builder(root);
    builder.sort_by_file_name(Ord::cmp);
    let workspace = workspace.canonicalize().unwrap_or_else(|_| workspace.to_owned());
    if let Some(top) = repository {
        // The patterns of the user's global ignore file are relative to this.
        return builder.current_dir(top).build();
    }
    let folders = root.ancestors().skip(1).take_while(|folder| folder.starts_with(&workspace));
    let files = folders.flat_map(|folder| [folder.join(".ignore"), folder.join(".gitignore")]);
    let above: Vec<_> = files.map(|file| Gitignore::new(file).0).collect();
    builder.require_git(false).parents(false).git_global(false).filter_entry(move |entry| {
        let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
        let mut matches = above.iter().map(|rules| rules.matched(entry.path(), is_dir));
        let nearest = matches.find(|found| !found.is_none());
        entry.file_name() != ".git" && !nearest.is_some_and(|found| found.is_ignore())
    });
    builder.build()
}

/// Ignore rules do not apply to a file that is in git's index, which only git can read.
fn tracked_but_ignored(
    root: &Path,
    boundary: &Boundary,
    context: &ToolContext<'_>,
) -> BTreeSet<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let Some(git) = find_program("git", &folders) else { return BTreeSet::new() };
    // A repository's settings must not make a listing start a program or a download.
    let listed = Program::new(git)
        .args(["-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit"])
        .args(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])
        .env("GIT_ALLOW_PROTOCOL", "")
        .output_bytes_max(TRACKED_BYTES_MAX)
        .run(boundary, root, context.cancel());
    let names = listed.map(|finished| finished.stdout).unwrap_or_default();
    names.split_terminator('\0').map(|name| root.join(name)).collect()
}

/// The index may name a file whose folder has since become a link to anywhere.
fn kind_unless_behind_a_link(path: &Path) -> Option<FileType> {
    let folder = path.parent()?;
    (folder.canonicalize().ok()? == folder).then_some(path.symlink_metadata().ok()?.file_type())
}

/// As in `.gitignore`, a glob without a `/` matches a name at any depth.
fn matcher(glob: &str) -> Result<GlobMatcher, ToolError> {
    check_length(glob)?;
    let glob = if glob.contains('/') { glob.to_owned() } else { format!("**/{glob}") };
    let glob = GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build()?;
    Ok(glob.compile_matcher())
}

pub(super) fn check_length(pattern: &str) -> Result<(), ToolError> {
    match pattern.len() {
        ..=PATTERN_BYTES_MAX => Ok(()),
        _ => Err(ToolError::new(format!("A pattern has at most {PATTERN_BYTES_MAX} bytes."))),
    }
}

fn name_of(root: &Located, below: &Path) -> String {
    let top = (root.subject != ".").then(|| root.subject.trim_end_matches('/').into());
    top.into_iter()
        .chain(below.iter().map(|name| name.to_string_lossy()))
        .collect::<Vec<_>>()
        .join("/")
}
