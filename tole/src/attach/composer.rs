use std::{
    collections::HashSet,
    fs::{self, File},
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
};

use jiff::tz::TimeZone;
use tole_core::{Plan, Policy, Prompt, Risk, Rule, Session, Verdict};
use tole_tools::{DocumentKind, first_page, image_type};

#[cfg(feature = "mcp")]
use super::resource;
use super::{
    error::{AttachCause, AttachError},
    input::{Given, Input},
    mention::{Mention, mentions, resolve},
};
use crate::{assistant::Assistant, settings::Environment};

/// Makes a message of an [`Input`]: it attaches the files and adds the date. It does not borrow its
/// chat, so another thread can use it for [`Steering`](crate::Steering) while a turn runs.
#[derive(Clone)]
pub struct Composer {
    assistant: Assistant,
    workspace: PathBuf,
    policy: Policy,
    rules: Vec<Rule>,
}

/// Enough to tell a document by.
const START_BYTES: u64 = 64;

enum Content {
    Text(String),
    Image(&'static str, Vec<u8>),
}

/// A file to attach.
struct Named {
    name: String,
    path: PathBuf,
    /// A person or the host chose it, where it might be in text from anywhere.
    is_chosen: bool,
}

impl Composer {
    pub(crate) fn new(assistant: Assistant, session: &Session) -> Self {
        Self {
            assistant,
            workspace: session.workspace().to_owned(),
            policy: session.policy().clone(),
            rules: session.facts().rules.clone(),
        }
    }

    /// The message. Nothing is sent.
    pub fn compose(&self, input: &Input) -> Result<Prompt, AttachError> {
        let parts = [Some(&*input.text), input.tail.as_deref()].into_iter().flatten();
        let parts: Vec<_> = parts.filter(|part| !part.trim().is_empty()).collect();
        let mut prompt = Prompt::new(parts.join("\n\n"));
        let mut files = Vec::new();
        if !self.assistant.is_bare {
            // In the system prompt, the date would spoil every cache.
            prompt = prompt.preface(now(self.environment()));
            let mut mentions = own_mentions(input);
            #[cfg(feature = "mcp")]
            for mention in mentions
                .extract_if(.., |one| resource::split(&self.assistant, one.bare()).is_some())
            {
                prompt = self.attach_resource(prompt, mention.bare(), input.is_typed)?;
            }
            files = self.mentioned(&mut mentions, input.is_typed);
        }
        files.extend(input.files.iter().map(|path| Named {
            name: path.to_string_lossy().into_owned(),
            path: self.workspace.join(path),
            is_chosen: true,
        }));
        #[cfg(feature = "schema")]
        if let Some(schema) = &input.schema {
            prompt = prompt.schema(schema);
        }

        for given in &input.contents {
            let refuse = |cause| AttachError { name: given.name.clone(), cause };
            prompt = self.attach_given(prompt, given).map_err(refuse)?;
        }

        let mut room = Prompt::ATTACHED_BYTES_MAX;
        let mut attached = HashSet::new();
        for file in files.into_iter().filter(|file| attached.insert(file.path.clone())) {
            let refuse = |cause| AttachError { name: file.name.clone(), cause };
            let content =
                self.open(&file).and_then(|opened| self.read(opened, room)).map_err(refuse)?;
            let size;
            (size, prompt) = match content {
                Content::Image(media_type, bytes) => {
                    (bytes.len(), prompt.attach_image(&file.name, media_type, bytes))
                }
                Content::Text(text) => (text.len(), prompt.attach_text(&file.name, text)),
            };
            room = room.saturating_sub(size);
            self.assistant.host.note(format!("Attached {} ({size} bytes)", file.name));
        }
        Ok(prompt)
    }

    fn attach_given(&self, prompt: Prompt, given: &Given) -> Result<Prompt, AttachCause> {
        let Given { name, image_type, bytes } = given;
        if let Some(media_type) = image_type.as_ref().filter(|named| named.starts_with("image/")) {
            return Ok(prompt.attach_image(name, media_type, bytes.clone()));
        }
        let question = format!("{name} may hold secrets. Send it to the model?");
        if tole_shell::is_secret(Path::new(name))
            && self.assistant.host.confirm(question) != Some(true)
        {
            return Err(AttachCause::Secret);
        }
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(match self.read(file, Prompt::ATTACHED_BYTES_MAX)? {
            Content::Image(media_type, bytes) => prompt.attach_image(name, media_type, bytes),
            Content::Text(text) => prompt.attach_text(name, text),
        })
    }

    fn environment(&self) -> &Environment {
        self.assistant.settings().environment()
    }

    #[cfg(feature = "mcp")]
    fn attach_resource(
        &self,
        prompt: Prompt,
        name: &str,
        is_typed: bool,
    ) -> Result<Prompt, AttachError> {
        let (server, uri) = resource::split(&self.assistant, name).unwrap_or_default();
        let gate = (!is_typed).then_some((&self.policy, &self.rules[..]));
        let content = resource::read(&self.assistant, server, uri, gate);
        let content = content.map_err(|cause| AttachError { name: name.into(), cause })?;
        self.assistant.host.note(format!("Attached {name}"));
        Ok(resource::attach(prompt, name, content))
    }

    fn mentioned(&self, mentions: &mut Vec<Mention>, is_typed: bool) -> Vec<Named> {
        let host = &self.assistant.host;
        let mut files = Vec::new();
        for mention in mentions.drain(..) {
            let locate = |name| (name, resolve(name, &self.workspace, self.environment()));
            match mention.names().map(locate).find(|(_, path)| path.exists()) {
                Some((name, path)) if path.is_dir() => {
                    host.warn(format!("{name} is a folder, so only its name is sent"));
                }
                Some((name, path)) => {
                    files.push(Named { name: name.into(), path, is_chosen: is_typed });
                }
                None if mention.stands_apart && mention.bare().contains(['/', '.']) => {
                    host.warn(format!("there is no file {}, so it goes as text", mention.bare()));
                }
                None => {}
            }
        }
        files
    }

    fn open(&self, file: &Named) -> Result<File, AttachCause> {
        let real = dunce::canonicalize(&file.path)?;
        if !real.is_file() {
            return Err(AttachCause::NotAFile);
        }
        let is_secret = tole_shell::is_secret(&file.path) || tole_shell::is_secret(&real);
        let agrees = |why: &str| {
            let question = format!("{} {why}. Send it to the model?", file.path.display());
            self.assistant.host.confirm(question) == Some(true)
        };
        let may_read = file.is_chosen
            || match self.verdict(&file.path) {
                Verdict::Allow { .. } => true,
                Verdict::Ask { .. } => is_secret || agrees("is named in the message"),
                _ => false,
            };
        if !may_read {
            return Err(AttachCause::NotAllowed);
        }
        if is_secret && !agrees("may hold secrets") {
            return Err(AttachCause::Secret);
        }
        Ok(File::open(&real)?)
    }

    fn read(&self, mut file: File, room: usize) -> Result<Content, AttachCause> {
        let mut bytes = Vec::new();
        (&mut file).take(START_BYTES).read_to_end(&mut bytes)?;
        if let Some(kind) = DocumentKind::of(&bytes) {
            let secrets = self.assistant.settings().secrets();
            return Ok(Content::Text(first_page(kind, file, &self.assistant.boundary(), secrets)?));
        }
        file.take(room as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > room {
            return Err(AttachCause::TooLarge);
        }
        Ok(match image_type(&bytes) {
            Some(media_type) => Content::Image(media_type, bytes),
            None => Content::Text(tole_os::decode_text(&bytes)?),
        })
    }

    /// What the gate would say if the model asked to read it.
    fn verdict(&self, path: &Path) -> Verdict {
        let file = self.assistant.boundary().locate(&self.workspace, &path.to_string_lossy());
        let plan = Plan::new(Risk::ReadOnly, "", "").part(file.read_part());
        self.policy.judge("read_file", &plan, &self.rules)
    }
}

/// Each mention that the writer did not paste, once.
fn own_mentions(input: &Input) -> Vec<Mention> {
    let mut seen: HashSet<_> = input.pasted.iter().flat_map(|part| mentions(part)).collect();
    mentions(&input.text).filter(|mention| seen.insert(mention.clone())).collect()
}

fn now(environment: &Environment) -> String {
    // `TimeZone::system` lists the whole database of zones, which is a fifth of the cost of a turn.
    let file = environment.raw("TZ").is_none().then(|| fs::read("/etc/localtime").ok()).flatten();
    let zone = file.and_then(|file| TimeZone::tzif("local", &file).ok());
    let now = jiff::Timestamp::now().to_zoned_datetime(zone.unwrap_or_else(TimeZone::system));
    now.strftime("[%a %Y-%m-%d %H:%M %Z]").to_string()
}
