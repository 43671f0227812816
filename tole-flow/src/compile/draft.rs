//! The files that the model has written so far.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{Reply, text::headline};

use super::{samples, source::list};
use crate::{
    Error,
    generated::{Files, Folder, Found},
    pipeline::is_ident,
    run::parse_json,
    sources::FILE_NAME,
};

/// Whose manifest lists the files that a compilation wrote.
pub(super) const OWNER: &str = "compile";
const FILES_MAX: usize = 100;
const BYTES_MAX: usize = 1 << 20;
const MODULE_FOLDERS: [&str; 3] = ["extracted", "signatures", "tests"];

#[derive(Clone, Default)]
pub(super) struct Draft {
    files: Files,
    /// Why each node cannot be of a cheaper kind.
    pub(super) reasons: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    steps: Vec<Step>,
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
        "files": list(json!({"path": {"type": "string"}, "content": {"type": ["string", "null"]}})),
    }))
}

impl Draft {
    /// Applies a reply, wholly or not at all.
    pub(super) fn revise(&mut self, reply: &Reply) -> Result<(), String> {
        let answer: Answer = serde_json::from_value(parse_json(reply)?)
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
        self.files = files;
        self.reasons.extend(answer.steps.into_iter().map(|s| (s.node, headline(&s.why, 300))));
        Ok(())
    }

    /// Its files, with the recorded data in place of each pointer to it.
    pub(super) fn resolve(&self, recorded: &Value) -> (Files, samples::Resolved) {
        let mut files = self.files.clone();
        let resolved = files.get_mut(samples::FILE).map(|text| samples::resolve(text, recorded));
        (files, resolved.unwrap_or_default())
    }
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

/// The parts of the flow in `root` that a person wrote or edited.
pub(super) fn edited_files(root: &Path) -> Result<Files, Error> {
    let folder = Folder::open(root, OWNER)?;
    let mut paths = vec![FILE_NAME.to_owned()];
    for package in MODULE_FOLDERS.into_iter().filter(|package| root.join(package).is_dir()) {
        let files = list(&root.join(package))?;
        let names = files.iter().filter_map(|file| file.file_name()?.to_str());
        paths.extend(names.map(|name| format!("{package}/{name}")));
    }
    let mut edited = Files::new();
    let mut bytes = 0;
    for path in paths.into_iter().filter(|path| is_part_of_flow(path)) {
        if let Found::Theirs(text) = folder.find(&path) {
            let text = text.map_or_else(|| crate::sources::read_text(&root.join(&path)), Ok)?;
            bytes += text.len();
            edited.insert(path, text);
        }
        if bytes > samples::BYTES_MAX + BYTES_MAX {
            let why =
                format!("the edited files in {} are over {} MiB", root.display(), bytes >> 20);
            return Err(Error::Refused(format!("{why}; compile into another folder")));
        }
    }
    Ok(edited)
}
