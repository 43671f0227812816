//! An optional outside program that answers in JSON.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};
use tole_core::{Output, ToolContext, ToolError, text::clip};
use tole_shell::{Boundary, Exit, Finished, Program};

/// Far below what a system allows in one argument.
const QUERY_BYTES_MAX: usize = 4096;
const ANSWER_BYTES_MAX: usize = 8 << 20;
const STDERR_BYTES_MAX: usize = 2000;
/// What cora and uteke exit with when they cannot parse their command line.
const USAGE_EXIT_CODE: i32 = 2;

#[derive(Clone)]
pub(crate) struct Helper {
    name: &'static str,
    path: PathBuf,
    pub(crate) boundary: Boundary,
}

impl Helper {
    pub(crate) fn find(name: &'static str, folders: &OsStr, boundary: &Boundary) -> Option<Self> {
        let path = find_program(name, folders)?;
        Some(Self { name, path, boundary: boundary.clone() })
    }

    /// Runs it in the workspace, whatever comes of it.
    pub(crate) fn attempt(
        &self,
        args: &[&str],
        input: &str,
        context: &ToolContext<'_>,
    ) -> Result<Finished, ToolError> {
        Program::new(&self.path)
            .args(args)
            .stdin_bytes(input)
            .env(format!("{}_NO_UPDATE_CHECK", self.name.to_uppercase()), "1")
            .output_bytes_max(ANSWER_BYTES_MAX)
            .run(&self.boundary, context.workspace(), context.cancel())
            .map_err(|error| ToolError::new(format!("Cannot start {}: {error}.", self.name)))
    }

    /// Runs a command that only reads, and fails unless it succeeds.
    pub(crate) fn run(
        &self,
        args: &[&str],
        context: &ToolContext<'_>,
    ) -> Result<Finished, ToolError> {
        let finished = self.attempt(args, "", context)?;
        if finished.succeeded() {
            Ok(finished)
        } else {
            Err(ToolError::new(self.failure(&finished, context)))
        }
    }

    /// Runs a command that changes something, which may have happened however it fails,
    /// unless it rejected its arguments.
    pub(crate) fn change(
        &self,
        args: &[&str],
        input: &str,
        context: &ToolContext<'_>,
    ) -> Result<Output, ToolError> {
        let finished = self.attempt(args, input, context)?;
        Ok(match finished.exit {
            Exit::Code(0) => Output::ok(match self.json(&finished) {
                Ok(answer) => answer.to_string(),
                Err(_) => finished.stdout,
            }),
            Exit::Code(USAGE_EXIT_CODE) => Output::error(self.failure(&finished, context)),
            _ => Output::unknown(self.failure(&finished, context)),
        })
    }

    pub(crate) fn json(&self, finished: &Finished) -> Result<Value, ToolError> {
        serde_json::from_str(&finished.stdout).map_err(|error| {
            ToolError::new(format!("{} did not answer in JSON: {error}.", self.name))
        })
    }

    pub(crate) fn failure(&self, finished: &Finished, context: &ToolContext<'_>) -> String {
        let stderr = context.secrets().redact(finished.stderr.trim());
        format!("{} failed ({}): {}", self.name, finished.exit, clip(&stderr, STDERR_BYTES_MAX))
    }
}

pub(crate) fn check_query(query: &str) -> Result<(), ToolError> {
    if query.trim().is_empty() || query.len() > QUERY_BYTES_MAX {
        return Err(ToolError::new(format!("query needs 1 to {QUERY_BYTES_MAX} bytes.")));
    }
    Ok(())
}

/// The fields that a model needs of each item, an item to a line.
pub(crate) fn lines<'a>(
    items: impl IntoIterator<Item = &'a Value>,
    fields: &[&str],
    if_none: &str,
) -> String {
    let line = |item: &Value| {
        let present = fields.iter().filter(|field| !item[field].is_null());
        Value::from(present.map(|&f| (f.to_owned(), item[f].clone())).collect::<Map<_, _>>())
    };
    let lines: Vec<_> = items.into_iter().map(|item| line(item).to_string()).collect();
    if lines.is_empty() { if_none.to_owned() } else { lines.join("\n") }
}

/// Relative folders are passed over: in a cloned repository they would find its programs.
pub(crate) fn find_program(name: &str, folders: &OsStr) -> Option<PathBuf> {
    let file = format!("{name}{}", env::consts::EXE_SUFFIX);
    let folders = env::split_paths(folders).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(&file)).find(|path| is_program(path))
}

fn is_program(path: &Path) -> bool {
    let runs = |mode: u32| mode & 0o111 != 0;
    path.metadata()
        .is_ok_and(|file| file.is_file() && crate::files::disk::mode(&file).is_none_or(runs))
}
