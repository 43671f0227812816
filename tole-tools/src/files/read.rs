//! `read_file`.

use std::io::{self, BufReader, ErrorKind, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::Value;
use tole_core::{Digest, Output, Permit, Plan, Tool, ToolContext, ToolError, ToolSpec};
use tole_os::{TextError, decode_text_as, find_encoding, is_binary};
use tole_shell::Boundary;

use super::{
    disk::{self, FILE_BYTES_MAX},
    locate, mark_key, plan_to_read, relocate,
};
use crate::{
    page::{NAME_THE_ENCODING, page},
    spec::spec,
};

pub(crate) struct ReadFile {
    spec: ToolSpec,
    boundary: Boundary,
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    offset: Option<u64>,
    limit: Option<u64>,
    encoding: Option<String>,
}

impl ReadFile {
    pub(crate) fn new(boundary: Boundary) -> Self {
        let spec = spec(
            "read_file",
            "Read a text file. offset and limit count lines.",
            &[
                ("path", "string"),
                ("offset?", "integer"),
                ("limit?", "integer"),
                ("encoding?", "string"),
            ],
        );
        Self { spec, boundary }
    }
}

impl Tool for ReadFile {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { path, .. } = self.spec.parse(arguments)?;
        let file = locate(&self.boundary, &path, context)?;
        Ok(plan_to_read(&self.spec.name, &file, file.subject.clone()))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { path, offset, limit, encoding } = self.spec.parse(permit.arguments())?;
        let label = encoding.filter(|label| !label.trim().is_empty());
        let encoding = label.as_deref().map_or(Ok(UTF_8), find_encoding)?;
        let located = relocate(&self.boundary, &path, permit, context)?;
        let failed = |error: io::Error| {
            let hint = match error.kind() {
                ErrorKind::NotFound | ErrorKind::IsADirectory => " Use list_files to find files.",
                _ => "",
            };
            ToolError::new(format!("Cannot read {path}: {error}.{hint}"))
        };
        let mut file = disk::open(&located.path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();

        // A file that the tools can change is read whole, so that its mark is of the very bytes
        // that the model sees. A larger one is streamed.
        let changeable = length <= FILE_BYTES_MAX as u64;
        let mut start = Vec::new();
        let wanted = if changeable { FILE_BYTES_MAX as u64 } else { 8192 };
        file.by_ref().take(wanted).read_to_end(&mut start).map_err(failed)?;

        let text = if changeable {
            match decode_text_as(&start, encoding) {
                // Redacted as a whole, since a secret may span the end of a page.
                Ok(text) => {
                    Ok(page(context.secrets().redact(&text).as_bytes(), offset, limit, context)?)
                }
                Err(cause) => Err(cause),
            }
        } else if encoding == UTF_8 && is_binary(&start) {
            Err(TextError::Binary)
        } else {
            let used = Encoding::for_bom(&start).map_or(encoding, |(marked, _)| marked);
            let stream = DecodeReaderBytesBuilder::new()
                .encoding(Some(used).filter(|used| *used != UTF_8))
                .utf8_passthru(true)
                .strip_bom(true)
                .build(start.as_slice().chain(file));
            match page(BufReader::new(stream), offset, limit, context)? {
                // The streaming decoder has no other way to report bytes that it cannot read.
                text if used != UTF_8 && text.contains(char::REPLACEMENT_CHARACTER) => {
                    Err(TextError::Invalid { encoding: used.name() })
                }
                text => Ok(text),
            }
        };
        let output = match text {
            Ok(text) if text.is_empty() => Output::ok("[The file is empty.]"),
            Ok(text) => Output::ok(text),
            Err(TextError::Binary) => Output::error(format!(
                "{path} is not text: it is {length} bytes of binary data, or UTF-16 that needs encoding utf-16le."
            )),
            Err(cause) => {
                Output::error(format!("Cannot read {path}: {cause}. {NAME_THE_ENCODING}"))
            }
        };
        Ok(match changeable {
            true => output.mark(mark_key(&located.path), Digest::of(&start).to_string()),
            false => output,
        })
    }
}
