//! The one way in which a person's bytes become text.

use std::io;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// How much of a file is searched for a NUL byte.
const START_BYTES: usize = 8192;

/// Why bytes are not text. Each message follows the name of the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    /// There is a NUL byte near the start.
    #[error("it is not text: it holds a NUL byte, as binary data and UTF-16 without a BOM do")]
    Binary,
    /// Some bytes mean nothing in the encoding.
    #[error("it is not valid {encoding} text, so it may be in a legacy encoding")]
    Invalid {
        /// The encoding that was tried.
        encoding: &'static str,
    },
    /// No encoding has this name.
    #[error("`{0}` is not an encoding; some are utf-8, utf-16le, windows-1252, gbk and shift_jis")]
    UnknownEncoding(String),
}

impl From<TextError> for io::Error {
    fn from(error: TextError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. The mark is dropped, and line ends are kept.
/// Nothing is guessed and nothing is replaced.
///
/// ```
/// assert_eq!(tole_os::decode_text(b"\xff\xfeh\0i\0")?, "hi");
/// assert!(tole_os::decode_text(b"caf\xe9").is_err());
/// # Ok::<(), tole_os::TextError>(())
/// ```
pub fn decode_text(bytes: &[u8]) -> Result<String, TextError> {
    decode_text_as(bytes, UTF_8)
}

/// Like [`decode_text`], with `encoding` for bytes that have no byte order mark.
pub fn decode_text_as(bytes: &[u8], encoding: &'static Encoding) -> Result<String, TextError> {
    if encoding != UTF_16LE && encoding != UTF_16BE && is_binary(bytes) {
        return Err(TextError::Binary);
    }
    match encoding.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, used, true) => Err(TextError::Invalid { encoding: used.name() }),
    }
}

/// The encoding that a label of the WHATWG Encoding Standard names, such as `latin1` or `gbk`.
pub fn find_encoding(label: &str) -> Result<&'static Encoding, TextError> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| TextError::UnknownEncoding(label.chars().take(40).collect()))
}

/// Whether these first bytes of a file are those of binary data.
pub fn is_binary(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_none() && bytes[..bytes.len().min(START_BYTES)].contains(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_decides_and_is_dropped() {
        for bytes in
            [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\0", b"\xfe\xff\0\xe9"]
        {
            assert_eq!(decode_text(bytes).as_deref(), Ok("é"));
        }
    }

    #[test]
    fn what_is_not_text_gets_its_cause() {
        assert_eq!(decode_text(b"caf\xe9"), Err(TextError::Invalid { encoding: "UTF-8" }));
        assert_eq!(decode_text(b"\xff\xfeh\0i"), Err(TextError::Invalid { encoding: "UTF-16LE" }));
        assert_eq!(decode_text(b"h\0i\0"), Err(TextError::Binary));
        assert_eq!(find_encoding("morse"), Err(TextError::UnknownEncoding("morse".into())));
    }

    #[test]
    fn a_named_encoding_is_used() {
        let decode = |bytes, label| decode_text_as(bytes, find_encoding(label)?);
        assert_eq!(decode(b"\xc4\xe3\xba\xc3", "GBK").as_deref(), Ok("你好"));
        assert_eq!(decode(b"h\0i\0", "utf-16le").as_deref(), Ok("hi"));
    }
}
