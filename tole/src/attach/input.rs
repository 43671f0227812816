use std::path::PathBuf;

/// A message as it was written, before its files are attached.
///
/// Who wrote it decides what `@path` may attach. Text converts to the [`scripted`](Self::scripted)
/// kind.
#[derive(Clone, Default)]
#[must_use]
pub struct Input {
    pub(crate) text: String,
    pub(crate) is_typed: bool,
    pub(crate) pasted: Vec<String>,
    pub(crate) tail: Option<String>,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) contents: Vec<Given>,
    #[cfg(feature = "schema")]
    pub(crate) schema: Option<std::sync::Arc<tole_core::Schema>>,
}

/// An attachment that is in no file.
#[derive(Clone)]
pub(crate) struct Given {
    pub(crate) name: String,
    pub(crate) image_type: Option<String>,
    pub(crate) bytes: Vec<u8>,
}

impl Input {
    /// What a person typed: `@path` attaches any file, and a secret one after a question.
    pub fn typed(text: impl Into<String>) -> Self {
        Self { is_typed: true, ..Self::scripted(text) }
    }

    /// Text from a program: `@path` attaches a file that `read_file` may read unasked, and any other
    /// only after a question.
    pub fn scripted(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Says that this part of the text was pasted. The person did not write it, so it names no file.
    pub fn pasted(mut self, part: impl Into<String>) -> Self {
        self.pasted.push(part.into());
        self
    }

    /// Adds a paragraph that names no file, such as piped input.
    pub fn followed_by(self, text: impl Into<String>) -> Self {
        Self { tail: Some(text.into()), ..self }
    }

    /// Attaches a file. A relative path starts from the workspace.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// Attaches `bytes` as [`file`](Self::file) would a file of this name that held them.
    pub fn content(mut self, name: impl Into<String>, bytes: Vec<u8>) -> Self {
        self.contents.push(Given { name: name.into(), image_type: None, bytes });
        self
    }

    /// Attaches an image of a type such as `image/png`.
    pub fn image(mut self, name: impl Into<String>, media_type: String, bytes: Vec<u8>) -> Self {
        self.contents.push(Given { name: name.into(), image_type: Some(media_type), bytes });
        self
    }

    /// Asks for an answer in JSON that fits `schema`, which is then [`Turn::value`](crate::Turn).
    #[cfg(feature = "schema")]
    pub fn schema(self, schema: tole_core::Schema) -> Self {
        Self { schema: Some(schema.into()), ..self }
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Self::scripted(text)
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self::scripted(text)
    }
}
