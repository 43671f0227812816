//! Tab completion of commands and paths.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use rustyline::{
    Context, Helper,
    completion::{Completer, Pair},
    highlight::Highlighter,
    hint::Hinter,
    validate::Validator,
};

use crate::safe_line;

pub(super) struct Completions {
    pub(super) commands: Vec<String>,
    pub(super) folder: PathBuf,
}

impl Completer for Completions {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let before = &line[..cursor];
        let pair = |name: &String| Pair { display: name.clone(), replacement: format!("{name} ") };
        let fitting = self.commands.iter().filter(|name| name.starts_with(before));
        let commands: Vec<_> = fitting.filter(|name| safe_line(name) == **name).map(pair).collect();
        if !before.is_empty() && !commands.is_empty() {
            return Ok((0, commands));
        }
        let is_gap = |(at, gap): &(usize, &str)| *gap != " " || !before[..*at].ends_with('\\');
        let gap = before.rmatch_indices([' ', '\t', '\n']).find(is_gap);
        let word = before[gap.map_or(0, |(at, _)| at + 1)..].trim_start_matches('@');
        let (folder, start) = word.split_at(word.rfind('/').map_or(0, |at| at + 1));
        let unescape = |text: &str| text.replace("\\ ", " ");
        let folder = match (folder.strip_prefix("~/"), env::home_dir()) {
            (Some(below), Some(home)) => home.join(unescape(below)),
            _ => self.folder.join(unescape(folder)),
        };
        Ok((cursor - start.len(), names(&folder, &unescape(start))))
    }
}

fn names(folder: &Path, start: &str) -> Vec<Pair> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name.starts_with(start) && !(start.is_empty() && name.starts_with('.')))
        // The editor writes its line to the terminal as it is.
        .filter(|name| safe_line(name) == *name)
        .map(|name| if folder.join(&name).is_dir() { name + "/" } else { name })
        .collect();
    names.sort();
    let pair = |name: String| Pair { replacement: name.replace(' ', "\\ "), display: name };
    names.into_iter().map(pair).collect()
}

impl Hinter for Completions {
    type Hint = String;
}

impl Highlighter for Completions {}

impl Validator for Completions {}

impl Helper for Completions {}
