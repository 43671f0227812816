//! The name of one unit of work in a run.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::pipeline::is_ident;

/// A node, one element of its fan-out, or one call of its agent loop. Its text is `NODE`, with
/// `[ELEMENT]` and `/TURN.POSITION` where they apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Step {
    pub(crate) node: String,
    pub(crate) element: Option<usize>,
    pub(crate) call: Option<LoopCall>,
}

/// Where a call stands in its loop's conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LoopCall {
    /// Counted from 1.
    pub(crate) turn: u32,
    /// Counted from 0.
    pub(crate) position: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("it is not the name of a step")]
pub(crate) struct InvalidStep;

impl Step {
    pub(crate) fn of(node: impl Into<String>) -> Self {
        Self { node: node.into(), ..Self::default() }
    }

    /// The step of the loop that made this call, if a loop did.
    pub(crate) fn caller(&self) -> Option<Self> {
        self.call.map(|_| Self { call: None, ..self.clone() })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.node)?;
        if let Some(element) = self.element {
            write!(f, "[{element}]")?;
        }
        self.call.map_or(Ok(()), |call| write!(f, "/{}.{}", call.turn, call.position))
    }
}

impl FromStr for Step {
    type Err = InvalidStep;

    fn from_str(mut text: &str) -> Result<Self, InvalidStep> {
        let mut step = Self::default();
        if let Some((rest, call)) = text.split_once('/') {
            let (turn, position) = call.split_once('.').ok_or(InvalidStep)?;
            step.call = Some(LoopCall { turn: number(turn)?, position: number(position)? });
            text = rest;
        }
        if let Some((rest, element)) = text.strip_suffix(']').and_then(|t| t.split_once('[')) {
            step.element = Some(number(element)?);
            text = rest;
        }
        is_ident(text).then(|| Self { node: text.to_owned(), ..step }).ok_or(InvalidStep)
    }
}

fn number<T: FromStr>(text: &str) -> Result<T, InvalidStep> {
    text.parse().map_err(|_| InvalidStep)
}

impl From<Step> for String {
    fn from(step: Step) -> Self {
        step.to_string()
    }
}

impl TryFrom<String> for Step {
    type Error = InvalidStep;

    fn try_from(text: String) -> Result<Self, InvalidStep> {
        text.parse()
    }
}
