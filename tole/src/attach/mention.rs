//! `@path` in a message, as people type it and as terminals drop it.

use std::path::{Path, PathBuf};

use crate::settings::Environment;

/// No path is longer, and so the search for its end takes no longer either.
const PATH_BYTES_MAX: usize = 4096;
/// How many places a name that touches other text may be thought to end at.
const ENDS_MAX: usize = 64;
const PUNCTUATION: [char; 7] = ['.', ',', ';', ':', '!', '?', ')'];

/// What follows one `@`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Mention {
    /// The word, without its quotes and escapes.
    pub(super) word: String,
    /// The `@` begins a word, so it is no part of a mail address.
    pub(super) stands_apart: bool,
}

impl Mention {
    /// The word without the punctuation after it.
    pub(super) fn bare(&self) -> &str {
        self.word.trim_end_matches(PUNCTUATION)
    }

    /// The names that it may stand for, the longest first. Chinese and Japanese put no space after one.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let ends = self.word.char_indices().filter(|(_, next)| !next.is_ascii()).take(ENDS_MAX);
        let starts: Vec<_> = ends.map(|(end, _)| &self.word[..end]).collect();
        let starts = starts.into_iter().rev().filter(|start| !start.ends_with(['/', '.']));
        [&*self.word, self.bare()].into_iter().chain(starts).filter(|name| !name.is_empty())
    }
}

pub(super) fn mentions(text: &str) -> impl Iterator<Item = Mention> {
    text.match_indices('@').filter_map(|(at, _)| {
        let before = text[..at].chars().next_back();
        let stands_apart = before.is_none_or(|before| before.is_whitespace() || before == '(');
        let is_mention = stands_apart || before.is_some_and(|before| !before.is_ascii());
        let rest = &text[at + 1..text.floor_char_boundary(at + PATH_BYTES_MAX)];
        is_mention.then(|| Mention { word: read_word(rest, true), stands_apart })
    })
}

/// A path that fills a line, as after a command.
pub(crate) fn unquote(written: &str) -> String {
    read_word(written, false)
}

/// Reads quotes and escapes as a shell does. A quote opens only where a terminal would put one, so
/// an apostrophe in a name stays.
fn read_word(text: &str, ends_at_space: bool) -> String {
    let mut word = String::new();
    let mut rest = text;
    let mut may_quote = true;
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        let quoted = || rest.split_once(next).filter(|_| may_quote && "'\"".contains(next));
        let is_escape =
            |escaped: &char| *escaped == ' ' || cfg!(unix) && escaped.is_ascii_punctuation();
        if let Some((inside, after)) = quoted() {
            word += inside;
            rest = after;
        } else if let Some(escaped) = rest.chars().next().filter(is_escape).filter(|_| next == '\\')
        {
            word.push(escaped);
            rest = &rest[1..];
        } else if ends_at_space && is_gap(next) {
            break;
        } else {
            word.push(next);
            may_quote = false;
        }
    }
    word
}

/// macOS puts a narrow no-break space in the name of each screenshot, and no terminal escapes it.
fn is_gap(c: char) -> bool {
    c.is_whitespace() && !matches!(c, '\u{a0}' | '\u{202f}')
}

/// A path from the workspace, or from `~`.
pub(crate) fn resolve(name: &str, workspace: &Path, environment: &Environment) -> PathBuf {
    let below_home = if name == "~" { Some("") } else { name.strip_prefix("~/") };
    match below_home.zip(environment.home_dir()) {
        Some((below, home)) => home.join(below),
        None => workspace.join(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, files: &[&str]) {
        let found = mentions(text).filter_map(|mention| {
            mention.names().find(|name| files.contains(name)).map(str::to_owned)
        });
        assert_eq!(found.collect::<Vec<_>>(), files);
    }

    #[test]
    fn a_path_is_read_as_terminals_drop_it() {
        check("see @'my shot.png' and @\"a b.txt\", please", &["my shot.png", "a b.txt"]);
        check("@Shot\\ at\\ 9.41\u{202f}AM.png now", &["Shot at 9.41\u{202f}AM.png"]);
        check("(@ada's.txt) isn't it?", &["ada's.txt"]);
        #[cfg(unix)]
        check(r"@'it'\''s.png' @a\ \(1\).png", &["it's.png", "a (1).png"]);
    }

    #[test]
    fn a_path_may_touch_text_that_has_no_spaces() {
        check("请看@notes.txt和@笔记的内容。", &["notes.txt", "笔记"]);
    }

    #[test]
    fn a_mail_address_is_no_mention() {
        assert_eq!(mentions("ada@notes.txt").count(), 0);
    }
}
