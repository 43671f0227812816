//! A pipeline and its modules, loaded and checked.

use std::{
    collections::BTreeSet,
    fmt::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    Error, Kind, Problem,
    limits::check_size,
    load,
    pipeline::{Function, Node, Pipeline, Reference},
    problem::Problems,
    schema::{self, properties},
    sources::{FILE_NAME, Sources},
    verdict::is_refusal,
};

/// A sound pipeline, with its Python modules. Clones share it.
#[derive(Clone, Debug)]
pub struct Flow {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) sources: Arc<Sources>,
    path: PathBuf,
    warnings: Vec<Problem>,
}

impl Flow {
    /// Reads a pipeline file, or the `pipeline.yaml` in a folder, and the modules beside it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let path = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
        Self::new(Sources::read(&path)?, path)
    }

    /// Reads a pipeline that has no modules.
    pub fn parse(text: impl Into<String>) -> Result<Self, Error> {
        Self::new(Sources { pipeline: text.into(), ..Sources::default() }, FILE_NAME.into())
    }

    pub(crate) fn new(sources: Sources, path: PathBuf) -> Result<Self, Error> {
        let mut problems = Problems::default();
        let pipeline = load::pipeline(&sources.pipeline, &mut problems);
        if let Some(pipeline) = &pipeline {
            load::admit(pipeline, &sources.folder, &mut problems);
        }
        Self::assemble(sources, path, pipeline, problems)
    }

    /// The flow that a run began with.
    pub(crate) fn stored(sources: Sources) -> Result<Self, Error> {
        let mut problems = Problems::default();
        let pipeline = load::pipeline(&sources.pipeline, &mut problems);
        Self::assemble(sources, FILE_NAME.into(), pipeline, problems)
    }

    fn assemble(
        sources: Sources,
        path: PathBuf,
        pipeline: Option<Pipeline>,
        mut problems: Problems,
    ) -> Result<Self, Error> {
        for node in pipeline.iter().flat_map(|pipeline| pipeline.nodes.values()) {
            if let Some(Problem { line, message, fix, .. }) = missing_module(node, &sources) {
                problems.warn(line, message, fix);
            }
        }
        let pipeline = pipeline.filter(|_| !problems.has_errors()).map(Arc::new);
        let problems = problems.into_sorted();
        match pipeline {
            Some(pipeline) => {
                Ok(Self { pipeline, sources: sources.into(), path, warnings: problems })
            }
            None => Err(Error::Invalid { path, problems }),
        }
    }

    /// The pipeline's name.
    pub fn name(&self) -> &str {
        &self.pipeline.name
    }

    /// What it says that it does.
    pub fn description(&self) -> &str {
        self.pipeline.description.trim()
    }

    /// When it asks to be run: its `config.schedule`, which is meant to be a cron expression.
    pub fn schedule(&self) -> Option<&str> {
        self.pipeline.schedule.as_deref()
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What is doubtful in it, by line.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The ids of its nodes. A wave ends before the next starts, and loop members are in none.
    pub fn waves(&self) -> &[Vec<String>] {
        &self.pipeline.waves
    }

    /// Every node's id and kind, by id.
    pub fn nodes(&self) -> impl Iterator<Item = (&str, Kind)> {
        self.pipeline.nodes.values().map(|node| (&*node.id, node.kind))
    }

    /// The models that it asks: those that its judges name, and `None` for the user's own.
    pub fn models(&self) -> BTreeSet<Option<&str>> {
        let nodes = self.pipeline.nodes.values();
        let asking = nodes.filter(|node| node.needs_model());
        asking.map(|node| node.judge.as_ref().and_then(|judge| judge.model.as_deref())).collect()
    }

    /// The tools that its agent loops name without a server, which a session may have to offer.
    pub fn tools(&self) -> BTreeSet<&str> {
        let loops = self.pipeline.nodes.values().filter(|node| node.kind == Kind::AgentLoop);
        loops
            .flat_map(|node| {
                node.outside_tools().filter(|tool| !node.tool_servers.contains_key(*tool))
            })
            .collect()
    }

    /// Whether `payload` says no to this gate, and would run the nodes after it all the same,
    /// since none of them reads the answer.
    pub fn ignores_refusal(&self, gate: &str, payload: &Value) -> bool {
        is_refusal(payload) && self.pipeline.ignores_answer(gate)
    }

    /// Its graph, as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        let mut text = "flowchart TD\n".to_owned();
        // The prefix keeps an id such as `end` from being read as a keyword.
        for Node { id, kind, list, .. } in self.pipeline.nodes.values() {
            let (open, close) = match kind {
                Kind::PureFunction => ("[", "]"),
                Kind::ExternalCall => ("[[", "]]"),
                Kind::LlmJudge => ("([", "])"),
                Kind::AgentLoop => ("((", "))"),
                Kind::HitlGate => ("{{", "}}"),
            };
            let each = if list.is_some() { ", fan_out" } else { "" };
            let _ = writeln!(text, "    n_{id}{open}\"{id}<br>{kind}{each}\"{close}");
        }
        for Node { id, after, when, loop_body, .. } in self.pipeline.nodes.values() {
            for source in after.keys() {
                let when = when.as_ref().filter(|when| when.node.as_ref() == Some(source));
                let label = when.map(|when| format!("|when {when}|")).unwrap_or_default();
                let _ = writeln!(text, "    n_{source} -->{label} n_{id}");
            }
            for member in loop_body {
                let _ = writeln!(text, "    n_{id} -.-> n_{}", member.id);
            }
        }
        text
    }

    /// The JSON Schema of a run's input.
    pub fn input_schema(&self) -> Value {
        let input = &self.pipeline.input;
        let mut schema = input.schema.clone().unwrap_or_else(|| json!({}));
        let required = self.required_inputs();
        schema["type"] = "object".into();
        if !schema["properties"].is_object() {
            schema["properties"] = json!({});
        }
        for name in required.iter().copied().chain(input.optional.iter().map(|name| &**name)) {
            if schema["properties"][name].is_null() {
                schema["properties"][name] = json!({});
            }
        }
        schema["required"] = json!(required);
        schema
    }

    /// Checks a run's input: the required fields, and the `input_schema` if there is one.
    pub fn check_input(&self, input: &Value) -> Result<(), Error> {
        let refuse = |why: String| Error::Refused(format!("the input of `{}` {why}", self.name()));
        let fields = input.as_object().ok_or_else(|| refuse("must be a JSON object".into()))?;
        check_size(input).map_err(refuse)?;
        let mut missing = self.required_inputs();
        missing.retain(|name| !fields.contains_key(*name));
        if !missing.is_empty() {
            return Err(refuse(format!("lacks `{}`", Vec::from_iter(missing).join("`, `"))));
        }
        let Some(schema) = &self.pipeline.input.schema else { return Ok(()) };
        schema::validate(schema, input).map_err(|why| refuse(format!("does not fit: {why}")))
    }

    fn required_inputs(&self) -> BTreeSet<&str> {
        let input = &self.pipeline.input;
        let in_schema = input.schema.iter().flat_map(properties).map(|(name, _)| name);
        let optional: BTreeSet<_> = input.optional.iter().map(|n| &**n).chain(in_schema).collect();
        let read = self.pipeline.references().filter_map(Reference::input_field);
        let declared = input.required.iter().map(|name| &**name);
        let declared = declared.chain(input.schema.iter().flat_map(schema::required));
        declared.chain(read.filter(|name| !optional.contains(name))).collect()
    }
}

pub(crate) fn missing_module(node: &Node, sources: &Sources) -> Option<Problem> {
    let Function { path, name, line, .. } = node.function.as_ref()?;
    let what = format!("`{}` needs {path}, which is not beside the pipeline", node.id);
    let fix = format!("create {path}, and define `{name}` in it");
    (!sources.modules.contains_key(path)).then(|| Problem::warning(*line, what, fix))
}
