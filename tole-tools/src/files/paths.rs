//! Finding the file that a call names, and planning to read it.

use std::path::Path;

use serde_json::{Value, json};
use tole_core::{Permit, Plan, Risk, Rule, ToolContext, ToolError};
use tole_shell::{Boundary, Located};

const PATH_BYTES_MAX: usize = 4096;

pub(super) fn locate(
    boundary: &Boundary,
    path: &str,
    context: &ToolContext<'_>,
) -> Result<Located, ToolError> {
    if path.len() > PATH_BYTES_MAX || path.contains('\0') {
        return Err(ToolError::new(format!(
            "A path has at most {PATH_BYTES_MAX} bytes, and no NUL character."
        )));
    }
    Ok(boundary.locate(context.workspace(), if path.is_empty() { "." } else { path }))
}

/// Whether reading needs no approval.
pub(crate) fn is_open(file: &Located) -> bool {
    file.inside && !file.secret && !file.protected
}

/// The key under which a file's hash is marked once the model knows its text.
pub(super) fn mark_key(path: &Path) -> String {
    format!("file:{}", path.display())
}

/// The plan of a call that only looks at `file`. It touches nothing, so it reveals nothing.
pub(super) fn plan_to_read(tool: &str, file: &Located, title: String) -> Plan {
    Plan::new(Risk::ReadOnly, title, "it only reads")
        .part(file.read_part())
        .suggest(Rule::exact(tool, &file.subject))
        .memo(resolved(file))
}

/// Locates a path anew, and refuses if a link now leads somewhere that the gate has not judged.
pub(super) fn relocate(
    boundary: &Boundary,
    path: &str,
    permit: &Permit<'_>,
    context: &ToolContext<'_>,
) -> Result<Located, ToolError> {
    as_judged(locate(boundary, path, context)?, path, permit)
}

pub(super) fn as_judged(
    file: Located,
    path: &str,
    permit: &Permit<'_>,
) -> Result<Located, ToolError> {
    if permit.memo() != Some(&resolved(&file)) {
        return Err(ToolError::new(format!("{path} leads somewhere else now. Call again.")));
    }
    Ok(file)
}

pub(super) fn resolved(file: &Located) -> Value {
    json!({ "path": file.subject })
}
