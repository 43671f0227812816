//! What a person enters.

/// What the person entered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// Some text, ended with Enter.
    Line(Line),
    /// Ctrl-C.
    Interrupted,
    /// Ctrl-D, or the terminal has gone.
    End,
}

/// Entered text, and which of it was pasted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    pub(crate) text: String,
    pub(crate) begins_with_paste: bool,
    pub(crate) pastes: Vec<String>,
}

impl Line {
    /// Text of which nothing was pasted.
    pub fn typed(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The text, which may have several lines.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the first character was pasted, so that it must not be taken for a command's.
    pub fn begins_with_paste(&self) -> bool {
        self.begins_with_paste
    }

    /// The pastes that had several lines, such as code or a log.
    pub fn pasted_blocks(&self) -> impl Iterator<Item = &str> {
        self.pastes.iter().map(String::as_str).filter(|paste| paste.contains('\n'))
    }

    /// Deleting what stood before a paste leaves the paste at the start.
    pub(crate) fn note_leading_paste(&mut self) {
        self.begins_with_paste |= self.pastes.iter().any(|paste| self.text.starts_with(paste));
    }
}

/// Whether a code block has begun in `text` and not ended, so that Enter only breaks the line.
pub(crate) fn has_open_fence(text: &str) -> bool {
    text.lines().filter(|line| line.starts_with("```")).count() % 2 == 1
}
