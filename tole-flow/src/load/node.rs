//! One node's own fields.

use serde_json::Value;

use strum::IntoEnumIterator;

use super::fields::{Field, Fields, json_schema, named};
use crate::{
    Kind,
    pipeline::{
        Argument, Backoff, Binding, Function, Judge, Node, Output, Reference, Retry, is_ident,
        is_made_of,
    },
    problem::Problems,
    retry::is_known_cause,
};

const KEYS: &str = "id* kind* description* inputs when input output input_schema output_schema \
                    timeout retry constants fan_out mandatory phase source cache eval_set impl mcp \
                    signature_spec signature tools tool_servers loop_body termination signal notify";
const TURNS: u32 = 10;

pub(super) fn read(field: Field<'_>, p: &mut Problems) -> Option<Node> {
    let f = Field { name: "node", ..field }.fields(p, KEYS)?;
    let kinds: Vec<(&str, Kind)> = Kind::iter().map(|kind| (kind.into(), kind)).collect();
    let kind = f.read("kind", p, |field, p| field.word(p, &kinds));
    let termination = f.read("termination", p, |t, p| t.fields(p, "condition* max_iterations*"));
    let applies_schema = matches!(kind, Some(Kind::AgentLoop | Kind::HitlGate));
    let constants = f.read("constants", p, |field, p| {
        field.map(p, |each, p| Some(each.keyed_by_ident(p)?.yaml.to_json()))
    });
    let implementation = f.read("impl", p, |field, p| function(field, p, "extracted"));
    let signature = f.read("signature", p, |field, p| function(field, p, "signatures"));
    let judge = f.read("signature_spec", p, judge).filter(|_| kind == Some(Kind::LlmJudge));
    f.read("id", p, Field::ident);
    let node = Node {
        // A bad id is kept, so that each edge to it is not reported too.
        id: f.get("id").and_then(|id| id.yaml.scalar()).map_or("", |(text, _)| text).to_owned(),
        line: field.line,
        kind: kind.unwrap_or_default(),
        description: f.read("description", p, Field::text).unwrap_or_default(),
        inputs: f.read("inputs", p, |field, p| field.map(p, reference)).unwrap_or_default(),
        input_types: f.read("input", p, |field, p| field.map(p, Field::text)).unwrap_or_default(),
        when: f.read("when", p, reference),
        output: f.read("output", p, output),
        output_schema: f.read("output_schema", p, |field, p| match applies_schema {
            true => json_schema(field, p),
            false => field.object(p),
        }),
        timeout: f.read("timeout", p, Field::duration),
        retry: f.read("retry", p, retry).unwrap_or_default(),
        constants: constants.into_iter().flatten().collect(),
        fan_out: f.read("fan_out", p, Field::flag).unwrap_or(false),
        mandatory: f.read("mandatory", p, Field::flag).unwrap_or(false),
        function: match kind {
            Some(Kind::PureFunction | Kind::ExternalCall) => implementation,
            Some(Kind::LlmJudge) if judge.is_none() => signature,
            _ => None,
        },
        mcp: f.read("mcp", p, binding),
        judge,
        tools: f.read("tools", p, Field::texts).unwrap_or_default(),
        tool_servers: (f.read("tool_servers", p, |field, p| field.map(p, Field::ident)))
            .into_iter()
            .flatten()
            .collect(),
        loop_body: f.read("loop_body", p, |field, p| field.list(p, named)).unwrap_or_default(),
        condition: termination.and_then(|t| t.read("condition", p, Field::text)),
        turns_max: (termination.and_then(|t| t.read("max_iterations", p, |n, p| n.count(p, 1))))
            .unwrap_or(TURNS),
        signal: f.read("signal", p, Field::ident).unwrap_or_default(),
        notify: f.read("notify", p, notify),
        section: f.read("source", p, section),
        ..Node::default()
    };
    check_notes(f, p);
    if kind.is_some() {
        check_kind(&node, f, p);
    }
    (!node.id.is_empty()).then_some(node)
}

/// Fields that nothing acts on must still have their shape.
fn check_notes(f: Fields<'_>, p: &mut Problems) {
    f.notes(&["eval_set"], p);
    f.read("input_schema", p, Field::object);
    f.read("cache", p, |field, p| {
        field.fields(p, "strategy* ttl*").map(|fields| fields.notes(&["strategy", "ttl"], p))
    });
}

/// The notice goes where the user's settings say, whatever channel the pipeline names.
fn notify(field: Field<'_>, p: &mut Problems) -> Option<String> {
    let f = field.fields(p, "channel* target* message_template")?;
    f.notes(&["channel", "target"], p);
    Some(f.read("message_template", p, Field::text).unwrap_or_default())
}

fn section(field: Field<'_>, p: &mut Problems) -> Option<String> {
    let f = field.fields(p, "section* content_hash")?;
    f.notes(&["content_hash"], p);
    f.read("section", p, Field::text)
}

fn check_kind(node: &Node, f: Fields<'_>, p: &mut Problems) {
    let Node { id, kind, .. } = node;
    let (needs, example): (&[&str], _) = match kind {
        Kind::PureFunction => (&["impl"], "impl: extracted/module.py:function"),
        Kind::ExternalCall => (&["impl", "mcp"], "mcp: {server: NAME, tool: NAME}"),
        Kind::LlmJudge => (
            &["signature_spec", "signature"],
            "signature_spec: {input_schema: …, output_schema: …, prompt: …}",
        ),
        Kind::AgentLoop => (&["tools"], "tools: [NAME]"),
        Kind::HitlGate => (&["signal"], "signal: NAME"),
    };
    if needs.iter().all(|key| f.get(key).is_none())
        || *kind == Kind::AgentLoop && node.tools.is_empty()
    {
        let what = format!("the {kind} `{id}` needs `{}`", needs.join("` or `"));
        p.error(node.line, what, format!("add `{example}`"));
    }
    for (key, only) in [("mcp", Kind::ExternalCall), ("tool_servers", Kind::AgentLoop)] {
        if let Some(field) = f.get(key).filter(|_| *kind != only) {
            let fix = format!("remove it, or make `{id}` an {only}");
            p.error(field.line, format!("only an {only} can have `{key}`"), fix);
        }
    }
    let line_of = |key| f.get(key).map_or(node.line, |field| field.line);
    for tool in node.tool_servers.keys().filter(|tool| !node.tools.contains(tool)) {
        let what = format!("`tool_servers` names `{tool}`, which is not in `tools`");
        p.unknown(line_of("tool_servers"), what, tool, node.tools.iter().map(String::as_str));
    }
    if node.notify.is_some() && *kind != Kind::HitlGate {
        p.warn(line_of("notify"), "only a hitl_gate notifies", "remove `notify`");
    }
    if node.mandatory && *kind == Kind::AgentLoop {
        p.error(line_of("mandatory"), "an agent_loop cannot be `mandatory`", "remove `mandatory`");
    }
    if matches!(kind, Kind::PureFunction | Kind::ExternalCall) {
        for (name, reference) in node.inputs.iter().filter(|i| node.constants.contains_key(&i.0)) {
            let what = format!("`{name}` is in both `constants` and `inputs` of `{id}`");
            p.error(reference.line, what, "keep one of them");
        }
    }
}

fn reference(field: Field<'_>, p: &mut Problems) -> Option<Reference> {
    let fix = "write `pipeline.input`, `pipeline.input.FIELD`, `NODE.output` or \
               `NODE.output.FIELD`; a fixed value belongs in `constants`";
    let parsed = field.yaml.scalar().and_then(|(text, _)| Reference::parse(text, field.line));
    parsed.or_else(|| field.refuse(p, "a reference", fix))
}

fn output(field: Field<'_>, p: &mut Problems) -> Option<Output> {
    match field.yaml.scalar() {
        Some(_) => field.text(p).map(Output::Whole),
        None => field.map(p, Field::text).filter(|fields| !fields.is_empty()).map(Output::Fields),
    }
}

fn function(field: Field<'_>, p: &mut Problems, folder: &str) -> Option<Function> {
    let fix = format!("write it like `{folder}/module.py:name`, with no `..`");
    field.parsed(p, ("a Python file and a name in it", &fix), |text| {
        let (path, name) = text.split_once(':')?;
        let module = path.rsplit('/').next()?.strip_suffix(".py")?;
        let sound = path.split('/').all(|part| is_made_of(part, "_.-") && part != "..");
        (sound && is_ident(module) && is_ident(name)).then(|| Function {
            path: format!("{folder}/{module}.py"),
            written: path.to_owned(),
            name: name.to_owned(),
            line: field.line,
        })
    })
}

fn retry(field: Field<'_>, p: &mut Problems) -> Option<Retry> {
    let f = field.fields(p, "max* backoff retry_on")?;
    let backoff = match f.read("backoff", p, Field::text).as_deref() {
        None | Some("exponential") => Backoff::Exponential,
        Some("linear") => Backoff::Linear,
        Some("constant") => Backoff::Constant,
        Some(other) => {
            let what = format!("the backoff `{other}` is unknown, and counts as `exponential`");
            p.warn(f.get("backoff")?.line, what, "use `exponential`, `linear` or `constant`");
            Backoff::Exponential
        }
    };
    let on = f.read("retry_on", p, Field::texts).unwrap_or_default();
    for name in on.iter().filter(|name| !is_known_cause(name)) {
        let what = format!("`{name}` in `retry_on` is unknown, so it matches any error");
        let fix = "use network, timeout, rate_limit, server_error, validation, or the name of a \
                   built-in Python exception";
        p.warn(f.get("retry_on")?.line, what, fix);
    }
    Some(Retry { max: f.get("max")?.count(p, 0)?, backoff, on })
}

fn binding(field: Field<'_>, p: &mut Problems) -> Option<Binding> {
    let f = field.fields(p, "server* tool* args url transport")?;
    f.read("transport", p, |field, p| field.word(p, &[("streamable-http", ()), ("sse", ())]));
    let server = f.read("server", p, Field::ident);
    let tool = f.read("tool", p, |field, p| {
        let rule = ("a tool's name", "use letters, digits and `_./-`");
        field.parsed(p, rule, |text| is_made_of(text, "_./-").then(|| text.to_owned()))
    });
    let url = f.read("url", p, |field, p| {
        field.parsed(p, ("a URL", "start it with `https://` or `http://`"), |text| {
            (text.starts_with("http://") || text.starts_with("https://")).then(|| text.to_owned())
        })
    });
    let args = f.read("args", p, |field, p| field.map(p, argument));
    Some(Binding { server: server?, tool: tool?, url, args })
}

fn argument(field: Field<'_>, p: &mut Problems) -> Option<Argument> {
    if let Some((text, _)) = field.keyed_by_ident(p)?.yaml.scalar() {
        let fix = "name an input or a constant, or write `{literal: VALUE}`";
        let name = is_ident(text).then(|| Argument::Name(text.to_owned()));
        return name.or_else(|| field.refuse(p, "a name", fix));
    }
    let literal = field.fields(p, "literal*")?.get("literal")?;
    match literal.yaml.scalar() {
        Some((_, value)) => Some(Argument::Literal(value.clone())),
        None => literal.refuse(p, "text, a number, true or false", "put it in `constants`"),
    }
}

fn judge(field: Field<'_>, p: &mut Problems) -> Option<Judge> {
    let keys = "input_schema* output_schema* prompt* client model base_url temperature";
    let f = field.fields(p, keys)?;
    let clients = [("anthropic", false), ("openai", true), ("workers-ai", false)];
    let is_openai = f.read("client", p, |field, p| field.word(p, &clients)).unwrap_or(false);
    f.read("base_url", p, |field, p| {
        let what = "`base_url` is ignored: a pipeline cannot choose where your key is sent";
        p.warn(field.line, what, "remove it, and set TOLE_BASE_URL for the run");
        field.text(p)
    });
    let temperature = f.read("temperature", p, |field, p| {
        let number = field.number().filter(|number| (0.0..=2.0).contains(number));
        number.or_else(|| field.refuse(p, "a number from 0 to 2", "change it"))
    });
    let model = f.read("model", p, Field::text).filter(|_| is_openai);
    let input_schema = f.read("input_schema", p, object_schema);
    let output_schema = f.read("output_schema", p, object_schema);
    Some(Judge {
        prompt: f.read("prompt", p, Field::text)?,
        prompt_line: f.get("prompt")?.line,
        input_schema: input_schema?,
        output_schema: output_schema?,
        model,
        temperature,
    })
}

fn object_schema(field: Field<'_>, p: &mut Problems) -> Option<Value> {
    let schema = json_schema(field, p)?;
    if schema["type"] != "object" {
        let what = format!("a judge's `{}` must describe an object", field.name);
        p.error(field.line, what, "give it `type: object` and `properties`");
    }
    Some(schema)
}
