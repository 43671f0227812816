use std::io;

/// Why a document cannot be read as text. Each message follows the name of the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DocumentError {
    /// Reading it, or keeping its text, failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It needs a password.
    #[error("it is encrypted; save a copy without the password")]
    Encrypted,
    /// It is in the format of Office before 2007, or has a password, which wraps it in that format.
    #[error(
        "it is encrypted, or in Office's old format (.doc, .xls); save it as .docx or .xlsx, \
         without a password"
    )]
    OldOrEncrypted,
    /// Its end is missing.
    #[error("it is truncated: its end is missing; copy or download it again")]
    Truncated,
    /// It breaks the rules of its format.
    #[error("it is damaged: {0}")]
    Damaged(String),
    /// None of its pages has readable text.
    #[error(
        "it has no readable text, so it is probably a scan; run OCR on it first, as with ocrmypdf"
    )]
    Scanned,
    /// It is an archive of another kind.
    #[error("it is a zip archive, but no .docx or .xlsx; save it as one of those, or as a PDF")]
    OtherArchive,
    /// It, or a part of it, is past a limit.
    #[error("it is too large: {what} may have {} MiB", bytes_max >> 20)]
    TooLarge {
        /// What is limited.
        what: &'static str,
        /// The limit.
        bytes_max: u64,
    },
    /// `pdftotext` is not installed.
    #[error("reading a PDF needs the program pdftotext; install poppler-utils (on macOS, poppler)")]
    NoPdftotext,
    /// It took too long, or the person stopped it.
    #[error("reading it was cancelled, or took more than a minute")]
    Stopped,
    /// The page, sheet or line that was asked for is not there.
    #[error("{0}")]
    NoSuchPlace(String),
}

impl DocumentError {
    pub(super) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(tole_core::text::headline(&cause.to_string(), 300))
    }
}
