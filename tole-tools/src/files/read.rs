//! `read_file`.

use std::io::{self, BufReader, ErrorKind, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::Value;
use tole_core::{Digest, Image, Output, Permit, Plan, Tool, ToolContext, ToolError, ToolSpec};
use tole_os::{TextError, decode_text_as, find_encoding, is_binary};
use tole_shell::{Boundary, Located};

use super::{
    disk::{self, FILE_BYTES_MAX},
    locate,
    look_alike::look_alike,
    mark_key,
    paths::as_judged,
    plan_to_read,
};
use crate::{
    document::{DocumentKind, IMAGE_BYTES_MAX, Place, document_page, image_type},
    page::{NAME_THE_ENCODING, page},
    spec::spec,
};

/// Enough to tell what kind of file it is.
const START_BYTES: u64 = 8192;

pub(crate) struct ReadFile {
    spec: ToolSpec,
    boundary: Boundary,
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    offset: Option<u64>,
    limit: Option<u64>,
    page: Option<u64>,
    encoding: Option<String>,
}

impl ReadFile {
    pub(crate) fn new(boundary: Boundary) -> Self {
        let spec = spec(
            "read_file",
            "Read a text file, PDF, docx, xlsx or image. offset is a line.",
            &[
                ("path", "string"),
                ("offset?", "integer"),
                ("limit?", "integer"),
                ("page?", "integer"),
                ("encoding?", "string"),
            ],
        );
        Self { spec, boundary }
    }

    /// The file that `path` means, which the gate then judges like any other.
    fn meant(&self, path: &str, context: &ToolContext<'_>) -> Result<Located, ToolError> {
        let file = locate(&self.boundary, path, context)?;
        look_alike(&file.path).map_or(Ok(file), |other| locate(&self.boundary, &other, context))
    }
}

impl Tool for ReadFile {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { path, .. } = self.spec.parse(arguments)?;
        let file = self.meant(&path, context)?;
        Ok(plan_to_read(&self.spec.name, &file, file.subject.clone()))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { path, offset, limit, page: page_number, encoding } =
            self.spec.parse(permit.arguments())?;
        let secrets = context.secrets();
        let cancel = context.cancel();
        let label = encoding.filter(|label| !label.trim().is_empty());
        let encoding = label.as_deref().map_or(Ok(UTF_8), find_encoding)?;
        let located = as_judged(self.meant(&path, context)?, &path, permit)?;
        let failed = |error: io::Error| {
            let hint = match error.kind() {
                ErrorKind::NotFound | ErrorKind::IsADirectory => " Use list_files to find files.",
                _ => "",
            };
            ToolError::new(format!("Cannot read {path}: {error}.{hint}"))
        };
        let mut file = disk::open(&located.path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();

        let mut start = Vec::new();
        file.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(failed)?;
        if let Some(kind) = DocumentKind::of(&start) {
            let place = Place { page: page_number, offset, limit };
            return Ok(match document_page(kind, file, place, &self.boundary, secrets, cancel) {
                Ok(text) => Output::ok(text),
                Err(cause) => Output::error(format!("Cannot read {path}: {cause}.")),
            });
        }
        if let Some(media_type) = image_type(&start) {
            if length > IMAGE_BYTES_MAX {
                let limit = IMAGE_BYTES_MAX >> 20;
                return Ok(Output::error(format!(
                    "{path} is too large: an image may have {limit} MiB."
                )));
            }
            file.take(IMAGE_BYTES_MAX).read_to_end(&mut start).map_err(failed)?;
            let image = Image::new(media_type, start);
            return Ok(Output::ok("[The image follows.]").image(located.subject, image));
        }

        // A file that the tools can change is read whole, so that its mark is of the very bytes
        // that the model sees. A larger one is streamed.
        let changeable = length <= FILE_BYTES_MAX as u64;
        if changeable {
            file.by_ref().take(FILE_BYTES_MAX as u64).read_to_end(&mut start).map_err(failed)?;
        }

        let text = if changeable {
            match decode_text_as(&start, encoding) {
                // Redacted as a whole, since a secret may span the end of a page.
                Ok(text) => {
                    Ok(page(secrets.redact(&text).as_bytes(), offset, limit, secrets, cancel)?)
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
            match page(BufReader::new(stream), offset, limit, secrets, cancel)? {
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
