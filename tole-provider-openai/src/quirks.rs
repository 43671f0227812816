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
    /// The model takes no image at all.
    NoImages,
    /// The model takes tools only if it does not reason.
    NoEffortWithTools,
    NoEffort,
    NoCacheControl,
}

/// An error that holds all of these words calls for that quirk. Earlier rows are tried first.
const SIGNS: &[(&[&str], Quirk)] = &[
    (&["tools", "reasoning_effort", "none"], Quirk::NoEffortWithTools),
    (&["reasoning_effort", "unsupported parameter"], Quirk::NoEffort),
    (&["reasoning_effort", "unrecognized"], Quirk::NoEffort),
    (&["reasoning_effort", "unknown"], Quirk::NoEffort),
    (&["reasoning_effort", "not permitted"], Quirk::NoEffort),
    (&["reasoning_effort", "not supported with this model"], Quirk::NoEffort),
    (&["does not support thinking"], Quirk::NoEffort),
    (&["cache_control"], Quirk::NoCacheControl),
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
];

/// An error about images that holds one of these says that the model takes none.
const NO_IMAGES: &[&str] = &[
    "image input is not supported",
    "image inputs are not supported",
    "images are not supported",
    "image is not supported",
    "image_url is not supported",
    "image_url is only supported",
    "image input modality is not enabled",
    "image input is not enabled",
    "support image input",
    "not support images",
    "not support image_url",
    "n't support images",
    "not support vision",
    "vision is not",
    "multimodal",
    "multi-modal",
    "text-only",
    "only supports text",
    "unknown variant",
    "at most 0 image",
    "missing data required for image",
];

impl Quirk {
    /// The quirks that an error, in lower case, may be asking for.
    pub(crate) fn suggested_by(error: &str) -> impl Iterator<Item = Self> {
        let matches = |(words, _): &&(&[&str], _)| words.iter().all(|word| error.contains(word));
        let no_images = takes_no_images(error).then_some(Self::NoImages);
        SIGNS.iter().filter(matches).map(|(_, quirk)| *quirk).chain(no_images)
    }

    /// What to tell the person, if it overrides something that they asked for.
    pub(crate) fn warning(self) -> Option<&'static str> {
        match self {
            Self::NoTemperature => Some("this model takes no temperature, so none is sent"),
            Self::NoImages => Some("this model takes no images, so it does not see them"),
            Self::NoEffortWithTools => Some(
                "this model takes tools only without reasoning, so its reasoning is turned off",
            ),
            Self::NoEffort => Some("this model takes no reasoning effort, so none is sent"),
            _ => None,
        }
    }
}

/// Whether an error, in lower case, objects to images as such, rather than to one of them.
pub(crate) fn takes_no_images(error: &str) -> bool {
    let names_a_limit = ["larger than", "too large", "exceed", "more than"];
    ["image", "vision", "modal"].iter().any(|word| error.contains(word))
        && NO_IMAGES.iter().any(|phrase| error.contains(phrase))
        && !names_a_limit.iter().any(|phrase| error.contains(phrase))
}
