//! What is known of the text that passes from one command to the next.

use std::path::PathBuf;

/// What a command reads on its input, or prints.
#[derive(Clone, Debug, Default)]
pub(super) enum Stream {
    #[default]
    Unknown,
    Text(String),
    /// Names of files, all of them among these.
    Files(Listing),
}

/// A set of files, described. It may hold more than the command reaches, never less.
#[derive(Clone, Debug, Default)]
pub(super) struct Listing {
    pub(super) roots: Vec<PathBuf>,
    /// Just the files that git tracks.
    pub(super) tracked: bool,
    /// If there are any, a file's name matches one of these.
    pub(super) names: Vec<String>,
    pub(super) skipped_files: Vec<String>,
    pub(super) skipped_folders: Vec<String>,
    pub(super) depth_max: Option<usize>,
    pub(super) skip_hidden: bool,
    pub(super) skip_ignored: bool,
    pub(super) follow_links: bool,
    /// Whether links that are not followed are still named, for the next program to open.
    pub(super) names_links: bool,
    /// ripgrep's `--glob` and `--type`.
    pub(super) globs: Vec<String>,
    pub(super) types: Vec<String>,
}
