//! The checks that a pipeline must pass to begin a run. One that a run has stored is spared them,
//! so that a run which an earlier version began can still finish.

use std::{collections::BTreeMap, path::Path};

use crate::{
    pipeline::{Function, Node, Pipeline},
    problem::Problems,
};

/// `folder` holds the pipeline's file, if it has one.
pub(crate) fn admit(pipeline: &Pipeline, folder: &str, problems: &mut Problems) {
    check_mandatory(pipeline, problems);
    for function in pipeline.nodes.values().flat_map(|node| &node.function) {
        check_path(function, folder, problems);
    }
}

fn check_mandatory(pipeline: &Pipeline, problems: &mut Problems) {
    // Each node that can be skipped, with the node whose `when` would skip it.
    let mut skippable = BTreeMap::new();
    for node @ Node { id, line, .. } in pipeline.scheduled() {
        let inherited = node.dependencies().find_map(|other| skippable.get(other).copied());
        let Some(cause) = node.when.as_ref().map(|_| id).or(inherited) else { continue };
        skippable.insert(id, cause);
        if node.mandatory {
            let what = format!("`{id}` is `mandatory`, but the `when` of `{cause}` can skip it");
            problems.error(*line, what, "remove `mandatory`, or that `when`");
        }
    }
}

/// Modules are loaded from one folder. A bare file name means the module there, unless another
/// file has that very path.
fn check_path(Function { path, written, line, .. }: &Function, folder: &str, p: &mut Problems) {
    let written = written.trim_start_matches("./");
    let is_bare = !written.contains('/');
    let names_other_file = !folder.is_empty() && Path::new(folder).join(written).exists();
    if written != path && (!is_bare || names_other_file) {
        let what = format!("{written} would not run: a flow's module must be at {path}");
        p.error(*line, what, format!("move the file to {path}, and write that path here"));
    }
}
