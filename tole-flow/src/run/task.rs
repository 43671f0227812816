//! A step with all that it is given.

use serde_json::{Map, Value};

use super::{context::StepContext, resources::Resources};
use crate::{pipeline::Node, step::Step};

/// The run that a step belongs to.
pub(super) struct Run<'a> {
    pub(super) resources: &'a Resources,
    pub(super) context: StepContext<'a>,
}

pub(super) struct Task<'a> {
    pub(super) node: &'a Node,
    pub(super) step: Step,
    pub(super) payload: Map<String, Value>,
    /// The large values that every element of its fan-out is given.
    pub(super) shared: &'a [SharedInput],
}

/// The record has it once already, and only refers to it for each element.
pub(super) struct SharedInput {
    /// The name of the input or the constant.
    pub(super) name: String,
    /// Where the record has it, such as `pipeline.input.catalog`.
    pub(super) source: String,
    pub(super) value: Value,
}
