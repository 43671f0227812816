//! Colour, where it is wanted.

use console::Term;
use tole_core::Risk;

use crate::safe;

/// How to dress text for one output stream. Pipes, dumb terminals and `NO_COLOR` get plain text.
///
/// The colour methods take text as it is: pass it through [`safe`] first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    coloured: bool,
    width: Option<usize>,
}

impl Style {
    /// The style for standard output, as it is now.
    pub fn stdout() -> Self {
        Self::of(&Term::stdout())
    }

    /// The style for standard error, as it is now.
    pub fn stderr() -> Self {
        Self::of(&Term::stderr())
    }

    /// No colour and no width.
    pub fn plain() -> Self {
        Self { coloured: false, width: None }
    }

    /// Colour, on a terminal of `width` columns.
    pub fn coloured(width: usize) -> Self {
        Self { coloured: true, width: Some(width) }
    }

    fn of(term: &Term) -> Self {
        if !term.is_term() {
            return Self::plain();
        }
        Self { coloured: term.features().colors_supported(), width: Some(term.size().1.into()) }
    }

    /// Whether escape codes may be written.
    pub fn is_coloured(self) -> bool {
        self.coloured
    }

    /// The terminal's columns, or `None` if the stream is not a terminal.
    pub fn width(self) -> Option<usize> {
        self.width
    }

    /// Bold text.
    pub fn bold(self, text: &str) -> String {
        self.paint("1", text)
    }

    /// Faint text.
    pub fn dim(self, text: &str) -> String {
        self.paint("2", text)
    }

    /// Red text.
    pub fn red(self, text: &str) -> String {
        self.paint("31", text)
    }

    /// Green text.
    pub fn green(self, text: &str) -> String {
        self.paint("32", text)
    }

    /// Yellow text.
    pub fn yellow(self, text: &str) -> String {
        self.paint("33", text)
    }

    /// Cyan text.
    pub fn cyan(self, text: &str) -> String {
        self.paint("36", text)
    }

    /// A tier's word, in its colour.
    pub fn risk(self, risk: Risk) -> String {
        let codes = match risk {
            Risk::ReadOnly => "2",
            Risk::Write => "33",
            Risk::Destructive => "1;31",
        };
        self.paint(codes, risk.as_str())
    }

    /// A unified diff, made safe and coloured. Each line ends in a line break.
    pub fn diff(self, diff: &str) -> String {
        let mut in_hunk = false;
        let mut shown = String::new();
        for line in safe(diff).lines() {
            in_hunk |= line.starts_with("@@");
            shown += &match line.as_bytes() {
                // Inside a hunk, `--- x` is a removed line that began with two dashes.
                [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] if !in_hunk => self.bold(line),
                [b'@', b'@', ..] => self.cyan(line),
                [b'+', ..] => self.green(line),
                [b'-', ..] => self.red(line),
                _ => line.to_owned(),
            };
            shown.push('\n');
        }
        shown
    }

    /// What stands before a line that the person types.
    pub(crate) fn prompt(self) -> String {
        self.paint("1;36", ">") + " "
    }

    /// A line that the person entered, as it looks at the prompt.
    pub(crate) fn entered(self, text: &str) -> String {
        self.prompt() + &safe(text)
    }

    /// Wraps `text` in the graphic rendition `codes`.
    pub(crate) fn paint(self, codes: &str, text: &str) -> String {
        if self.coloured && !codes.is_empty() && !text.is_empty() {
            format!("\x1b[{codes}m{text}\x1b[0m")
        } else {
            text.to_owned()
        }
    }
}
