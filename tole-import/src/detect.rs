//! Tells a file's format from its content.

use std::{collections::BTreeMap, io::Read, ops::ControlFlow};

use serde::{Deserialize, Deserializer, de::IgnoredAny};
use tole_os::TextError;

use crate::{Error, Format, elements, source::Source};

/// A log may open with much bookkeeping, but not with this much.
const RECORDS_MAX: usize = 10_000;
const START_BYTES: u64 = 4096;
const RESHAPED_START_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct Signs {
    tole_export: Option<IgnoredAny>,
    #[serde(default, rename = "type")]
    kind: String,
    message: Option<IgnoredAny>,
    payload: Option<IgnoredAny>,
    storage_version: Option<IgnoredAny>,
    #[serde(rename = "startTime")]
    start_time: Option<IgnoredAny>,
    #[serde(rename = "sessionId")]
    session_id: Option<IgnoredAny>,
    mapping: Option<IgnoredAny>,
    chat_messages: Option<IgnoredAny>,
}

/// Which keys an element of an array has.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    #[serde(deserialize_with = "is_present")]
    mapping: bool,
    #[serde(deserialize_with = "is_present")]
    current_node: bool,
    #[serde(deserialize_with = "is_present")]
    role: bool,
    chat_messages: Option<IgnoredAny>,
    info: Option<IgnoredAny>,
    parts: Option<IgnoredAny>,
    conversation_id: Option<IgnoredAny>,
    response: Option<IgnoredAny>,
}

fn is_present<'de, D: Deserializer<'de>>(value: D) -> Result<bool, D::Error> {
    IgnoredAny::deserialize(value).map(|_| true)
}

impl Signs {
    fn format(&self) -> Option<Format> {
        Some(match self.kind.as_str() {
            _ if self.tole_export.is_some() => Format::Tole,
            "session" => Format::Pi,
            "message" if self.message.is_some() => Format::Pi,
            "user" | "assistant" if self.message.is_some() => Format::ClaudeCode,
            "session_meta" | "response_item" if self.payload.is_some() => Format::Codex,
            _ => return self.whole_format(),
        })
    }

    /// The format of which this would be the only record, or the header.
    fn whole_format(&self) -> Option<Format> {
        let gemini = self.start_time.and(self.session_id).map(|_| Format::Gemini);
        gemini
            .or(self.mapping.map(|_| Format::ChatGpt))
            .or(self.chat_messages.map(|_| Format::ClaudeAi))
    }
}

pub(crate) fn detect(source: &mut Source<'_>) -> Result<Format, Error> {
    let mut start = Vec::new();
    source.text()?.take(START_BYTES).read_to_end(&mut start)?;
    let found = match start.trim_ascii_start() {
        [] if start.len() < START_BYTES as usize => {
            return Err(Error::Empty { skipped: BTreeMap::new() });
        }
        [b'P', b'K', 3, 4, ..] => return Err(Error::Archive),
        start if start.starts_with(b"SQLite format 3") => {
            return Err(Error::NotExported(
                "a database",
                "`llm logs --json -n 0` or `tole export`",
            ));
        }
        [0, ..] | [_, 0, ..] => {
            return Err(Error::Encoding { place: "the file".into(), cause: TextError::Binary });
        }
        // An array is often one enormous line, so it is not read as lines.
        [b'[', ..] => in_elements(source)?,
        start => match in_lines(source) {
            Ok(None) if start.starts_with(b"{") => match in_elements(source)? {
                None => in_object(source),
                found => found,
            },
            // The messages of one enormous line may each be within the limit.
            Err(error @ Error::TooLong { .. }) if start.starts_with(b"{") => {
                Some(in_elements(source).ok().flatten().ok_or(error)?)
            }
            found => found?,
        },
    };
    found.map_or_else(|| Err(reshaped(source)?.map_or(Error::UnknownFormat, Error::NotLines)), Ok)
}

/// A log whose records are no longer one to a line, as after `jq .` or `jq -s`.
fn reshaped(source: &mut Source<'_>) -> Result<Option<Format>, Error> {
    let mut start = Vec::new();
    source.text()?.take(RESHAPED_START_BYTES).read_to_end(&mut start)?;
    let mut rest = &start[..];
    while let Some(at) = rest.iter().position(|byte| *byte == b'{') {
        let mut records = serde_json::Deserializer::from_slice(&rest[at..]).into_iter::<Signs>();
        match records.next().and_then(Result::ok).map(|signs| signs.format()) {
            Some(None) => rest = &rest[at + records.byte_offset()..],
            settled => return Ok(settled.flatten()),
        }
    }
    Ok(None)
}

fn in_object(source: &mut Source<'_>) -> Option<Format> {
    serde_json::from_str::<Signs>(&source.object().ok()??).ok()?.whole_format()
}

fn in_lines(source: &mut Source<'_>) -> Result<Option<Format>, Error> {
    let mut lines = source.lines()?;
    for _ in 0..RECORDS_MAX {
        let Some(line) = lines.next()? else { break };
        let Ok(signs) = serde_json::from_str::<Signs>(&line.text) else { continue };
        if signs.storage_version.is_some() {
            return Err(Error::NotExported(
                "a log of tole's own store",
                "`tole export --format jsonl`",
            ));
        }
        // Factory Droid's later lines look like pi's, and mean something else.
        if signs.kind == "session_start" {
            return Err(Error::UnknownFormat);
        }
        if let Some(format) = signs.format() {
            return Ok(Some(format));
        }
    }
    Ok(None)
}

fn in_elements(source: &mut Source<'_>) -> Result<Option<Format>, Error> {
    let mut found = None;
    let mut seen = 0;
    elements::each(source, &mut |_, element| {
        let keys: Keys = Some(element)
            .filter(|text| text.starts_with('{'))
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        if keys.mapping || keys.current_node {
            found = Some(Format::ChatGpt);
        } else if keys.role {
            found = Some(Format::OpenAi);
        } else if keys.chat_messages.is_some() {
            found = Some(Format::ClaudeAi);
        } else if keys.info.and(keys.parts).is_some() {
            found = Some(Format::Opencode);
        } else if keys.conversation_id.and(keys.response).is_some() {
            found = Some(Format::Llm);
        }
        seen += 1;
        let is_settled = found.is_some() || seen == RECORDS_MAX;
        Ok(if is_settled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(found)
}
