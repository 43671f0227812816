use super::Journal;
use crate::{
    Error,
    payload::{Attachment, User},
};

/// A message to send.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prompt {
    text: String,
    preface: Option<String>,
    files: Vec<File>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct File {
    name: String,
    media_type: String,
    bytes: Vec<u8>,
}

impl Prompt {
    /// The most text in one message.
    pub const TEXT_BYTES_MAX: usize = 8 << 20;
    /// The most that the attachments of one message may hold together.
    pub const ATTACHED_BYTES_MAX: usize = 32 << 20;

    /// A message of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A line that the model sees before the message, such as the date. It is recorded apart from
    /// what was said.
    pub fn preface(self, preface: impl Into<String>) -> Self {
        Self { preface: Some(preface.into()), ..self }
    }

    /// Attaches a text file.
    pub fn attach_text(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.attach(name.into(), "text/plain".into(), text.into().into_bytes())
    }

    /// Attaches an image of a type such as `image/png`.
    pub fn attach_image(self, name: impl Into<String>, media_type: &str, bytes: Vec<u8>) -> Self {
        self.attach(name.into(), media_type.into(), bytes)
    }

    fn attach(mut self, name: String, media_type: String, bytes: Vec<u8>) -> Self {
        self.files.push(File { name, media_type, bytes });
        self
    }

    pub(super) fn check_size(&self) -> Result<(), Error> {
        Error::check_size("message", self.text.len(), Self::TEXT_BYTES_MAX)?;
        let attached = self.files.iter().map(|file| file.bytes.len()).sum();
        Error::check_size("set of attachments", attached, Self::ATTACHED_BYTES_MAX)
    }

    /// Stores the attachments, and returns the payload that names them.
    pub(super) fn store(self, journal: &mut Journal) -> Result<User, Error> {
        let mut attachments = Vec::new();
        for File { name, media_type, bytes } in self.files {
            let bytes = String::from_utf8(bytes).map_or_else(
                |binary| binary.into_bytes(),
                |text| journal.redact(text).into_bytes(),
            );
            attachments.push(Attachment { name, media_type, blob: journal.put_blob(&bytes)? });
        }
        Ok(User { text: self.text, preface: self.preface, attachments })
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}
