//! A flow as one Python program that needs no tole. A pipeline's text is only ever in its literals.

use std::{fmt::Write, time::Duration};

use serde_json::{Value, json};

use crate::{
    Error, Flow, Kind,
    generated::Files,
    pipeline::{Argument, Backoff, Binding, Function, Judge, Node, Output, Pipeline},
    schema,
};

const HEADER: &str = r#""""A flow as plain Python, written by `tole flow emit`. Run it as: python3 main.py 'INPUT AS JSON'

It has no record, no gate and no recovery. Every call is made unasked, nothing is sandboxed, and
after a crash it starts over and repeats its effects. A timeout holds only for a model or a server.
"""
"#;
const SUPPORT: [(&str, &str); 7] = [
    ("__init__", include_str!("flow_support/__init__.py")),
    ("command", include_str!("flow_support/command.py")),
    ("models", include_str!("flow_support/models.py")),
    ("plain", include_str!("flow_support/plain.py")),
    ("schemas", include_str!("flow_support/schemas.py")),
    ("servers", include_str!("flow_support/servers.py")),
    ("steps", include_str!("flow_support/steps.py")),
];
/// A longer list or map has one line for each item.
const LITERAL_CHARS_MAX: usize = 60;

pub(super) fn files(flow: &Flow) -> Result<Files, Error> {
    let pipeline = &*flow.pipeline;
    pipeline.nodes.values().try_for_each(check)?;
    let mut files = flow.sources.modules.clone();
    let support = SUPPORT.map(|(name, text)| (format!("flow_support/{name}.py"), text.to_owned()));
    files.extend(support);
    files.insert("main.py".into(), program(flow));
    if uses_servers(pipeline) {
        files.insert("requirements.txt".into(), "fastmcp>=3,<5\n".into());
    }
    Ok(files)
}

fn uses_servers(pipeline: &Pipeline) -> bool {
    pipeline.nodes.values().any(|node| node.mcp.is_some() || !node.tool_servers.is_empty())
}

fn check(node: &Node) -> Result<(), Error> {
    let id = &node.id;
    if node.kind == Kind::HitlGate {
        return Err(Error::Refused(format!(
            "`{id}` is a gate, and a plain script cannot wait durably; choose another runtime"
        )));
    }
    let is_toles = |tool: &&str| *tool != "read_file" && !node.tool_servers.contains_key(*tool);
    match node.outside_tools().find(is_toles).filter(|_| node.kind == Kind::AgentLoop) {
        Some(tool) => Err(Error::Refused(format!(
            "`{id}` uses the tool `{tool}`, which only tole has; name its MCP server in \
             `tool_servers`, or choose another runtime"
        ))),
        None => Ok(()),
    }
}

fn program(flow: &Flow) -> String {
    let pipeline = &*flow.pipeline;
    let nodes = || pipeline.nodes.values();
    let needs_model = nodes().any(Node::needs_model);
    let mut text = format!("{HEADER}\n");
    if nodes().any(|node| node.retry.max > 0) {
        text += "import itertools\n";
    }
    let modules = [("command", true), ("models", needs_model), ("servers", uses_servers(pipeline))];
    let modules: Vec<_> = modules.iter().filter(|(_, is_used)| *is_used).map(|m| m.0).collect();
    let _ = write!(
        text,
        "from typing import Any\n\nfrom flow_support import {}, steps\n\
         from flow_support.steps import Json, Step\n\nINPUT_SCHEMA: Json = {}\n",
        modules.join(", "),
        literal(&flow.input_schema())
    );
    let members = nodes().filter(|node| pipeline.scheduled().all(|other| other.id != node.id));
    text.extend(pipeline.scheduled().chain(members).map(|node| function(pipeline, node)));
    let mut body = format!("{}\n", literal(&flow.description().into()));
    if needs_model {
        body += "models.settings()\n";
    }
    body += "flow = steps.Run(run_input)\n";
    for wave in &pipeline.waves {
        body += &call("flow.wave", wave.iter().map(|id| step(&pipeline.nodes[id])));
        body += "\n";
    }
    let exits = literal(&pipeline.exit_nodes.iter().map(|exit| exit.id.clone()).collect());
    let _ = write!(
        body,
        "exits: list[str] = {exits}\nreturn {{node: flow.outputs.get(node) for node in exits}}"
    );
    format!(
        "{text}\n\ndef run(run_input: Json) -> Json:\n{}\n\n\n\
         if __name__ == \"__main__\":\n    command.main(run, INPUT_SCHEMA)\n",
        indent(&body)
    )
}

fn step(node: &Node) -> String {
    let inputs = node.inputs.iter().map(|(name, from)| (name.clone(), json!(from.to_string())));
    let after = std::collections::BTreeSet::from_iter(node.dependencies());
    let options = [
        ("inputs", Value::Object(inputs.collect())),
        ("after", json!(after)),
        ("when", json!(node.when.as_ref().map(ToString::to_string))),
        ("fan_out", json!(node.list)),
        ("asks_model", json!(node.needs_model())),
    ];
    let defaults = [json!({}), json!([]), Value::Null, json!(false)];
    let given = options.iter().filter(|(_, value)| !defaults.contains(value));
    let named = given.map(|(name, value)| keyword(name, value));
    call("Step", [literal(&json!(node.id)), format!("do_{}", node.id)].into_iter().chain(named))
}

fn function(pipeline: &Pipeline, node: &Node) -> String {
    let mut body = format!("{}\n", literal(&node.description.trim().into()));
    let work = match (node.kind, &node.judge, &node.mcp, &node.function) {
        (Kind::AgentLoop, ..) => {
            body += "messages: list[Json] = []\n";
            agent_loop(pipeline, node)
        }
        (_, Some(spec), ..) => judge(node, spec),
        (_, _, Some(binding @ Binding { url: None, server, .. }), Some(function)) => format!(
            "if servers.is_set({}):\n{}\n{}",
            literal(&json!(server)),
            indent(&mcp_call(node, binding)),
            python_call(node, function)
        ),
        (_, _, Some(binding), _) => mcp_call(node, binding),
        (.., Some(function)) => python_call(node, function),
        _ => "raise steps.FlowError(\"it has nothing to run\")".to_owned(),
    };
    body += &if node.retry.max > 0 { with_retries(node, &work) } else { work };
    format!("\n\ndef do_{}(payload: Json) -> Any:\n{}\n", node.id, indent(&body))
}

fn with_retries(Node { retry, .. }: &Node, work: &str) -> String {
    let backoff = match retry.backoff {
        Backoff::Exponential => "exponential",
        Backoff::Linear => "linear",
        Backoff::Constant => "constant",
    };
    let arguments = [
        "error".to_owned(),
        "attempt".to_owned(),
        keyword("retries", &retry.max.into()),
        keyword("backoff", &backoff.into()),
        keyword("classes", &retry.classes().into()),
    ];
    let attempt = format!(
        "try:\n{}\nexcept Exception as error:\n{}",
        indent(work),
        indent(&call("steps.wait_or_raise", arguments))
    );
    format!("for attempt in itertools.count(1):\n{}", indent(&attempt))
}

fn python_call(node: &Node, Function { path, name, .. }: &Function) -> String {
    let module = path.trim_end_matches(".py").replace('/', ".");
    let arguments = match node.constants.is_empty() || node.kind == Kind::LlmJudge {
        true => "payload".to_owned(),
        false => format!("payload | {}", literal(&node.constants.clone().into())),
    };
    call("return steps.call", [literal(&module.into()), literal(&json!(name)), arguments])
}

fn mcp_call(node: &Node, Binding { server, tool, url, args }: &Binding) -> String {
    let argument = |(key, argument): &(String, Argument)| {
        let value = match argument {
            Argument::Literal(value) => literal(value),
            Argument::Name(name) => match node.constants.get(name) {
                Some(value) => literal(value),
                None => format!("payload[{}]", literal(&json!(name))),
            },
        };
        format!("{}: {value}", literal(&json!(key)))
    };
    let arguments = match args {
        Some(args) => bracketed("{", args.iter().map(argument), "}"),
        None => "payload".to_owned(),
    };
    let [server, url, tool] = [json!(server), json!(url), json!(tool)].map(|text| literal(&text));
    call("return servers.call", [server, url, tool, arguments, timeout(node)])
}

fn judge(node: &Node, spec: &Judge) -> String {
    let arguments = [
        literal(&json!(node.id)),
        "payload".to_owned(),
        keyword("prompt", &json!(spec.prompt)),
        keyword("input_schema", &spec.input_schema),
        keyword("output_schema", &spec.output_schema),
        keyword("model", &json!(spec.model)),
        keyword("temperature", &json!(spec.temperature)),
        timeout(node),
    ];
    call("return models.judge", arguments)
}

fn agent_loop(pipeline: &Pipeline, node: &Node) -> String {
    let outside = node.outside_tools().map(|tool| match node.tool_servers.get(tool) {
        Some(server) => {
            let place = [json!(server), json!(pipeline.url_of(server)), json!(tool)];
            call("servers.tool", place.iter().map(literal).chain([timeout(node)]))
        }
        None => "models.READ_FILE".to_owned(),
    });
    let members = node.loop_body.iter().map(|named| &pipeline.nodes[&named.id]).map(|member| {
        let Node { id, description, .. } = member;
        let spec = [json!(id), json!(description.trim()), schema::member_schema(member)];
        let work = format!("lambda arguments: do_{id}(arguments[\"payload\"])");
        call("models.Tool", spec.iter().map(literal).chain([work]))
    });
    let finished = node.condition.as_ref();
    let finished = finished.map(|when| format!("\nYou are finished when this holds: {when}"));
    let task = node.description.trim().to_owned() + &finished.unwrap_or_default();
    let arguments = [
        "messages".to_owned(),
        "payload".to_owned(),
        keyword("task", &task.into()),
        format!("tools={}", bracketed("[", outside.chain(members), "]")),
        keyword("result_schema", &json!(schema::wrapped_output_schema(node))),
        keyword("turns_max", &node.turns_max.into()),
        timeout(node),
    ];
    let unwrap = if matches!(node.output, Some(Output::Whole(_))) { "[\"result\"]" } else { "" };
    call("return models.loop", arguments) + unwrap
}

fn timeout(node: &Node) -> String {
    keyword("timeout", &json!(node.timeout.as_ref().map(Duration::as_secs_f64)))
}

fn keyword(name: &str, value: &Value) -> String {
    format!("{name}={}", literal(value))
}

fn call(function: &str, arguments: impl IntoIterator<Item = String>) -> String {
    function.to_owned() + &bracketed("(", arguments, ")")
}

fn bracketed(open: &str, items: impl IntoIterator<Item = String>, close: &str) -> String {
    let items: Vec<_> = items.into_iter().collect();
    let line = items.join(", ");
    if line.len() <= LITERAL_CHARS_MAX && !line.contains('\n') {
        return format!("{open}{line}{close}");
    }
    format!("{open}\n{},\n{close}", indent(&items.join(",\n")))
}

/// A string of JSON's is one of Python's too, and has no line break in it.
fn literal(value: &Value) -> String {
    match value {
        Value::Null => "None".to_owned(),
        Value::Bool(true) => "True".to_owned(),
        Value::Bool(false) => "False".to_owned(),
        Value::Number(_) | Value::String(_) => value.to_string(),
        Value::Array(items) => bracketed("[", items.iter().map(literal), "]"),
        Value::Object(fields) => {
            let field = |(name, value)| format!("{}: {}", json!(name), literal(value));
            bracketed("{", fields.iter().map(field), "}")
        }
    }
}

fn indent(text: &str) -> String {
    format!("    {}", text.replace('\n', "\n    "))
}
