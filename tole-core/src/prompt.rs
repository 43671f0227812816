//! A message on its way to a session.

use serde_json::Value;

use crate::{
    Digest, Error,
    payload::{Attachment, User},
};

/// A message to send.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prompt {
    text: String,
    preface: Option<String>,
    files: Vec<File>,
    schema: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct File {
    name: String,
    media_type: String,
    bytes: Vec<u8>,
    pinned: bool,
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

    /// What is said.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A line that the model sees before the message, such as the date. It is recorded apart from
    /// what was said.
    pub fn preface(self, preface: impl Into<String>) -> Self {
        Self { preface: Some(preface.into()), ..self }
    }

    /// Attaches a text file.
    pub fn attach_text(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.attach(name.into(), "text/plain", text.into().into_bytes(), false)
    }

    /// Attaches instructions, such as a skill, that are sent again after each summary.
    pub fn attach_pinned(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.attach(name.into(), "text/plain", text.into().into_bytes(), true)
    }

    /// Attaches an image of a type such as `image/png`.
    pub fn attach_image(self, name: impl Into<String>, media_type: &str, bytes: Vec<u8>) -> Self {
        self.attach(name.into(), media_type, bytes, false)
    }

    /// Asks for an answer in JSON that fits `schema`, which is then [`Turn::value`](crate::Turn).
    /// The model may still call tools, and gets one chance to repair an answer that does not fit.
    #[cfg(feature = "validation")]
    pub fn schema(self, schema: &crate::Schema) -> Self {
        Self { schema: Some(schema.as_value().clone()), ..self }
    }

    fn attach(mut self, name: String, media_type: &str, bytes: Vec<u8>, pinned: bool) -> Self {
        self.files.push(File { name, media_type: media_type.to_owned(), bytes, pinned });
        self
    }

    pub(crate) fn check_size(&self) -> Result<(), Error> {
        Error::check_size("message", self.text.len(), Self::TEXT_BYTES_MAX)?;
        let attached = self.files.iter().map(|file| file.bytes.len()).sum();
        Error::check_size("set of attachments", attached, Self::ATTACHED_BYTES_MAX)
    }

    /// Stores the attachments with `put_blob`, and returns the payload that names them.
    pub(crate) fn store(
        self,
        mut put_blob: impl FnMut(&[u8]) -> Result<Digest, Error>,
    ) -> Result<User, Error> {
        let mut attachments = Vec::new();
        for File { name, media_type, bytes, pinned } in self.files {
            attachments.push(Attachment { name, media_type, blob: put_blob(&bytes)?, pinned });
        }
        let Self { text, preface, schema, .. } = self;
        Ok(User { text, preface, attachments, steer: false, schema })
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
