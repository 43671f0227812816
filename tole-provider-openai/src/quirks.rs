//! Changes to a request that some servers demand and others refuse. Each is learned from an error.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub(crate) type Quirks = BTreeSet<Quirk>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Quirk {
    /// Every reply carries `reasoning_content`, if only an empty one.
    AlwaysReasoning,
    NoReasoning,
    /// Calls that lack the server's signature are told in words.
    NarrateCalls,
    MaxCompletionTokens,
    NoStreamOptions,
    /// The schema goes in the system prompt.
    NoResponseFormat,
    NoTemperature,
    NoImages,
}

/// An error that holds all of these words calls for that quirk. Earlier rows are tried first.
const SIGNS: &[(&[&str], Quirk)] = &[
    (&["reasoning_content", "passed back"], Quirk::AlwaysReasoning),
    (&["reasoning_content", "missing"], Quirk::AlwaysReasoning),
    (&["thought_signature"], Quirk::NarrateCalls),
    (&["reasoning", "unsupported"], Quirk::NoReasoning),
    (&["reasoning", "not permitted"], Quirk::NoReasoning),
    (&["reasoning", "not allowed"], Quirk::NoReasoning),
    (&["reasoning", "unknown"], Quirk::NoReasoning),
    (&["max_tokens", "max_completion_tokens"], Quirk::MaxCompletionTokens),
    (&["max_tokens", "unsupported"], Quirk::MaxCompletionTokens),
    (&["stream_options"], Quirk::NoStreamOptions),
    (&["response_format"], Quirk::NoResponseFormat),
    (&["temperature", "support"], Quirk::NoTemperature),
    (&["image"], Quirk::NoImages),
];

impl Quirk {
    /// The quirks that an error, in lower case, may be asking for.
    pub(crate) fn suggested_by(error: &str) -> impl Iterator<Item = Self> {
        let matches = |(words, _): &&(&[&str], _)| words.iter().all(|word| error.contains(word));
        SIGNS.iter().filter(matches).map(|(_, quirk)| *quirk)
    }

    /// Whether it holds for later requests. One bad image says nothing about the next.
    pub(crate) fn is_lasting(self) -> bool {
        self != Self::NoImages
    }

    /// What to tell the person, if it overrides something that they asked for.
    pub(crate) fn warning(self) -> Option<&'static str> {
        match self {
            Self::NoTemperature => Some("this model takes no temperature, so none is sent"),
            Self::NoImages => Some("the server refused the images, so the model does not see them"),
            _ => None,
        }
    }
}
