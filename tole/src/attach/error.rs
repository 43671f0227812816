use std::io;

use tole_core::Prompt;
use tole_os::TextError;
use tole_tools::DocumentError;

/// A file that cannot be attached.
#[derive(Debug, thiserror::Error)]
#[error("cannot attach {name}: {cause}; nothing was sent")]
#[non_exhaustive]
pub struct AttachError {
    /// The file, as it was named.
    pub name: String,
    /// Why not.
    pub cause: AttachCause,
}

/// Why a file cannot be attached.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AttachCause {
    /// It cannot be opened or read.
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    /// It is a folder, a device or a pipe.
    #[error("it is not an ordinary file")]
    NotAFile,
    /// A script named it, and the gate would not let the model read it unasked.
    #[error("no person typed this line, and `read_file` may not read that unasked")]
    NotAllowed,
    /// It is a secret file.
    #[error("it may hold secrets, and nobody agreed to send it")]
    Secret,
    /// The message's attachments are too large together.
    #[error("the attachments of a message may hold {} MiB together", Prompt::ATTACHED_BYTES_MAX >> 20)]
    TooLarge,
    /// It is of a kind that a model cannot take.
    #[error("{0}, and it is no PDF, docx, xlsx, PNG, JPEG, GIF or WebP")]
    NotText(#[from] TextError),
    /// It is a resource that its MCP server did not give.
    #[error("{0}")]
    Server(String),
    /// It is a document whose text cannot be had.
    #[error(transparent)]
    Document(#[from] DocumentError),
}
