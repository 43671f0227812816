//! What a flow is compiled from: a skill, or a conversation in which the job was done.

use std::{
    collections::HashMap,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{Branch, CallStatus, Payload, Record, Usage, checked_blob, text::clip};

use crate::{Error, sources::read_text};

const SKILL_FILE: &str = "SKILL.md";
const TEXT_BYTES_MAX: usize = 512 << 10;
const SKILL_ENTRIES_MAX: usize = 1000;
const RECORDED_BYTES_MAX: usize = 16 << 20;
/// The model sees this much of each call and result. A sample gets the whole.
const SHOWN_BYTES_MAX: usize = 8 << 10;

/// The description of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    pub(super) text: String,
    /// A conversation's `messages` and `calls`, for samples to point into.
    pub(super) recorded: Value,
    /// What the conversation took, if its server said.
    pub(super) tokens: Option<u64>,
    #[serde(skip)]
    left_out: Vec<String>,
}

impl Source {
    /// Reads a `SKILL.md`, or the one in a folder, with the text files around it. Hidden files,
    /// links, files named like secrets and compiled flows are left out.
    pub fn skill(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        path.metadata().map_err(|cause| Error::file("read", path, cause))?;
        let is_skill = |file: &Path| {
            file.is_file() && file.file_name().is_some_and(|n| n.eq_ignore_ascii_case(SKILL_FILE))
        };
        let folder = if is_skill(path) { path.with_file_name(".") } else { path.to_owned() };
        let inside = if folder.is_dir() { list(&folder)? } else { Vec::new() };
        let main = inside.iter().find(|file| is_skill(file)).ok_or_else(|| {
            let path = path.display();
            Error::Refused(format!("{path} is neither a {SKILL_FILE} nor a folder that has one"))
        })?;
        let text = read_text(main)?;
        if text.trim().is_empty() {
            return Err(Error::Refused(format!("{} is empty", main.display())));
        }
        let mut source = Self { text: "Compile this skill.\n".into(), ..Self::default() };
        source.add_file(SKILL_FILE, &text)?;
        let mut open: Vec<_> = inside.iter().filter(|file| *file != main).cloned().collect();
        for _ in 0..SKILL_ENTRIES_MAX {
            let Some(file) = open.pop() else { return Ok(source) };
            let within = file.strip_prefix(&folder).unwrap_or(&file);
            let name = within.to_string_lossy().replace('\\', "/");
            let why = match file.symlink_metadata().map(|file| file.file_type()) {
                _ if tole_shell::is_secret(within) => "it is named like a secret",
                _ if name.starts_with('.') || name.contains("/.") => continue,
                Ok(kind) if kind.is_dir() => {
                    if !file.join(crate::sources::FILE_NAME).exists() {
                        open.extend(list(&file)?);
                    }
                    continue;
                }
                Ok(kind) if kind.is_file() => match read_text(&file) {
                    Ok(text) => {
                        source.add_file(&name, &text)?;
                        continue;
                    }
                    Err(_) => "it cannot be read as UTF-8 text of at most 4 MiB",
                },
                _ => "it is a link, or no regular file",
            };
            source.left_out.push(format!("{name} is left out: {why}"));
        }
        Err(Error::Refused(format!(
            "the skill has over {SKILL_ENTRIES_MAX} files; copy those that matter to a new folder"
        )))
    }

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
            text: format!("Compile the job that was done in this conversation.\n{text}"),
            recorded: json!({"messages": messages, "calls": calls}),
            tokens: usage.as_ref().map(Usage::total_tokens),
            left_out: Vec::new(),
        })
    }

    /// The files of a skill that the model will not see, each with the reason.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    fn add_file(&mut self, name: &str, text: &str) -> Result<(), Error> {
        self.text += &quote(name, text);
        if self.text.len() > TEXT_BYTES_MAX {
            return Err(Error::Refused(format!(
                "with {name}, the skill's text is over {} KiB; move the large files out",
                TEXT_BYTES_MAX >> 10
            )));
        }
        Ok(())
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
                    self.calls.push(json!({"arguments": arguments}));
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
