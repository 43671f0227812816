//! Whether the modules define what the pipeline calls.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::{
    Problem,
    pipeline::{Function, Node, Pipeline},
    problem::suggest,
};

/// What each module defines, by its path.
pub(crate) type Outlines = BTreeMap<String, Outline>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Outline {
    /// Why it does not parse.
    pub(crate) error: Option<String>,
    pub(crate) functions: BTreeMap<String, Signature>,
    /// Every name that it binds in any way; `*` if it may bind any.
    names: BTreeSet<String>,
}

#[derive(Deserialize)]
pub(crate) struct Signature {
    takes: Vec<String>,
    needs: Vec<String>,
    takes_any: bool,
    pub(crate) is_stub: bool,
}

/// A warning for each node whose function is missing, or does not take what the node gives it.
pub(crate) fn mismatches(pipeline: &Pipeline, outlines: &Outlines) -> Vec<Problem> {
    let scheduled: BTreeSet<_> = pipeline.scheduled().map(|node| &node.id).collect();
    let mut found = Vec::new();
    for node @ Node { id, .. } in pipeline.nodes.values() {
        let Some(Function { path, name, line }) = &node.function else { continue };
        let Some(outline) = outlines.get(path) else { continue };
        let mut warn = |what: String, fix: String| found.push(Problem::warning(*line, what, fix));
        if let Some(error) = &outline.error {
            warn(format!("{path} is not valid Python: {error}"), "correct it".into());
        } else if !outline.names.contains(name) && !outline.names.contains("*") {
            let defined = outline.functions.keys().map(|name| &**name);
            warn(format!("{path} does not define `{name}`"), suggest(name, defined));
        }
        let Some(signature) = outline.functions.get(name) else { continue };
        // The model supplies a loop member's payload.
        let inputs = node.inputs.iter().map(|(key, _)| key).filter(|_| scheduled.contains(id));
        let given: Vec<_> = inputs.chain(node.constants.keys()).collect();
        for key in given.iter().filter(|key| !signature.takes_any && !signature.takes.contains(key))
        {
            let fix = suggest(key, signature.takes.iter().map(|name| &**name));
            warn(format!("`{id}` gives `{key}`, which `{name}` does not take"), fix);
        }
        for key in signature.needs.iter().filter(|k| scheduled.contains(id) && !given.contains(k)) {
            let fix = format!("add `{key}` to its `inputs` or `constants`");
            warn(format!("`{name}` needs `{key}`, which `{id}` does not give"), fix);
        }
    }
    found
}
