//! The files that the model has written so far.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{Reply, text::headline};

use super::{
    samples,
    source::{Source, list},
};
use crate::{
    Error,
    generated::{Files, Folder, Found},
    pipeline::{is_ident, is_made_of},
    run::parse_json,
    sources::{FILE_NAME, package_files, read_text},
};

/// Whose manifest lists the files that a compilation wrote.
pub(super) const OWNER: &str = "compile";
/// Where a flow has its copies of a skill's files.
pub(super) const COPIES: &str = "extracted/skill/";
const ASSUMPTIONS_MAX: usize = 100;
/// How many `{` of a reply are tried as the start of its JSON.
const STARTS_MAX: usize = 100;
const FILES_MAX: usize = 100;
const BYTES_MAX: usize = 1 << 20;
const MODULE_FOLDERS: [&str; 3] = ["extracted", "signatures", "tests"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Draft {
    pub(super) files: Files,
    pub(super) notes: Notes,
}

/// What the model has said beside its files.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notes {
    /// Why each node cannot be of a cheaper kind.
    pub(super) reasons: BTreeMap<String, String>,
    /// What it had to guess.
    pub(super) assumptions: Vec<String>,
    /// The files and folders of the skill that the flow carries along.
    pub(super) copies: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    steps: Vec<Step>,
    #[serde(default)]
    assumptions: Vec<String>,
    #[serde(default)]
    copies: Vec<String>,
    files: Vec<File>,
}

#[derive(Deserialize)]
struct Step {
    node: String,
    why: String,
}

#[derive(Deserialize)]
struct File {
    path: String,
    // Without this, a file whose text is under a misspelt key would be removed.
    #[serde(deserialize_with = "Option::deserialize")]
    content: Option<String>,
}

pub(super) fn answer_schema() -> Value {
    let object = |properties: Value| {
        let required: Vec<_> = properties.as_object().into_iter().flat_map(|p| p.keys()).collect();
        json!({"type": "object", "properties": properties, "required": required,
               "additionalProperties": false})
    };
    let list = |properties| json!({"type": "array", "items": object(properties)});
    object(json!({
        "steps": list(json!({"node": {"type": "string"}, "why": {"type": "string"}})),
        "assumptions": {"type": "array", "items": {"type": "string"}},
        "copies": {"type": "array", "items": {"type": "string"}},
        "files": list(json!({"path": {"type": "string"}, "content": {"type": ["string", "null"]}})),
    }))
}

impl Draft {
    /// Applies a reply, wholly or not at all.
    pub(super) fn revise(&mut self, reply: &Reply, source: &Source) -> Result<(), String> {
        let answer: Answer = serde_json::from_value(find_json(reply)?)
            .map_err(|error| headline(&format!("it does not fit the schema: {error}"), 300))?;
        let mut files = self.files.clone();
        for File { path, content } in answer.files {
            if !is_part_of_flow(&path) || path.starts_with("signatures/") {
                return Err(format!(
                    "`{}` is not a path that you may write; use {FILE_NAME}, {}, \
                     extracted/NAME.py or tests/NAME.py",
                    headline(&path, 80),
                    samples::FILE
                ));
            }
            match content.map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n")) {
                Some(text) if text.contains('\0') => return Err(format!("{path} holds a NUL")),
                Some(text) => files.insert(path, text),
                None => files.remove(&path),
            };
        }
        if files.len() > FILES_MAX || files.values().map(String::len).sum::<usize>() > BYTES_MAX {
            return Err(format!("the draft is over {FILES_MAX} files or {} MiB", BYTES_MAX >> 20));
        }
        if let Some(path) = answer.copies.iter().find(|path| copied(source, path).next().is_none())
        {
            let path = headline(path, 80);
            return Err(format!("`copies` has `{path}`, which is no file or folder of the skill"));
        }
        self.files = files;
        let Notes { reasons, assumptions, copies } = &mut self.notes;
        reasons.extend(answer.steps.into_iter().map(|s| (s.node, headline(&s.why, 300))));
        copies.extend(answer.copies);
        if !answer.assumptions.is_empty() {
            let stated = answer.assumptions.iter().take(ASSUMPTIONS_MAX);
            *assumptions = stated.map(|assumption| headline(assumption, 500)).collect();
        }
        Ok(())
    }

    /// Its files and its copies, with the recorded data in place of each pointer to it.
    pub(super) fn resolve(&self, source: &Source) -> (Files, samples::Resolved) {
        let recorded = &source.recorded;
        let mut files = self.files.clone();
        let copies = self.notes.copies.iter().flat_map(|path| copied(source, path));
        files.extend(copies.map(|(path, text)| (format!("{COPIES}{path}"), text.clone())));
        let resolved = files.get_mut(samples::FILE).map(|text| samples::resolve(text, recorded));
        (files, resolved.unwrap_or_default())
    }
}

/// A model may put a sentence or a code fence around its JSON.
fn find_json(reply: &Reply) -> Result<Value, String> {
    parse_json(reply).or_else(|why| {
        let starts = reply.text.match_indices('{').take(STARTS_MAX);
        let mut values = starts.filter_map(|(start, _)| {
            serde_json::Deserializer::from_str(&reply.text[start..])
                .into_iter::<Value>()
                .next()?
                .ok()
        });
        values.find(|value| value.get("files").is_some()).ok_or(why)
    })
}

/// The skill's file `path`, or those in the folder `path`, if a manifest can list their names.
fn copied<'a>(source: &'a Source, path: &'a str) -> impl Iterator<Item = (&'a String, &'a String)> {
    source.files.iter().filter(move |(file, _)| {
        Path::new(file).starts_with(path.trim_start_matches("./")) && is_made_of(file, "_-./")
    })
}

fn is_part_of_flow(path: &str) -> bool {
    let is_module = |(folder, name): (&str, &str)| {
        MODULE_FOLDERS.contains(&folder) && name.strip_suffix(".py").is_some_and(is_ident)
    };
    let is_short = path.len() <= 100;
    is_short
        && ([FILE_NAME, samples::FILE].contains(&path)
            || path.split_once('/').is_some_and(is_module))
}

fn flow_paths(root: &Path) -> Result<Vec<String>, Error> {
    let mut paths = vec![FILE_NAME.to_owned()];
    for package in MODULE_FOLDERS.into_iter().filter(|package| root.join(package).is_dir()) {
        let files = list(&root.join(package))?;
        let names = files.iter().filter_map(|file| file.file_name()?.to_str());
        paths.extend(names.map(|name| format!("{package}/{name}")));
    }
    paths.retain(|path| is_part_of_flow(path));
    Ok(paths)
}

/// The parts of the flow in `root` that are as the model wrote them.
pub(super) fn own_files(root: &Path) -> Result<Files, Error> {
    let folder = Folder::open(root, OWNER)?;
    let own = |path: String| match folder.find(&path) {
        Found::Ours(text) => Some((path, text)),
        _ => None,
    };
    Ok(flow_paths(root)?.into_iter().filter_map(own).collect())
}

/// The parts of the flow in `root` that a person wrote or edited.
pub(super) fn edited_files(root: &Path) -> Result<Files, Error> {
    let folder = Folder::open(root, OWNER)?;
    let copies = package_files(root)?.into_iter().filter(|path| path.starts_with(COPIES));
    let mut edited = Files::new();
    let mut bytes = 0;
    for path in flow_paths(root)?.into_iter().chain(copies) {
        let text = match folder.find(&path) {
            Found::Theirs(Some(text)) => text,
            Found::Theirs(None) if !path.starts_with(COPIES) => read_text(&root.join(&path))?,
            _ => continue,
        };
        bytes += text.len();
        edited.insert(path, text);
        if bytes > samples::BYTES_MAX + BYTES_MAX {
            let why =
                format!("the edited files in {} are over {} MiB", root.display(), bytes >> 20);
            return Err(Error::Refused(format!("{why}; compile into another folder")));
        }
    }
    Ok(edited)
}
