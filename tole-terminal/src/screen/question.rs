//! The words of an approval question, and of its answers.

use textwrap::{WordSeparator, WordSplitter};
use tole_core::{Answer, Preview, Question, Risk, Rule};

use crate::{Style, safe, safe_line};

/// Past this many lines, the start of a question may have scrolled out of sight.
const LINES_IN_SIGHT: usize = 20;

pub(super) enum Choice {
    Answer(Answer),
    Save,
}

fn offers_always(question: &Question) -> bool {
    question.risk != Risk::Destructive && !question.always.is_empty()
}

fn offers_all_edits(question: &Question) -> bool {
    offers_always(question) && !question.all_edits.is_empty()
}

pub(super) fn describe(question: &Question, style: Style) -> String {
    let (title, body) = match &question.preview {
        Some(Preview::Command(command)) => {
            let lines = safe(command).lines().map(|line| style.bold(line) + "\n").collect();
            (Default::default(), lines)
        }
        Some(Preview::Diff(diff)) => (safe_line(&question.title), style.diff(diff)),
        Some(Preview::Text(text)) => (safe_line(&question.title), safe(text).into_owned()),
        _ => (safe_line(&question.title), String::new()),
    };
    let heading = format!("{} {title}", style.bold(&safe_line(&question.tool)));
    let mut text = format!("{} {}\n", style.yellow("?"), heading.trim_end());
    // The bar keeps the call's own text from passing for a part of the question.
    text.extend(body.lines().map(|line| format!("  {} {line}\n", style.dim("│"))));
    let width = style.width().unwrap_or(80).max(1);
    let rows: usize = body.lines().map(|line| console::measure_text_width(line) / width + 1).sum();
    if rows > LINES_IN_SIGHT {
        text += &format!("  {}\n", style.dim(&format!("{rows} lines: scroll up to see them all")));
    }
    text += &wrap(&format!("{}: {}", style.risk(question.risk), safe_line(&question.why)), width);
    for hint in hints(question) {
        text += &wrap(&style.dim(&hint), width);
    }
    text
}

/// What the answers other than a plain yes or no do.
fn hints(question: &Question) -> Vec<String> {
    let mut hints = Vec::new();
    if offers_always(question) {
        let rules: Vec<_> = question.always.iter().map(Rule::to_string).collect();
        let rules = safe_line(&rules.join(", ")).into_owned();
        hints.push(format!("a allows {rules} for this session, s saves that for all"));
    }
    if offers_all_edits(question) {
        let edits = "e allows all edits in this workspace, and committing them, for this session";
        hints.push(edits.to_owned());
    }
    hints.push("n REASON tells the model why not".to_owned());
    hints
}

/// Indents a line, and breaks it only at spaces, so that a path or a rule stays whole.
fn wrap(line: &str, width: usize) -> String {
    let options = textwrap::Options::new(width)
        .initial_indent("  ")
        .subsequent_indent("    ")
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(line, options) + "\n"
}

pub(super) fn prompt(question: &Question, style: Style) -> String {
    let words = match question.risk {
        Risk::Destructive => "Type yes (in full) to run it, or n:",
        _ if offers_all_edits(question) => "Allow? [y/n/a/s] or e:",
        _ if offers_always(question) => "Allow? [y/n/a/s]",
        _ => "Allow? [y/n]",
    };
    format!("  {} ", style.bold(words))
}

/// `None` if the line is no answer to this question. An empty one never is.
pub(super) fn understand(line: &str, question: &Question) -> Option<Choice> {
    let (word, rest) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
    let reason = Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty());
    Some(Choice::Answer(match &*word.to_lowercase() {
        "n" | "no" => Answer::No { reason },
        // "yes, but keep the backup" is not a yes to what was shown.
        _ if word != line => return None,
        "yes" => Answer::Yes,
        "y" if question.risk != Risk::Destructive => Answer::Yes,
        "a" | "always" if offers_always(question) => Answer::Always,
        "e" | "edits" if offers_all_edits(question) => Answer::AllEdits,
        "s" | "save" if offers_always(question) => return Some(Choice::Save),
        _ => return None,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_hint_breaks_between_words() {
        let hint = "a allows run_command:cargo test *, write_file:docs/release-notes.md for now";
        assert_eq!(
            wrap(hint, 60),
            "  a allows run_command:cargo test *,\n    write_file:docs/release-notes.md for now\n"
        );
    }
}
