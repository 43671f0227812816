//! `read_file`.

use std::io::{self, BufReader, ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::Value;
use tole_core::{Digest, Output, Permit, Plan, Tool, ToolContext, ToolError, ToolSpec};
use tole_shell::Boundary;

use super::{
    disk::{self, FILE_BYTES_MAX},
    format::is_binary,
    locate, mark_key, plan_to_read, relocate,
};
use crate::{page::page, spec::spec};

pub(crate) struct ReadFile {
    spec: ToolSpec,
    boundary: Boundary,
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    offset: Option<u64>,
    limit: Option<u64>,
}

impl ReadFile {
    pub(crate) fn new(boundary: Boundary) -> Self {
        let spec = spec(
            "read_file",
            "Read a text file. offset and limit count lines.",
            &[("path", "string"), ("offset?", "integer"), ("limit?", "integer")],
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
        let Arguments { path, offset, limit } = self.spec.parse(permit.arguments())?;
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

        let output = if is_binary(&start) {
            Output::error(format!("{path} is not text: it is {length} bytes of binary data."))
        } else {
            let text =
                DecodeReaderBytesBuilder::new().strip_bom(true).build(start.as_slice().chain(file));
            let text = page(BufReader::new(text), offset, limit, context.cancel())?;
            Output::ok(if text.is_empty() { "[The file is empty.]".to_owned() } else { text })
        };
        Ok(match changeable {
            true => output.mark(mark_key(&located.path), Digest::of(&start).to_string()),
            false => output,
        })
    }
}
