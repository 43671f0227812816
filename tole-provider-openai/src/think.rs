//! Reasoning that a server leaves at the start of the text, between `<think>` tags.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// Splits streamed text, in which a tag may be cut anywhere, into reasoning and answer.
#[derive(Default)]
pub(crate) struct Splitter {
    stage: Stage,
    /// What may yet turn out to be a tag.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Start,
    Thinking,
    /// The blank lines after the closing tag.
    Gap,
    Answer,
}

/// The reasoning and the answer that a piece of text adds.
#[derive(Default)]
pub(crate) struct Split {
    pub(crate) reasoning: String,
    pub(crate) answer: String,
}

impl Splitter {
    pub(crate) fn is_passing(&self) -> bool {
        self.stage == Stage::Answer
    }

    pub(crate) fn push(&mut self, piece: &str) -> Split {
        let mut split = Split::default();
        let text = std::mem::take(&mut self.held) + piece;
        let mut rest = text.as_str();
        if self.stage == Stage::Start {
            match rest.trim_start().strip_prefix(OPEN) {
                Some(inside) => (self.stage, rest) = (Stage::Thinking, inside),
                None if OPEN.starts_with(rest.trim_start()) && rest.len() < 64 => {
                    self.held = text;
                    return split;
                }
                None => self.stage = Stage::Answer,
            }
        }
        if self.stage == Stage::Thinking {
            let Some((reasoning, after)) = rest.split_once(CLOSE) else {
                let cut = rest.rfind('<').filter(|at| CLOSE.starts_with(&rest[*at..]));
                let (reasoning, held) = rest.split_at(cut.unwrap_or(rest.len()));
                split.reasoning = reasoning.to_owned();
                self.held = held.to_owned();
                return split;
            };
            split.reasoning = reasoning.to_owned();
            (self.stage, rest) = (Stage::Gap, after);
        }
        if self.stage == Stage::Gap {
            rest = rest.trim_start();
            self.stage = if rest.is_empty() { Stage::Gap } else { Stage::Answer };
        }
        split.answer = rest.to_owned();
        split
    }

    /// What was held back, now that no more text follows.
    pub(crate) fn finish(&mut self) -> Split {
        let held = std::mem::take(&mut self.held);
        match self.stage {
            Stage::Thinking => Split { reasoning: held, answer: String::new() },
            _ => Split { reasoning: String::new(), answer: held },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_split_is_the_same_wherever_the_stream_is_cut() {
        for (text, reasoning, answer) in [
            ("\n<think>a < b</think>\n\nYes <think>", "a < b", "Yes <think>"),
            ("<think>never ends</thi", "never ends</thi", ""),
            ("<thin", "", "<thin"),
            (" <b>é</b>", "", " <b>é</b>"),
        ] {
            for (cut, _) in text.char_indices() {
                let mut splitter = Splitter::default();
                let parts =
                    [splitter.push(&text[..cut]), splitter.push(&text[cut..]), splitter.finish()];
                assert_eq!(String::from_iter(parts.iter().map(|part| &*part.reasoning)), reasoning);
                assert_eq!(String::from_iter(parts.iter().map(|part| &*part.answer)), answer);
            }
        }
    }
}
