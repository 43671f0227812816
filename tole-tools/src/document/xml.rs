//! The XML in the zip archive of an office document.

use std::{borrow::Cow, fs::File, io::BufReader};

use quick_xml::{
    Reader,
    escape::{resolve_predefined_entity, unescape},
    events::{BytesStart, Event},
};
use zip::{ZipArchive, result::ZipError};

use super::error::DocumentError;

pub(super) type Archive = ZipArchive<BufReader<File>>;

/// A piece of XML. Names are without their prefix.
pub(super) enum Xml<'a> {
    Start(&'a str, &'a BytesStart<'a>),
    End(&'a str),
    Text(&'a str),
}

/// Streams the part `name`, if there is one.
pub(super) fn each_piece(
    archive: &mut Archive,
    name: &str,
    mut visit: impl FnMut(Xml<'_>) -> Result<(), DocumentError>,
) -> Result<(), DocumentError> {
    let part = match archive.by_name(name) {
        Err(ZipError::FileNotFound) => return Ok(()),
        part => part.map_err(DocumentError::damaged)?,
    };
    let mut reader = Reader::from_reader(BufReader::new(part));
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(DocumentError::damaged)? {
            Event::Start(tag) => visit(Xml::Start(tag.local_name().as_ref(), &tag))?,
            Event::End(tag) => visit(Xml::End(tag.local_name().as_ref()))?,
            Event::Text(text) => visit(Xml::Text(&text))?,
            Event::CData(text) => visit(Xml::Text(&text))?,
            Event::GeneralRef(entity) => {
                let character = entity.resolve_char_ref().ok().flatten().map(String::from);
                let text = character.as_deref().or(resolve_predefined_entity(&entity));
                visit(Xml::Text(text.unwrap_or_default()))?;
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

pub(super) fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let found = tag.attributes().flatten().find(|one| one.key.local_name().as_ref() == name)?;
    unescape(&found.value).ok().map(Cow::into_owned)
}
