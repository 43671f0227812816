//! Finding out whether the sandbox is what stopped a command.
//!
//! The kernel does not tell an unprivileged parent what it refused. So a complaint in the output is
//! taken as a lead, and counts only if the layout really forbids the path that it names. The result
//! is advice, and never widens the sandbox.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use super::{layout::Layout, platform};
use crate::resolve::resolve;

const REFUSALS: &[&str] = &[
    "permission denied",
    "read-only file system",
    "operation not permitted",
    "resource busy",
    "eacces",
    "erofs",
    "can only add regular files",
    "unsupported file type",
];
/// A masked folder is empty, so a file in it is missing.
const ABSENCES: &[&str] = &["no such file", "enoent"];
const NO_NETWORK: &[&str] = &[
    "network is unreachable",
    "could not resolve",
    "name resolution",
    "connection refused",
    "failed to connect",
];
/// Some programs name the path a few lines above the cause.
const CONTEXT_LINES: usize = 4;
const COMPLAINTS_MAX: usize = 50;
const LINE_BYTES_MAX: usize = 2000;

/// What the sandbox kept from a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Write(PathBuf),
    Secret(PathBuf),
    /// A hook or a file of git's settings.
    Git(PathBuf),
    Socket(PathBuf),
    Network,
}

pub(super) fn find(layout: &Layout, workspace: &Path, output: &str) -> Option<Obstacle> {
    let lines: Vec<_> = output.lines().filter(|line| line.len() <= LINE_BYTES_MAX).collect();
    let says = |line: &str, phrases: &[&str]| {
        let line = line.to_ascii_lowercase();
        phrases.iter().any(|phrase| line.contains(phrase))
    };
    let complaints = lines.iter().enumerate().rev();
    let complaints = complaints.filter(|(_, line)| says(line, REFUSALS) || says(line, ABSENCES));
    for (at, line) in complaints.take(COMPLAINTS_MAX) {
        let is_refusal = says(line, REFUSALS);
        let above = lines[at.saturating_sub(CONTEXT_LINES)..at].iter().rev();
        let mut names = names_in(line);
        if is_refusal && line.contains("os error") && !line.contains('/') {
            names.extend(above.flat_map(|line| names_in(line)));
        }
        for name in names {
            let path = resolve(&workspace.join(name));
            if layout.hides(&path) && (is_refusal || path.exists()) {
                return Some(Obstacle::Secret(path));
            }
            if is_refusal && (name.contains('/') || path.exists()) {
                match refusal(layout, path) {
                    Some(obstacle) => return Some(obstacle),
                    // What comes before the path in a complaint is the program that makes it.
                    None if name.contains('/') => break,
                    None => {}
                }
            }
        }
    }
    let is_offline = !layout.network && lines.iter().any(|line| says(line, NO_NETWORK));
    is_offline.then_some(Obstacle::Network)
}

fn refusal(layout: &Layout, path: PathBuf) -> Option<Obstacle> {
    let is_git = path.iter().any(|name| name == ".git");
    if is_git
        && (layout.pinned.contains(&path)
            || layout
                .frozen
                .iter()
                .any(|frozen| path.starts_with(frozen) && frozen.iter().any(|name| name == ".git")))
    {
        return Some(Obstacle::Git(path));
    }
    let existing = path.ancestors().find(|folder| folder.exists())?;
    if !platform::user_can_write(existing) {
        return None;
    }
    if platform::is_socket(&path) {
        let is_open = layout.sockets.iter().any(|tree| path.starts_with(tree));
        return (!is_open).then_some(Obstacle::Socket(path));
    }
    let is_unreadable = path.is_file() && File::open(&path).is_err();
    let is_kernel = ["/dev", "/proc", "/sys"].iter().any(|tree| path.starts_with(tree));
    (!layout.can_write(&path) && !is_unreadable && !is_kernel).then_some(Obstacle::Write(path))
}

/// What could be paths in a line, the likeliest first: quoted text, fields, and then words.
fn names_in(line: &str) -> Vec<&str> {
    let quotes = ['\'', '"', '`', '‘', '’'];
    let is_path = |text: &&str| ["/", "./", "../"].iter().any(|start| text.starts_with(start));
    let mut names: Vec<_> = line.split(quotes).skip(1).step_by(2).collect();
    names.reverse();
    let fields: Vec<_> = line.split(": ").collect();
    let after_program = &fields[usize::from(fields.len() > 2)..];
    for field in after_program.iter().rev() {
        names.extend(Some(*field).filter(|field| is_path(field) && !field.contains(quotes)));
        let words = field.split_whitespace().rev();
        names.extend(words.map(|word| {
            let word = word.trim_start_matches("unix://").trim_matches(quotes);
            word.trim_start_matches('(').trim_end_matches([':', ',', ')', '.']).trim_matches(quotes)
        }));
    }
    names.retain(|name| !name.is_empty() && !name.contains("://"));
    names
}
