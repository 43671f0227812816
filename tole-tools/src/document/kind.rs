//! Telling a file's kind by its first bytes.

/// No server takes a larger image.
pub(crate) const IMAGE_BYTES_MAX: u64 = 20 << 20;

/// A kind of file that is not text, but holds some.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DocumentKind {
    /// A PDF.
    Pdf,
    /// A zip archive, as `.docx` and `.xlsx` are.
    Office,
    /// The container of `.doc`, of `.xls` and of any Office file with a password.
    OldOffice,
}

impl DocumentKind {
    /// The kind of the file that starts with these bytes.
    pub fn of(start: &[u8]) -> Option<Self> {
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
        Some(match start.trim_ascii_start() {
            [b'%', b'P', b'D', b'F', b'-', ..] => Self::Pdf,
            [b'P', b'K', 3, 4, ..] => Self::Office,
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::OldOffice,
            _ => return None,
        })
    }
}

/// The media type of the image that starts with these bytes, if models take its format.
pub fn image_type(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return None,
    })
}
