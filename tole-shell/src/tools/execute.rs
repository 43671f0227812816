//! Running a call that the gate has allowed, and wording its result.

use std::{io, path::Path, time::Duration};

use serde_json::json;
use tole_core::{Output, Permit, Risk, ToolContext, ToolError};

use super::escalation::{self, Explanation};
use crate::{
    boundary::{Boundary, resolve},
    judge::without_repository_programs,
    process::{Exit, Finished, Program, Report, Watcher},
    sandbox::{Call, Confinement, Obstacle, Request, SandboxLevel},
};

pub(super) const TIMEOUT: Duration = Duration::from_secs(120);
const OUTPUT_BYTES_MAX: usize = 32 << 10;
/// Linux takes no longer argument, and the command is one.
const COMMAND_BYTES_MAX: usize = (128 << 10) - 1;

pub(super) fn check_text(what: &str, text: &str) -> Result<(), ToolError> {
    if text.len() > COMMAND_BYTES_MAX {
        let advice = "Put long text in a file, and name the file.";
        return Err(ToolError::new(format!("The {what} must stay under 128 KiB. {advice}")));
    }
    if text.contains('\0') {
        return Err(ToolError::new(format!("The {what} cannot hold a NUL character.")));
    }
    Ok(())
}

/// A command that is ready to run.
pub(super) struct Execution<'a> {
    /// The program, as an error names it.
    pub(super) name: &'a str,
    /// The command, as a person would type it.
    pub(super) line: &'a str,
    pub(super) program: Program,
    pub(super) timeout: Duration,
    pub(super) boundary: &'a Boundary,
}

impl Execution<'_> {
    /// Runs it, confined unless a person saw it.
    pub(super) fn run(
        self,
        permit: &Permit<'_>,
        context: &ToolContext<'_>,
    ) -> Result<Output, ToolError> {
        let only_reads = permit.risk() == Risk::ReadOnly;
        let confinement = match (permit.seen_by_person(), only_reads) {
            (true, _) => Confinement::None,
            (false, true) => Confinement::ReadOnly,
            (false, false) => Confinement::Workspace,
        };
        let workspace = resolve(context.workspace());
        self.check_background(&workspace, context);
        let report = self.start(confinement, permit, context)?;
        if confinement == Confinement::None && !only_reads {
            // The person allowed whatever it did to hooks.
            self.boundary.leftovers().background.iter_mut().for_each(|tree| tree.accept_git());
        }

        let mut notes = self.notes_on_exit(&report.finished, only_reads);
        let explanation = explain(&report, only_reads, &workspace, &mut notes);
        if let Some(explanation) = &explanation {
            context.warn(&explanation.for_person(self.line));
            notes.push(explanation.for_model());
        }
        let Report { finished, sandbox, .. } = report;
        if sandbox.as_ref().is_some_and(|sandbox| sandbox.search_truncated) {
            context.warn(
                "the workspace is too large to search, so its deepest secret files are not hidden",
            );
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
        let output = match finished.exit {
            Exit::Code(code) => output.exit_code(code),
            _ => output,
        };
        let level = sandbox.map_or(SandboxLevel::None, |sandbox| sandbox.level);
        let output = output.sandbox(level.as_str()).details(json!({
            "exit": finished.exit,
            "confinement": confinement,
            "sandboxed": finished.sandboxed,
        }));
        // A command that had to run unconfined would only be stopped halfway the next time.
        let earlier = escalation::stopped_because(self.line, context);
        let cause = explanation.as_ref().map(|explanation| &*explanation.cause).or(earlier);
        Ok(escalation::mark(output, self.line, cause, context))
    }

    fn start(
        &self,
        confinement: Confinement,
        permit: &Permit<'_>,
        context: &ToolContext<'_>,
    ) -> Result<Report, ToolError> {
        let request = request(self.line, permit, context);
        let program = self.program.clone();
        let only_reads = permit.risk() == Risk::ReadOnly;
        let program = if only_reads { without_repository_programs(program) } else { program };
        let program =
            program.timeout(self.timeout).merge_output().output_bytes_max(OUTPUT_BYTES_MAX);
        let program = program.confine(confinement).request(request);
        let watcher =
            Watcher { secrets: context.secrets(), on_output: &|text| context.progress(text) };
        let started = program.run_watched(
            self.boundary,
            context.workspace(),
            context.cancel(),
            Some(watcher),
        );
        started.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                ToolError::new(format!("{} is not installed, or not on the PATH.", self.name))
            }
            _ => ToolError::new(format!("{} could not be started: {error}.", self.name)),
        })
    }

    /// Undoes what earlier commands have since done to hooks from the background.
    fn check_background(&self, workspace: &Path, context: &ToolContext<'_>) {
        let mut restored = Vec::new();
        self.boundary.leftovers().background.retain_mut(|tree| {
            let is_alive = tree.is_alive();
            restored.extend(tree.restore_git());
            is_alive
        });
        if !restored.is_empty() {
            let cause = Explanation::of_restored(&restored, workspace).cause;
            context.warn(&format!("while a command ran in the background, {cause}"));
        }
    }

    fn notes_on_exit(&self, finished: &Finished, only_reads: bool) -> Vec<String> {
        let exit = match finished.exit {
            Exit::Code(0) if finished.stdout.is_empty() => {
                Some("exit code 0, no output".to_owned())
            }
            Exit::Code(0) => None,
            Exit::TimedOut => {
                Some(format!("timed out after {} s, and was stopped", self.timeout.as_secs()))
            }
            Exit::Cancelled if !only_reads => {
                Some("interrupted: its outcome is unknown".to_owned())
            }
            exit => Some(exit.to_string()),
        };
        let background = "what it started in the background runs until tole exits";
        exit.into_iter().chain(finished.background.then(|| background.to_owned())).collect()
    }
}

/// What the sandbox is told of a call.
fn request(line: &str, permit: &Permit<'_>, context: &ToolContext<'_>) -> Request {
    let footprint = permit.footprint();
    let commands = footprint.commands.iter().cloned().chain(footprint.opaque.then(Vec::new));
    let is_redirect = |file: &&std::path::PathBuf| {
        let mut targets =
            line.split('>').skip(1).map(|rest| rest.trim_start_matches([' ', '"', '\'']));
        targets.any(|target| target.starts_with(&*file.to_string_lossy()))
    };
    Request {
        calls: commands.map(|words| Call { words }).collect(),
        only_reads: permit.risk() == Risk::ReadOnly && !footprint.opaque,
        reader_needs_network: !footprint.offline,
        reader_needs_temp: true,
        is_trusted: false,
        opened: footprint.secrets_opened.clone(),
        passed: footprint.secrets_passed.clone(),
        redirects: footprint.written.iter().filter(is_redirect).cloned().collect(),
        policy: context.policy(),
    }
}

/// What the person must hear of the sandbox. What concerns only the model goes into `notes`.
fn explain(
    report: &Report,
    only_reads: bool,
    workspace: &Path,
    notes: &mut Vec<String>,
) -> Option<Explanation> {
    let sandbox = report.sandbox.as_ref()?;
    let failed = !report.finished.succeeded();
    if let Some(program) = sandbox.withheld_from.as_ref().filter(|_| failed) {
        notes
            .push(format!("if `{program}` lacked its credentials, run it in a command of its own"));
    }
    if !report.restored.is_empty() {
        return Some(Explanation::of_restored(&report.restored, workspace));
    }
    // A script may carry on after a refusal, but a reader that succeeded was only quoting one.
    if only_reads && !failed {
        return None;
    }
    match sandbox.obstacle(&report.finished.stdout)? {
        // A search that passed over a secret file has done what it was meant to.
        Obstacle::Secret(path) if only_reads => {
            notes.push(format!(
                "{} may hold secrets, and is hidden",
                escalation::shown(&path, workspace)
            ));
            None
        }
        obstacle => Some(Explanation::of_obstacle(&obstacle, workspace)),
    }
}
