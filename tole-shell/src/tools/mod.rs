//! The tools that run commands.

mod program_tools;
mod run_command;

use std::{io, time::Duration};

pub use program_tools::{Gh, Git};
pub use run_command::RunCommand;
use serde_json::json;
use tole_core::{Output, Permit, Risk, ToolContext, ToolError};

use crate::{Boundary, Confinement, Exit, Program, judge::without_repository_programs};

const TIMEOUT: Duration = Duration::from_secs(120);
const OUTPUT_BYTES_MAX: usize = 32 << 10;
/// Linux takes no longer argument, and the command is one.
const COMMAND_BYTES_MAX: usize = (128 << 10) - 1;

fn check_text(what: &str, text: &str) -> Result<(), ToolError> {
    if text.len() > COMMAND_BYTES_MAX {
        let advice = "Put long text in a file, and name the file.";
        return Err(ToolError::new(format!("The {what} must stay under 128 KiB. {advice}")));
    }
    if text.contains('\0') {
        return Err(ToolError::new(format!("The {what} cannot hold a NUL character.")));
    }
    Ok(())
}

/// Runs an allowed call, confined unless a person saw it, and words the result for the model.
fn run(
    name: &str,
    program: Program,
    timeout: Duration,
    boundary: &Boundary,
    permit: &Permit<'_>,
    context: &ToolContext<'_>,
) -> Result<Output, ToolError> {
    let only_reads = permit.risk() == Risk::ReadOnly;
    let confinement = match (permit.seen_by_person(), only_reads) {
        (true, _) => Confinement::None,
        (false, true) => Confinement::ReadOnly,
        (false, false) => Confinement::Workspace,
    };
    let program = if only_reads { without_repository_programs(program) } else { program };
    let program = program.timeout(timeout).merge_output().output_bytes_max(OUTPUT_BYTES_MAX);
    let started = program.confine(confinement).run(boundary, context.workspace(), context.cancel());
    let finished = started.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            ToolError::new(format!("{name} is not installed, or not on the PATH."))
        }
        _ => ToolError::new(format!("{name} could not be started: {error}.")),
    })?;

    let mut notes = Vec::new();
    match finished.exit {
        Exit::Code(0) if finished.stdout.is_empty() => {
            notes.push("exit code 0, no output".to_owned())
        }
        Exit::Code(0) => {}
        Exit::TimedOut => {
            notes.push(format!("timed out after {} s, and was stopped", timeout.as_secs()))
        }
        Exit::Cancelled if !only_reads => {
            notes.push("interrupted: its outcome is unknown".to_owned())
        }
        exit => notes.push(exit.to_string()),
    }
    if finished.background {
        notes.push("what it started in the background runs until tole exits".to_owned());
    }
    if finished.sandboxed && finished.stdout.contains("Permission denied") && !finished.succeeded()
    {
        let reach =
            if only_reads { "nothing" } else { "only the workspace and the temporary folder" };
        notes.push(format!("no person saw this command, so its sandbox let it write {reach}"));
    }
    let mut text = finished.stdout;
    for note in notes {
        let line_break = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        text += &format!("{line_break}[{note}]");
    }
    let output = match finished.exit {
        Exit::Code(0) => Output::ok(text),
        Exit::Cancelled if !only_reads => Output::unknown(text),
        _ => Output::error(text),
    };
    Ok(output.details(json!({
        "exit": finished.exit,
        "confinement": confinement,
        "sandboxed": finished.sandboxed,
    })))
}
