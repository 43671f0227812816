//! Where each node's data comes from.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    Kind,
    pipeline::{Argument, Input, Judge, Node, Pipeline, Reference},
    problem::{Problems, suggest},
    prompt,
    schema::{properties, required},
};

/// Checks the references, and finds each fan-out's list.
pub(super) fn check(pipeline: &mut Pipeline, p: &mut Problems) {
    check_references(pipeline, p);
    let read: BTreeSet<_> = pipeline.references().filter_map(|r| r.node.as_ref()).collect();
    let followed: BTreeSet<_> = pipeline.scheduled().flat_map(|node| node.after.keys()).collect();
    let mut lists = Vec::new();
    for node @ Node { id, line, .. } in pipeline.scheduled() {
        if node.kind == Kind::HitlGate {
            if followed.contains(id) && !read.contains(id) {
                let what = format!(
                    "nothing reads the answer of the gate `{id}`, so a refusal runs the nodes \
                     after it too"
                );
                p.warn(*line, what, format!("add `when: {id}.output.approved` to those nodes"));
            }
        } else if node.fan_out {
            lists.push((id.clone(), list_input(node, &pipeline.input, p)));
        }
        if let Some(judge) = &node.judge {
            check_judge(node, judge, p);
        }
        check_arguments(node, p);
    }
    for (id, list) in lists {
        pipeline.nodes.entry(id).and_modify(|node| node.list = list);
    }
}

fn check_references(pipeline: &Pipeline, p: &mut Problems) {
    let Pipeline { nodes, input, .. } = pipeline;
    let waves = pipeline.waves.iter().enumerate();
    let wave_of: BTreeMap<_, _> =
        waves.flat_map(|(n, w)| w.iter().map(move |id| (id, n))).collect();
    let members: BTreeSet<_> = nodes.values().flat_map(|n| &n.loop_body).map(|n| &n.id).collect();
    let mut declared: BTreeSet<_> =
        input.required.iter().chain(&input.optional).map(|n| &**n).collect();
    if let Some(schema) = &input.schema {
        declared.extend(properties(schema).map(|(name, _)| name).chain(required(schema)));
    }
    for (id, reference) in nodes.values().flat_map(|n| n.references().map(|r| (&n.id, r))) {
        let line = reference.line;
        let Some(source) = &reference.node else {
            let undeclared = |field: &&str| !declared.is_empty() && !declared.contains(field);
            if let Some(field) = reference.input_field().filter(undeclared) {
                let what = format!("the pipeline's `input` declares no field `{field}`");
                p.unknown(line, what, field, declared.iter().copied());
            }
            continue;
        };
        if !nodes.contains_key(source) {
            let ids = nodes.keys().map(|id| &**id);
            p.unknown(line, format!("there is no node `{source}`"), source, ids);
        } else if source == id {
            p.error(line, format!("`{id}` reads its own output"), "read an earlier node");
        } else if let Some(wave) = wave_of.get(id) {
            if members.contains(source) {
                let what = format!("`{source}` is in a `loop_body`, so it has no output to read");
                p.error(line, what, "read the output of its agent_loop");
            } else if wave_of.get(source).is_some_and(|theirs| theirs >= wave) {
                let what = format!("`{id}` reads `{reference}`, but does not run after `{source}`");
                p.error(line, what, format!("add the edge `{{from: {source}, to: {id}}}`"));
            } else if reference.field.is_some()
                && nodes[source].fan_out
                && nodes[source].kind != Kind::HitlGate
                && nodes[id].kind != Kind::HitlGate
            {
                let what = format!("`{source}` fans out, so its output is a list, with no fields");
                p.block(line, what, format!("read `{source}.output`"));
            }
        }
    }
}

/// The first rule that fits exactly one input decides.
fn list_input(node: &Node, input: &Input, p: &mut Problems) -> Option<String> {
    let edge = |reference: &Reference| node.after.get(reference.node.as_ref()?).copied();
    let reads_nodes = node.inputs.iter().any(|(_, reference)| reference.node.is_some());
    let may_be_list = |field: &str| {
        let declared = input.schema.as_ref().map(|schema| &schema["properties"][field]["type"]);
        match declared {
            Some(Value::String(name)) => name == "array",
            Some(Value::Array(names)) => names.contains(&"array".into()),
            _ => true,
        }
    };
    let rules: [&dyn Fn(&Reference) -> bool; 4] = [
        &|reference| edge(reference) == Some(true),
        &|reference| edge(reference).is_some(),
        &|reference| reference.node.is_some(),
        &|reference| !reads_nodes && reference.input_field().is_some_and(may_be_list),
    ];
    let found = rules.iter().find_map(|rule| {
        let mut fitting = node.inputs.iter().filter(|(_, reference)| rule(reference));
        fitting.next().filter(|_| fitting.next().is_none())
    });
    if found.is_none() {
        let what = format!("`{}` fans out, but no single input is its list", node.id);
        let fix = "bind one input to the list, and mark the edge that brings it `fan_out: true`; \
                   for fields of the pipeline's input, give their types in its `input_schema`";
        p.error(node.line, what, fix);
    }
    found.map(|(name, _)| name.clone())
}

fn check_judge(node: &Node, judge: &Judge, p: &mut Problems) {
    let known = || properties(&judge.input_schema).map(|(name, _)| name);
    let is_undeclared = |name: &str| known().next().is_some() && !known().any(|k| k == name);
    for name in required(&judge.input_schema) {
        if !node.inputs.iter().any(|(bound, _)| bound == name) {
            let what = format!("the judge `{}` requires `{name}`, and nothing gives it", node.id);
            p.error(node.line, what, format!("add `{name}` to its `inputs`"));
        }
    }
    for (name, reference) in node.inputs.iter().filter(|(name, _)| is_undeclared(name)) {
        let what = format!("the `input_schema` of `{}` has no property `{name}`", node.id);
        p.unknown(reference.line, what, name, known());
    }
    for name in prompt::variables(&judge.prompt).filter(|name| is_undeclared(name)) {
        let what = format!("the prompt uses `{name}`, which its `input_schema` lacks");
        p.block(judge.prompt_line, what, suggest(name, known()));
    }
    if let Some(tag) = prompt::unsupported_tag(&judge.prompt) {
        let what = format!("the prompt's `{tag}` is sent to the model as it is written");
        let fix = "only `{{ name }}` and `{{ name.field }}` are filled in; work out anything else \
                   in a pure_function";
        p.warn(judge.prompt_line, what, fix);
    }
}

fn check_arguments(node: &Node, p: &mut Problems) {
    let inputs = node.inputs.iter().map(|(name, _)| name);
    let known = || inputs.clone().chain(node.constants.keys()).map(String::as_str);
    for (_, argument) in node.mcp.iter().flat_map(|binding| &binding.args).flatten() {
        if let Argument::Name(name) = argument
            && !known().any(|known| known == name)
        {
            let what = format!("`mcp.args` of `{}` uses `{name}`, which it is not given", node.id);
            match node.function {
                Some(_) => p.warn(node.line, what, suggest(name, known())),
                None => p.block(node.line, what, suggest(name, known())),
            }
        }
    }
}
