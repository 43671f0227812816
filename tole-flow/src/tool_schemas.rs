//! Whether a node fits what its MCP tool says that it takes and gives.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tole_tools::McpTool;

use crate::{
    Problem,
    pipeline::{Argument, Binding, Node, Output, Pipeline},
    problem::suggest,
    schema::{self, properties, required},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ToolSchemas {
    input: Value,
    /// Of the result as a node gets it.
    pub(crate) output: Option<Value>,
}

impl ToolSchemas {
    pub(crate) fn of(tool: &McpTool) -> Self {
        let unwrap = |mut schema: Value| {
            if schema["x-fastmcp-wrap-result"] != true {
                return schema;
            }
            let mut result = schema["properties"]["result"].take();
            if let (Some(fields), Some(definitions)) = (result.as_object_mut(), schema.get("$defs"))
            {
                fields.insert("$defs".into(), definitions.clone());
            }
            result
        };
        let output = tool.output_schema.clone().map(unwrap).filter(Value::is_object);
        Self { input: tool.input_schema.clone(), output }
    }

    pub(crate) fn mismatches(
        &self,
        pipeline: &Pipeline,
        node: &Node,
        binding: &Binding,
    ) -> Vec<Problem> {
        let mut found = self.wrong_arguments(pipeline, node, binding);
        let Some(output) = &self.output else { return found };
        for (field, line) in result_fields(pipeline, node).filter(|(f, _)| lacks(output, f)) {
            let what = format!("the result of `{}` has no `{field}`", binding.tool);
            found.push(Problem::warning(line, what, suggest(field, names(output))));
        }
        found
    }

    fn wrong_arguments(&self, pipeline: &Pipeline, node: &Node, binding: &Binding) -> Vec<Problem> {
        let Node { id, line, .. } = node;
        let tool = &binding.tool;
        let sent: Vec<&String> = match &binding.args {
            Some(args) => args.iter().map(|(name, _)| name).collect(),
            // A loop's model supplies the payload of a member.
            None if pipeline.scheduled().all(|other| other.id != *id) => return Vec::new(),
            None => node.inputs.iter().map(|(name, _)| name).collect(),
        };
        let mut found = Vec::new();
        let mut warn = |what: String, fix: String| found.push(Problem::warning(*line, what, fix));
        for name in sent.iter().filter(|name| lacks(&self.input, name)) {
            let what = format!("`{id}` sends `{name}`, which the tool `{tool}` does not take");
            warn(what, suggest(name, names(&self.input)));
        }
        for name in required(&self.input).filter(|name| !sent.iter().any(|sent| sent == name)) {
            let what = format!("the tool `{tool}` needs `{name}`, which `{id}` does not send");
            warn(what, format!("add `{name}` to `mcp.args`, which lists all that is sent"));
        }
        if binding.args.is_none() && node.function.is_none() && !node.constants.is_empty() {
            let what = format!("the `constants` of `{id}` are not sent to the tool `{tool}`");
            warn(what, "list them, and its inputs, in `mcp.args`".into());
        }
        let mut fixed = Map::new();
        for (name, argument) in binding.args.iter().flatten() {
            let value = match argument {
                Argument::Literal(value) => Some(value),
                Argument::Name(source) => node.constants.get(source),
            };
            let value = value.filter(|_| !lacks(&self.input, name));
            fixed.extend(value.map(|value| (name.clone(), value.clone())));
        }
        let mut partial = self.input.clone();
        partial.as_object_mut().map(|schema| schema.remove("required"));
        if let Some(why) = complaint(&partial, &fixed.clone().into()).filter(|_| !fixed.is_empty())
        {
            warn(
                format!("a fixed argument of `{id}` does not fit `{tool}`: {why}"),
                "change it".into(),
            );
        }
        found
    }

    /// Checks one call of a sample.
    pub(crate) fn check_call(&self, arguments: &Value, output: &Value) -> Result<(), String> {
        if let Some(why) = complaint(&self.input, arguments) {
            return Err(format!("its arguments do not fit its tool: {why}"));
        }
        let Some(schema) = &self.output else { return Ok(()) };
        let mut keys = output.as_object().into_iter().flat_map(Map::keys);
        let invented =
            keys.find(|key| lacks(schema, key)).map(|key| format!("there is no `{key}`"));
        match complaint(schema, output).or(invented) {
            Some(why) => Err(format!("its entry in `outputs` is not what its tool returns: {why}")),
            None => Ok(()),
        }
    }
}

/// The fields of a node's output that it declares or that others read, each with its line.
pub(crate) fn result_fields<'a>(
    pipeline: &'a Pipeline,
    node: &'a Node,
) -> impl Iterator<Item = (&'a str, usize)> {
    let declared = match &node.output {
        Some(Output::Fields(fields)) => &fields[..],
        _ => &[],
    };
    let read = pipeline.references().filter(|read| read.node.as_ref() == Some(&node.id));
    let read = read.filter_map(|read| Some((read.field.as_deref()?, read.line)));
    declared.iter().map(|(name, _)| (&**name, node.line)).chain(read)
}

/// A server's schema that tole cannot apply is no mistake of the pipeline's.
fn complaint(schema: &Value, value: &Value) -> Option<String> {
    tole_core::Schema::new(schema.clone()).ok()?;
    schema::validate(schema, value).err()
}

fn names(schema: &Value) -> impl Iterator<Item = &str> {
    properties(schema).map(|(name, _)| name)
}

/// Whether `schema` lists its properties, does not invite others, and has none of this name.
fn lacks(schema: &Value, name: &str) -> bool {
    let takes_others = schema.get("additionalProperties").is_some_and(|others| *others != false);
    names(schema).next().is_some() && !takes_others && names(schema).all(|known| known != name)
}
