//! From the text of a `pipeline.yaml` to a checked [`Pipeline`].

mod admission;
mod fields;
mod graph;
mod node;
mod wiring;
mod yaml;

use std::time::Duration;

pub(crate) use admission::admit;
use fields::{Field, json_schema, named};

use crate::{
    pipeline::{Edge, Input, Pipeline, is_made_of},
    problem::Problems,
};

const NODES_MAX: usize = 10_000;
const GATE_TIMEOUT: Duration = Duration::from_secs(7 * 86_400);

/// The pipeline is whole only if no error was reported.
pub(crate) fn pipeline(text: &str, problems: &mut Problems) -> Option<Pipeline> {
    let root =
        yaml::parse(text).map_err(|bad| problems.error(bad.line, bad.message, bad.fix)).ok()?;
    let keys = "name* version description source_skill config input* nodes* edges* entry_nodes \
                exit_nodes";
    let top = Field { name: "pipeline", line: root.line, yaml: &root }.fields(problems, keys)?;
    top.read("version", problems, |field, problems| {
        field.parsed(problems, ("a version", "write it like `1.0.0`"), |text| {
            (is_made_of(text, "._+-") && text.starts_with(char::is_alphanumeric)).then_some(())
        })
    });
    let name = top.read("name", problems, |field, problems| {
        let rule = ("a name", "start with a letter, then use letters, digits, `_` and `-`");
        field.parsed(problems, rule, |text| {
            (is_made_of(text, "_-") && text.starts_with(char::is_alphabetic)).then(|| text.into())
        })
    });
    let names = |field: Field<'_>, problems: &mut Problems| field.list(problems, named);
    let config = top.read("config", problems, config).unwrap_or_default();
    let mut pipeline = Pipeline {
        name: name.unwrap_or_default(),
        description: top.read("description", problems, Field::text).unwrap_or_default(),
        gate_timeout: config.gate_timeout.unwrap_or(GATE_TIMEOUT),
        schedule: config.schedule,
        source_skill: top.read("source_skill", problems, Field::text),
        input: top.read("input", problems, input).unwrap_or_default(),
        exit_nodes: top.read("exit_nodes", problems, names).unwrap_or_default(),
        ..Pipeline::default()
    };
    let edges = top.read("edges", problems, |field, problems| field.list(problems, edge));
    let entry_nodes = top.read("entry_nodes", problems, names).unwrap_or_default();
    let nodes = top.read("nodes", problems, |field, problems| field.list(problems, node::read))?;
    if let Some(node) = nodes.get(NODES_MAX) {
        problems.error(node.line, format!("more than {NODES_MAX} nodes"), "split the pipeline");
        return None;
    }
    for node in nodes {
        if let Some(first) = pipeline.nodes.get(&node.id) {
            let what = format!("the id `{}` is taken by the node on line {}", node.id, first.line);
            problems.error(node.line, what, "give each node an id of its own");
        } else {
            pipeline.nodes.insert(node.id.clone(), node);
        }
    }
    graph::order(&mut pipeline, &edges.unwrap_or_default(), &entry_nodes, problems);
    wiring::check(&mut pipeline, problems);
    Some(pipeline)
}

#[derive(Default)]
struct Config {
    gate_timeout: Option<Duration>,
    schedule: Option<String>,
}

fn config(field: Field<'_>, problems: &mut Problems) -> Option<Config> {
    let config = field.fields(problems, "hitl schedule on_failure observability")?;
    let schedule = config.read("schedule", problems, Field::text);
    config.notes(&["on_failure"], problems);
    config.read("observability", problems, |field, problems| {
        let observability = field.fields(problems, "traces eval_set_dir")?;
        observability.notes(&["eval_set_dir"], problems);
        observability.read("traces", problems, Field::flag)
    });
    let hitl = config.get("hitl").and_then(|hitl| hitl.fields(problems, "default_timeout"));
    let gate_timeout =
        hitl.and_then(|hitl| hitl.read("default_timeout", problems, Field::duration));
    Some(Config { gate_timeout, schedule })
}

fn input(field: Field<'_>, problems: &mut Problems) -> Option<Input> {
    let fields = field.fields(problems, "type* required optional input_schema")?;
    fields.notes(&["type"], problems);
    let mut names = |key| fields.read(key, problems, |f, p| f.list(p, Field::ident));
    let required = names("required");
    let optional = names("optional");
    let input = Input {
        required: required.unwrap_or_default(),
        optional: optional.unwrap_or_default(),
        schema: fields.read("input_schema", problems, json_schema),
    };
    for name in input.optional.iter().filter(|name| input.required.contains(name)) {
        let line = fields.get("optional")?.line;
        problems.error(line, format!("`{name}` is both required and optional"), "keep one of them");
    }
    Some(input)
}

fn edge(field: Field<'_>, problems: &mut Problems) -> Option<Edge> {
    let fields = Field { name: "edge", ..field }.fields(problems, "from* to* on_signal fan_out")?;
    fields.notes(&["on_signal"], problems);
    let from = fields.read("from", problems, named);
    let to = fields.read("to", problems, named);
    let fan_out = fields.read("fan_out", problems, Field::flag).unwrap_or(false);
    Some(Edge { from: from?, to: to?, fan_out })
}
