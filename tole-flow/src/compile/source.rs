//! What a flow is compiled from: a skill, or a conversation in which the job was done.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{Branch, CallStatus, Digest, Payload, Record, Usage, checked_blob, text::clip};

use crate::{
    Error,
    generated::{Files, hash},
};

pub(super) const TEXT_BYTES_MAX: usize = 512 << 10;
const RECORDED_BYTES_MAX: usize = 16 << 20;
/// The model sees this much of each call and result. A sample gets the whole.
const SHOWN_BYTES_MAX: usize = 8 << 10;

pub(super) type Sections = BTreeMap<String, Digest>;

/// The description of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub(super) text: String,
    /// A conversation's `messages` and `calls`, for samples to point into.
    pub(super) recorded: Value,
    /// What the conversation took, if its server said.
    pub(super) tokens: Option<u64>,
    pub(super) sample_input: Option<Value>,
    /// The skill's folder, by an absolute path.
    pub(super) skill: Option<PathBuf>,
    pub(super) sections: Sections,
    /// The skill's other text files, which a flow may carry along.
    pub(super) files: Files,
    #[serde(skip)]
    pub(super) left_out: Vec<String>,
}

impl Source {
    /// Reads the active branch of a conversation. Its calls and their results are the sample data.
    pub fn session(record: &dyn Record) -> Result<Self, Error> {
        let too_long = || {
            let fix = "do the job in a session of its own, or fork this one where the job ends";
            Error::Refused(format!("the session is too long to compile; {fix}"))
        };
        let mut payloads = Vec::new();
        let mut bytes = 0;
        for entry in Branch::new(record) {
            let entry = entry?;
            bytes += entry.payload.as_str().len();
            if bytes > RECORDED_BYTES_MAX {
                return Err(too_long());
            }
            payloads.push(entry.read()?);
        }
        let mut transcript = Transcript::default();
        for payload in payloads.into_iter().rev() {
            transcript.take(payload, record)?;
        }
        let Transcript { text, messages, calls, usage, answered, .. } = transcript;
        if !answered {
            let why = "the session holds no conversation in which a job was done";
            return Err(Error::Refused(why.into()));
        }
        if text.len() > TEXT_BYTES_MAX {
            return Err(too_long());
        }
        Ok(Self {
            sections: [("(conversation)".to_owned(), hash(&text))].into(),
            text: format!("Compile the job that was done in this conversation.\n{text}"),
            recorded: json!({"messages": messages, "calls": calls}),
            tokens: usage.as_ref().map(Usage::total_tokens),
            ..Self::default()
        })
    }

    /// The files of a skill that the model will not see, each with the reason.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// The input of one real run, whose names the pipeline's input must have. It takes the place of
    /// a skill's `sample-input.json`.
    #[must_use]
    pub fn sample_input(self, input: Value) -> Self {
        Self { sample_input: Some(input), ..self }
    }

    /// This skill, with a conversation in which it was followed.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.text = format!("{}\n{}", self.text, other.text);
        self.recorded = if other.recorded.is_null() { self.recorded } else { other.recorded };
        self.tokens = self.tokens.or(other.tokens);
        self.sample_input = self.sample_input.or(other.sample_input);
        self.skill = self.skill.or(other.skill);
        self.sections.extend(other.sections);
        self.files.extend(other.files);
        self.left_out.extend(other.left_out);
        self
    }

    /// The hash of each part that the model is given, by its name.
    pub(super) fn all_sections(&self) -> Sections {
        let mut sections = self.sections.clone();
        let sample = self.sample_input.as_ref().map(|input| hash(&input.to_string()));
        sections.extend(sample.map(|digest| ("(sample input)".to_owned(), digest)));
        sections
    }
}

/// A file as the model is shown it.
pub(super) fn quote(path: &str, text: &str) -> String {
    format!("\n<file path={}>\n{}\n</file>\n", json!(path), text.replace("\r\n", "\n").trim_end())
}

/// A folder's entries, last name first.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let read = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect();
    let read: std::io::Result<Vec<_>> = read();
    let mut paths = read.map_err(|cause| Error::file("read", folder, cause))?;
    paths.sort_by(|a, b| b.cmp(a));
    Ok(paths)
}

#[derive(Default)]
struct Transcript {
    text: String,
    messages: Vec<Value>,
    calls: Vec<Value>,
    places: HashMap<tole_core::CallId, usize>,
    usage: Option<Usage>,
    answered: bool,
}

impl Transcript {
    fn take(&mut self, payload: Payload, record: &dyn Record) -> Result<(), Error> {
        if let Some(usage) = payload.usage() {
            self.usage.get_or_insert_default().add(&usage);
        }
        match payload {
            Payload::User(user) => {
                self.say("the person", &user.text, TEXT_BYTES_MAX);
                for file in user.attachments.iter().filter(|f| !f.media_type.starts_with("image/"))
                {
                    let bytes = checked_blob(record, &file.blob)?;
                    let who = format!("the attached file {}", file.name);
                    self.say(&who, &String::from_utf8_lossy(&bytes), SHOWN_BYTES_MAX);
                }
            }
            Payload::Assistant(reply) => {
                self.answered = true;
                if !reply.text.trim().is_empty() {
                    self.say("the assistant", &reply.text, SHOWN_BYTES_MAX);
                }
                for call in reply.calls {
                    let place = self.calls.len();
                    let heading = format!("/calls/{place}/arguments: a call of {}", call.tool);
                    self.show(&heading, &call.arguments, SHOWN_BYTES_MAX);
                    let arguments = serde_json::from_str(&call.arguments).unwrap_or(Value::Null);
                    self.calls.push(json!({"tool": call.tool, "arguments": arguments}));
                    self.places.insert(call.id, place);
                }
            }
            Payload::ToolResult(result) => {
                let Some(&place) = self.places.get(&result.call) else { return Ok(()) };
                if result.status != CallStatus::Ok {
                    let heading = format!("call {place} gave no sample ({})", result.status);
                    self.show(&heading, &result.output, SHOWN_BYTES_MAX);
                    return Ok(());
                }
                self.show(&format!("/calls/{place}/result"), &result.output, SHOWN_BYTES_MAX);
                if let Ok(parsed) = serde_json::from_str(&result.output) {
                    self.calls[place]["json"] = parsed;
                }
                self.calls[place]["result"] = result.output.into();
            }
            _ => {}
        }
        Ok(())
    }

    fn say(&mut self, who: &str, text: &str, bytes_max: usize) {
        self.show(&format!("/messages/{}: {who}", self.messages.len()), text, bytes_max);
        self.messages.push(text.into());
    }

    fn show(&mut self, heading: &str, text: &str, bytes_max: usize) {
        let _ = write!(self.text, "\n### {heading}\n{}\n", clip(text, bytes_max));
    }
}
