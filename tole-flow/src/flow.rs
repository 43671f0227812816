//! A pipeline and its modules, loaded and checked.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    fs,
    io::{self, Read},
    path::{self, Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::Record;

use crate::{
    Error, Kind, Problem,
    history::History,
    load,
    pipeline::{Function, Node, Pipeline, Reference, is_ident},
    problem::Problems,
    schema::{self, properties},
};

pub(crate) const FILE_NAME: &str = "pipeline.yaml";
pub(crate) const MODULE_FOLDERS: [&str; 2] = ["extracted", "signatures"];
const FILE_BYTES_MAX: usize = 4 << 20;
const MODULES_BYTES_MAX: usize = 16 << 20;
/// For the run's input, a signal's payload and each step's output.
pub(crate) const VALUE_BYTES_MAX: usize = 16 << 20;
/// With what an entry wraps around it, a deeper value could be written but not read back.
const VALUE_DEPTH_MAX: usize = 100;

/// All that a run needs of the files, and keeps in its record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sources {
    pub(crate) pipeline: String,
    /// By paths such as `extracted/stock.py`.
    pub(crate) modules: BTreeMap<String, String>,
    /// Where the modules look for data files of their own.
    pub(crate) folder: String,
}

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
        let pipeline = read_text(&path)?;
        let mut folder = path::absolute(&path).map_err(|e| Error::file("find", &path, e))?;
        folder.pop();
        let modules = read_modules(&folder)?;
        Self::new(Sources { pipeline, modules, folder: folder.to_string_lossy().into() }, path)
    }

    /// Reads a pipeline that has no modules.
    pub fn parse(text: impl Into<String>) -> Result<Self, Error> {
        Self::new(Sources { pipeline: text.into(), ..Sources::default() }, FILE_NAME.into())
    }

    /// The flow of a run, as it was when the run began.
    pub fn of_run(record: &dyn Record) -> Result<Self, Error> {
        History::read(record)?.flow(record)
    }

    pub(crate) fn new(sources: Sources, path: PathBuf) -> Result<Self, Error> {
        let mut problems = Problems::default();
        let pipeline = load::pipeline(&sources.pipeline, &mut problems);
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
        let asking = nodes.filter(|node| node.kind.asks_model() && node.function.is_none());
        asking.map(|node| node.judge.as_ref().and_then(|judge| judge.model.as_deref())).collect()
    }

    /// The tools that its agent loops name without a server, which a session may have to offer.
    pub fn tools(&self) -> BTreeSet<&str> {
        let loops = self.pipeline.nodes.values().filter(|node| node.kind == Kind::AgentLoop);
        let own =
            loops.flat_map(|n| n.tools.iter().filter(move |t| !n.tool_servers.contains_key(*t)));
        own.map(String::as_str).collect()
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
    pub(crate) fn check_input(&self, input: &Value) -> Result<(), Error> {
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
    let Function { path, name, line } = node.function.as_ref()?;
    let what = format!("`{}` needs {path}, which is not beside the pipeline", node.id);
    let fix = format!("create {path}, and define `{name}` in it");
    (!sources.modules.contains_key(path)).then(|| Problem::error(*line, what, fix))
}

pub(crate) fn check_size(value: &Value) -> Result<(), String> {
    if value.to_string().len() > VALUE_BYTES_MAX {
        return Err(format!("is over the limit of {} MiB", VALUE_BYTES_MAX >> 20));
    }
    check_depth(value)
}

pub(crate) fn check_depth(value: &Value) -> Result<(), String> {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(map) => room > 0 && map.values().all(|item| fits(item, room - 1)),
            _ => true,
        }
    }
    let too_deep = || format!("is nested more than {VALUE_DEPTH_MAX} levels deep");
    fits(value, VALUE_DEPTH_MAX).then_some(()).ok_or_else(too_deep)
}

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let read = || {
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > FILE_BYTES_MAX {
            return Err(io::Error::other(format!("it is over {} MiB", FILE_BYTES_MAX >> 20)));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
            _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
        }
    };
    read().map_err(|cause| Error::file("read", path, cause))
}

fn read_modules(folder: &Path) -> Result<BTreeMap<String, String>, Error> {
    let (mut modules, mut bytes) = (BTreeMap::new(), 0);
    for package in MODULE_FOLDERS.into_iter().filter(|package| folder.join(package).is_dir()) {
        let unreadable = |cause| Error::file("read", folder.join(package), cause);
        for entry in fs::read_dir(folder.join(package)).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.strip_suffix(".py").is_some_and(is_ident) && entry.path().is_file() {
                let text = read_text(&entry.path())?;
                bytes += text.len();
                if bytes > MODULES_BYTES_MAX {
                    let limit = format!("the modules are over {} MiB", MODULES_BYTES_MAX >> 20);
                    return Err(unreadable(io::Error::other(limit)));
                }
                modules.insert(format!("{package}/{name}"), text);
            }
        }
    }
    Ok(modules)
}
