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
    /// Its body is empty, or it `raises`.
    pub(crate) is_stub: bool,
    /// Its last statement raises `NotImplementedError`.
    raises: bool,
    /// It has a `return`.
    returns: bool,
}

/// Warns if the node's function is missing, or does not take what the node gives it.
pub(crate) fn mismatches(pipeline: &Pipeline, node: &Node, outlines: &Outlines) -> Vec<Problem> {
    let id = &node.id;
    let Some(Function { path, name, line, .. }) = &node.function else { return Vec::new() };
    let Some(outline) = outlines.get(path) else { return Vec::new() };
    let warning = |what: String, fix: String| Problem::warning(*line, what, fix);
    if let Some(error) = &outline.error {
        return vec![warning(format!("{path} is not valid Python: {error}"), "correct it".into())];
    }
    if !outline.names.contains(name) && !outline.names.contains("*") {
        let defined = outline.functions.keys().map(|name| &**name);
        return vec![warning(format!("{path} does not define `{name}`"), suggest(name, defined))];
    }
    let Some(signature) = outline.functions.get(name) else { return Vec::new() };
    // The model supplies a loop member's payload.
    let is_scheduled = pipeline.waves.iter().flatten().any(|scheduled| scheduled == id);
    let inputs = node.inputs.iter().map(|(key, _)| key).filter(|_| is_scheduled);
    let given: Vec<_> = inputs.chain(node.constants.keys()).collect();
    let mut found = Vec::new();
    for key in given.iter().filter(|key| !signature.takes_any && !signature.takes.contains(key)) {
        let fix = suggest(key, signature.takes.iter().map(|name| &**name));
        found.push(warning(format!("`{id}` gives `{key}`, which `{name}` does not take"), fix));
    }
    for key in signature.needs.iter().filter(|key| is_scheduled && !given.contains(key)) {
        let fix = format!("add `{key}` to its `inputs` or `constants`");
        found.push(warning(format!("`{name}` needs `{key}`, which `{id}` does not give"), fix));
    }
    found
}

/// Warns if the node's function has no body yet. An empty one fails no run unless its output is read.
pub(crate) fn stub(pipeline: &Pipeline, node: &Node, outlines: &Outlines) -> Option<Problem> {
    let Function { path, name, line, .. } = node.function.as_ref()?;
    let signature = outlines.get(path)?.functions.get(name).filter(|found| found.is_stub)?;
    let is_read = pipeline.references().any(|read| read.node.as_ref() == Some(&node.id));
    let what = format!("`{}` calls {path}:{name}, which is a stub", node.id);
    let warning = Problem::warning(*line, what, "write its body");
    let blocks_run = !signature.returns && (signature.raises || is_read);
    Some(Problem { blocks_run, ..warning })
}
