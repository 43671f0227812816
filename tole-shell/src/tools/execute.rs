//! Running a call that the gate has allowed, and wording its result.

use std::{
    io,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::json;
use tole_core::{Output, Permit, Risk, ToolContext, ToolError};

use super::escalation::{self, Explanation};
use crate::{
    boundary::Boundary,
    jobs::{Ending, Handover, Job, Jobs, RUNNING_MAX, Transcript},
    judge::without_repository_programs,
    process::{Exit, Program, Started},
    resolve::resolve,
    sandbox::{Call, Confinement, Obstacle, Request, Sandbox, SandboxLevel},
};

/// The programs whose output is, as a rule, a stranger's text.
const WEB_CLIENTS: [&str; 9] = ["curl", "gh", "glab", "http", "https", "lynx", "w3m", "wget", "xh"];
const TIMEOUT: Duration = Duration::from_secs(120);
/// How long a job is watched at its start, so that the result shows an early failure.
const JOB_START: Duration = Duration::from_secs(1);
/// What outlasts its shell by this much becomes a job.
const LINGER: Duration = Duration::from_millis(200);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);
/// Holds the last id that the session gave out, so that a fork does not give it out again.
const LAST_ID_MARK: &str = "job.last";
/// Linux takes no longer argument, and the command is one.
pub(super) const COMMAND_BYTES_MAX: usize = (128 << 10) - 1;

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

/// How long a command's processes live.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// They end with the program.
    Program,
    /// What the shell leaves running becomes a job.
    Shell,
    /// It is a job from the start.
    Job,
}

/// A command that is ready to run.
pub(super) struct Execution<'a> {
    /// The program, as an error names it.
    pub(super) name: &'a str,
    /// The command, as a person would type it.
    pub(super) line: &'a str,
    pub(super) program: Program,
    /// The time that the call asked for. Without it, a job has no limit.
    pub(super) timeout: Option<Duration>,
    pub(super) kind: Kind,
    pub(super) boundary: &'a Boundary,
    pub(super) jobs: &'a Jobs,
}

/// How far a command had come when its call returned.
#[derive(Default)]
struct Outcome {
    /// `None` if its shell still runs.
    exit: Option<Exit>,
    /// Whether it goes on as a job.
    is_job: bool,
    explanation: Option<Explanation>,
    /// What the model is told after the output.
    notes: Vec<String>,
}

impl Execution<'_> {
    /// Runs it, confined unless a person saw it.
    pub(super) fn run(
        self,
        permit: &Permit<'_>,
        context: &ToolContext<'_>,
    ) -> Result<Output, ToolError> {
        let session = context.session();
        let only_reads = permit.risk() == Risk::ReadOnly;
        let confinement = match (permit.seen_by_person(), only_reads) {
            (true, _) => Confinement::None,
            (false, true) => Confinement::ReadOnly,
            (false, false) => Confinement::Workspace,
        };
        self.restore_git_of_jobs(context);
        // The person allows whatever such a command does to hooks.
        let is_approved = confinement == Confinement::None && !only_reads;
        let _pause = is_approved.then(|| self.jobs.pause_git_guards());
        let earlier_cause = escalation::stopped_because(self.line, self.jobs, context);

        let last_id = context.mark(LAST_ID_MARK).and_then(|id| id.parse().ok());
        let transcript = self.jobs.begin_command(session, last_id, context.secrets());
        let started = self.start(confinement, &transcript, permit, context)?;
        let level = started.sandbox.as_ref().map_or(SandboxLevel::None, |sandbox| sandbox.level);
        let mut outcome = self.follow(started, &transcript, only_reads, context)?;
        if let Some(explanation) = &outcome.explanation {
            context.warn(&explanation.for_person(self.line));
            outcome.notes.push(explanation.for_model());
        }

        let mut details = json!({
            "exit": outcome.exit,
            "confinement": confinement,
            "sandboxed": level != SandboxLevel::None,
            "output_bytes": transcript.total_bytes(),
        });
        let mut output = self.word(&outcome, &transcript, only_reads);
        if let Some(id) = transcript.id() {
            details["job"] = id.into();
            output = output.mark(LAST_ID_MARK, id.to_string());
        }
        if permit.footprint().programs.iter().any(|name| WEB_CLIENTS.contains(&name.as_str())) {
            output = output.untrusted();
        }
        let output = output.sandbox(level.as_str()).details(details);
        // A command that had to run unconfined would only be stopped halfway the next time.
        let cause = outcome.explanation.map(|explanation| explanation.cause).or(earlier_cause);
        Ok(escalation::mark(output, self.line, cause.as_deref(), context))
    }

    fn start(
        &self,
        confinement: Confinement,
        transcript: &Transcript,
        permit: &Permit<'_>,
        context: &ToolContext<'_>,
    ) -> Result<Started, ToolError> {
        let mut program =
            self.program.clone().confine(confinement).request(request(self.line, permit, context));
        if permit.risk() == Risk::ReadOnly {
            program = without_repository_programs(program);
        }
        if self.kind == Kind::Job {
            program = program.follow_daemons();
        }
        let transcript = transcript.clone();
        let sink = move |bytes: &[u8]| transcript.push(bytes);
        let started = program.start(self.boundary, context.workspace(), context.secrets(), sink);
        let started = started.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                ToolError::new(format!("{} is not installed, or not on the PATH.", self.name))
            }
            _ => ToolError::new(format!("{} could not be started: {error}.", self.name)),
        })?;
        if started.sandbox.as_ref().is_some_and(|sandbox| sandbox.search_truncated) {
            context.warn(
                "the workspace is too large to search, so its deepest secret files are not hidden",
            );
        }
        Ok(started)
    }

    /// Shows the output until the command ends, or becomes a job.
    fn follow(
        &self,
        started: Started,
        transcript: &Transcript,
        only_reads: bool,
        context: &ToolContext<'_>,
    ) -> Result<Outcome, ToolError> {
        let Started { mut running, reader, sandbox } = started;
        let began = Instant::now();
        let show = || {
            let text = transcript.take_unshown();
            if !text.is_empty() {
                context.progress(&text);
            }
        };
        let mut shown_at = began;
        let show_at_intervals = || {
            if shown_at.elapsed() >= PROGRESS_INTERVAL {
                show();
                shown_at = Instant::now();
            }
        };
        let time = if self.kind == Kind::Job { JOB_START } else { self.timeout.unwrap_or(TIMEOUT) };
        let exit =
            running.watch(time, context.cancel(), show_at_intervals).unwrap_or(Exit::UNKNOWN);
        let goes_on = match exit {
            Exit::TimedOut => self.kind == Kind::Job,
            Exit::Code(_) => self.kind != Kind::Program && running.outlasts(LINGER),
            _ => false,
        };

        let mut outcome = Outcome { exit: Some(exit), ..Outcome::default() };
        if goes_on && !self.jobs.is_full(context.session()) {
            show();
            outcome.exit = outcome.exit.filter(|exit| *exit != Exit::TimedOut);
            outcome.is_job = true;
            let git_guard = running.tree.git_guard.as_mut();
            let restored = git_guard.map(|guard| guard.restore()).unwrap_or_default();
            outcome.explain(sandbox.as_ref(), transcript, &restored);
            let handover = Handover {
                command: context.secrets().redact(self.line).into_owned(),
                began,
                timeout: self.timeout.filter(|_| self.kind == Kind::Job),
                running,
                reader,
                transcript: transcript.clone(),
                on_end: Box::new(report_end(sandbox, context)),
            };
            self.jobs.adopt(context.session(), handover)?;
            return Ok(outcome);
        }

        if goes_on || matches!(exit, Exit::TimedOut | Exit::Cancelled) {
            running.stop();
        }
        let restored = running.tree.end();
        reader.wait_for_end();
        if self.kind == Kind::Job {
            outcome.notes.push(format!("job {} has already ended", transcript.keep()));
        }
        transcript.close();
        show();
        outcome.notes.extend(note_on_exit(exit, time, transcript.total_bytes(), only_reads));
        if goes_on {
            let note =
                format!("what it left running was stopped, as {RUNNING_MAX} jobs are running");
            outcome.notes.push(note);
        }
        outcome.explain(sandbox.as_ref(), transcript, &restored);
        Ok(outcome)
    }

    /// The result for the model: the output, and then a line for each note.
    fn word(&self, outcome: &Outcome, transcript: &Transcript, only_reads: bool) -> Output {
        let clipped = transcript.clipped();
        let mut output = match outcome.exit {
            None | Some(Exit::Code(0)) => Output::ok(clipped.text),
            Some(Exit::Cancelled) if !only_reads => Output::unknown(clipped.text),
            Some(_) => Output::error(clipped.text),
        };
        if let Some(Exit::Code(code)) = outcome.exit {
            output = output.exit_code(code);
        }
        let mut notes = Vec::new();
        if let Some(id) = transcript.id() {
            if clipped.left_out_bytes > 0 {
                notes.push(match transcript.failure() {
                    None => format!(
                        "to read what was left out, call job with id {id}, action output and offset {}",
                        clipped.left_out_from
                    ),
                    Some(cause) => format!("what was left out could not be kept: {cause}"),
                });
            }
            if outcome.is_job {
                output = output.background(format!("job {id}: {}", self.line));
                let failure = outcome.exit.filter(|exit| *exit != Exit::Code(0));
                notes.extend(failure.map(|exit| exit.to_string()));
                let what = if outcome.exit.is_some() { "what it left running" } else { "it" };
                notes.push(format!(
                    "{what} goes on in the background as job {id}, and you will be told when it ends"
                ));
            }
        }
        let notes = notes.iter().chain(&outcome.notes);
        notes.fold(output, |output, note| output.append(&format!("[{note}]")))
    }

    /// Undoes what jobs have since done to hooks.
    fn restore_git_of_jobs(&self, context: &ToolContext<'_>) {
        let restored = self.jobs.restore_git(context.session());
        if !restored.is_empty() {
            let cause = Explanation::of_restored(&restored, &resolve(context.workspace())).cause;
            context.warn(&format!("while a job ran in the background, {cause}"));
        }
    }
}

impl Outcome {
    /// Finds out what the sandbox did to the command.
    fn explain(
        &mut self,
        sandbox: Option<&Sandbox>,
        transcript: &Transcript,
        restored: &[PathBuf],
    ) {
        let Some(sandbox) = sandbox else { return };
        let failed = self.exit.is_some_and(|exit| exit != Exit::Code(0));
        let text = transcript.clipped().text;
        if let Some(program) = sandbox.withheld_from.as_ref().filter(|_| failed) {
            let note =
                format!("if `{program}` lacked its credentials, run it in a command of its own");
            self.notes.push(note);
        }
        self.explanation = Explanation::find(sandbox, &text, restored, failed);
        if failed
            && self.explanation.is_none()
            && let Some(Obstacle::Secret(path)) = sandbox.obstacle(&text)
        {
            let path = escalation::shown(&path, &sandbox.workspace);
            self.notes.push(format!("{path} may hold secrets, and is hidden"));
        }
    }
}

fn note_on_exit(exit: Exit, time: Duration, output_bytes: u64, only_reads: bool) -> Option<String> {
    match exit {
        Exit::Code(0) if output_bytes == 0 => Some("exit code 0, no output".to_owned()),
        Exit::Code(0) => None,
        Exit::TimedOut => Some(format!("timed out after {} s, and was stopped", time.as_secs())),
        Exit::Cancelled if !only_reads => Some("interrupted: its outcome is unknown".to_owned()),
        exit => Some(exit.to_string()),
    }
}

/// What tells the session of a job's end. The sandbox has to last until then.
fn report_end(
    sandbox: Option<Sandbox>,
    context: &ToolContext<'_>,
) -> impl FnOnce(&Job, Ending) -> Option<String> + Send + use<> {
    let notifier = context.job_notifier();
    move |job, ending| {
        let failed = job.exit != Some(Exit::Code(0));
        let explanation = sandbox.and_then(|sandbox| {
            Explanation::find(&sandbox, &ending.output, &ending.restored, failed)
        });
        // Its output stays out of this, since the model takes a notice for tole's own words.
        let mut text = format!("Ended in the background: {job}");
        if let Some(Explanation { cause, .. }) = &explanation {
            text += &format!("; {cause}. Starting it again next asks whether to run it unconfined");
        }
        notifier.ended(text);
        explanation.map(|explanation| explanation.cause)
    }
}

/// What the sandbox is told of a call.
fn request(line: &str, permit: &Permit<'_>, context: &ToolContext<'_>) -> Request {
    let footprint = permit.footprint();
    let commands = footprint.commands.iter().cloned().chain(footprint.opaque.then(Vec::new));
    let is_redirect = |file: &&PathBuf| {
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
