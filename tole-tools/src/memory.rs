//! `remember`: a Markdown list that every later session is given.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;
use tole_core::{
    Output, Permit, Plan, Preview, Recovery, Risk, Tool, ToolContext, ToolError, ToolSpec,
    text::headline,
};
use tole_os::{Lock, decode_text};

use crate::{
    files::{disk, format::Text, text::TEXT_BYTES_MAX},
    spec::spec,
};

pub(crate) const FILE_NAME: &str = "memory.md";
const FACT_BYTES_MAX: usize = 2000;

pub(crate) struct Remember {
    spec: ToolSpec,
    folder: PathBuf,
}

#[derive(Deserialize)]
struct Arguments {
    text: String,
}

impl Remember {
    pub(crate) fn new(data_dir: &Path) -> Self {
        let spec = spec("remember", "Save a fact for all later sessions.", &[("text", "string")]);
        Self { spec, folder: data_dir.to_owned() }
    }

    /// Adding a line that is there already changes nothing, so this is safe to repeat.
    fn add(&self, line: &str) -> Result<Output, ToolError> {
        tole_os::create_private_dir(&self.folder)?;
        // Other sessions may be remembering at the same moment.
        let _lock = Lock::acquire(&self.folder.join("memory.lock"))?;
        let path = self.folder.join(FILE_NAME);
        let path = fs::canonicalize(&path).unwrap_or(path);
        let full = || {
            let path = path.display();
            ToolError::new(format!("The memory is full. Ask the user to shorten {path}."))
        };
        let old = disk::read(&path, disk::FILE_BYTES_MAX)?.unwrap_or_default();
        // A file that cannot be decoded is left out of the prompt, so a fact in it would be lost.
        let known = decode_text(&old).map_err(|cause| {
            ToolError::new(format!("Cannot read {}: {cause}. Tell the user.", path.display()))
        })?;
        if !has_line(&known, line) {
            let new = Text::new(&old)?.appended(line);
            if new.len() > TEXT_BYTES_MAX {
                return Err(full());
            }
            disk::replace(&path, &new, Some(0o600))?;
        }
        disk::flush(&path)?;
        Ok(Output::ok("Remembered."))
    }
}

impl Tool for Remember {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { text } = self.spec.parse(arguments)?;
        if text.trim().is_empty() || text.len() > FACT_BYTES_MAX {
            return Err(ToolError::new(format!("text needs 1 to {FACT_BYTES_MAX} bytes.")));
        }
        // On one line, a fact cannot pass for another section of the system prompt.
        let fact = headline(&text, FACT_BYTES_MAX);
        Ok(Plan::new(Risk::Write, headline(&fact, 80), "every later session is told this")
            .memo(format!("- {fact}").into())
            .preview(Preview::Text(fact)))
    }

    fn run(&self, permit: &Permit<'_>, _: &ToolContext<'_>) -> Result<Output, ToolError> {
        self.add(permit.memo().and_then(Value::as_str).unwrap_or_default())
    }

    fn recover(&self, memo: Option<&Value>, _: &ToolContext<'_>) -> Recovery {
        let path = self.folder.join(FILE_NAME);
        let (Some(line), Ok(bytes)) =
            (memo.and_then(Value::as_str), disk::read(&path, disk::FILE_BYTES_MAX))
        else {
            return Recovery::Unknown;
        };
        match decode_text(&bytes.unwrap_or_default()).is_ok_and(|known| has_line(&known, line)) {
            true => self.add(line).map_or(Recovery::Unknown, Recovery::Done),
            false => Recovery::NotRun,
        }
    }
}

fn has_line(text: &str, line: &str) -> bool {
    text.lines().any(|known| known.trim() == line)
}
