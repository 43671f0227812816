//! The decorator that takes a snapshot around each command that may change something.

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tole_core::{
    Output, Permit, Plan, Recovery, Risk, SessionId, Tool, ToolContext, ToolError, ToolSpec,
    Verdict,
};

use super::{
    capture::Capture,
    changeset::{Changeset, Node, Prepared},
    name,
    store::Snapshots,
    survey::Survey,
};

/// The survey behind a plan also serves for the snapshot, unless it has had to wait.
const SURVEY_AGE_MAX: Duration = Duration::from_millis(100);
/// How many of the files that one command makes are marked as the session's own.
const MADE_MARKS_MAX: usize = 100;
/// How many changes a result lists. Undo knows the others too.
const RECORDED_CHANGES_MAX: usize = 50_000;

/// A tool whose Write and Destructive calls can be undone.
pub(crate) struct Snapshotted<T> {
    inner: T,
    store: Snapshots,
    /// A session makes one call at a time, and several sessions may share the tool.
    sessions: Mutex<HashMap<SessionId, Progress>>,
}

#[derive(Default)]
struct Progress {
    survey: Option<(Instant, Survey)>,
    /// The plan did not warn that the call cannot be undone.
    promised: bool,
    /// Why the last snapshot failed. Until one succeeds, plans warn of it.
    failure: Option<String>,
    capture: Option<Capture>,
}

impl<T: Tool> Snapshotted<T> {
    pub(crate) fn new(inner: T, store: Snapshots) -> Self {
        Self { inner, store, sessions: Mutex::default() }
    }

    fn update<R>(&self, context: &ToolContext<'_>, change: impl FnOnce(&mut Progress) -> R) -> R {
        change(self.sessions.lock().entry(context.session()).or_default())
    }
}

fn survey(store: &Snapshots, workspace: &Path, plan: &Plan) -> Survey {
    Survey::new(store, workspace, &plan.footprint().written, plan.risk == Risk::Destructive)
}

fn irreversible(plan: Plan, cause: Option<&String>) -> Plan {
    match cause {
        Some(cause) => plan.irreversible(format!("it could not be undone, because {cause}")),
        None => plan,
    }
}

/// A command's plan as a run would have it: with a warning if no snapshot can be taken.
pub(crate) fn with_caps(store: &Snapshots, workspace: &Path, plan: Plan) -> Plan {
    let shortfall = (plan.risk > Risk::ReadOnly).then(|| survey(store, workspace, &plan).shortfall);
    irreversible(plan, shortfall.flatten().as_ref())
}

impl<T: Tool> Tool for Snapshotted<T> {
    fn spec(&self) -> &ToolSpec {
        self.inner.spec()
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let plan = self.inner.plan(arguments, context)?;
        if plan.risk == Risk::ReadOnly {
            return Ok(plan);
        }
        let survey = survey(&self.store, context.workspace(), &plan);
        Ok(self.update(context, |progress| {
            let cause = survey.shortfall.as_ref().or(progress.failure.as_ref());
            progress.promised = cause.is_none();
            let plan = irreversible(plan, cause);
            // While a question is open, the person may well change files.
            let verdict = context.policy().judge(&self.spec().name, &plan, &[]);
            let starts_at_once = matches!(verdict, Verdict::Allow { .. });
            progress.survey = starts_at_once.then(|| (Instant::now(), survey));
            plan
        }))
    }

    fn prepare(&self, plan: &Plan, context: &ToolContext<'_>) -> Result<Option<Value>, ToolError> {
        if plan.risk == Risk::ReadOnly {
            return self.inner.prepare(plan, context);
        }
        let promised = self.update(context, |progress| progress.promised);
        let survey = match self.update(context, |progress| progress.survey.take()) {
            Some((made, survey)) if made.elapsed() < SURVEY_AGE_MAX => survey,
            _ => survey(&self.store, context.workspace(), plan),
        };
        let refusal = |cause: &str| {
            ToolError::new(format!(
                "The command was not run, because it could not have been undone: {cause}. Call \
                 again, and the user will be asked."
            ))
        };
        if let Some(cause) = survey.shortfall.as_ref().filter(|_| promised) {
            return Err(refusal(cause));
        }
        let is_whole = survey.shortfall.is_none();
        let session = context.session();
        match Capture::begin(&self.store, session, context.call(), survey) {
            Ok(capture) => {
                let prepared = serde_json::to_value(Prepared::Snapshot {
                    data_dir: self.store.recorded_dir(),
                    session,
                    workspace: capture.workspace().to_owned(),
                    manifest: capture.manifest,
                    partial: !is_whole,
                })?;
                self.update(context, |progress| {
                    *progress = Progress { capture: Some(capture), ..Progress::default() };
                });
                Ok(Some(prepared))
            }
            Err(error) => {
                let cause = format!("no snapshot can be stored ({error})");
                let outcome = if promised { Err(refusal(&cause)) } else { Ok(None) };
                self.update(context, |progress| {
                    *progress = Progress { failure: Some(cause), ..Progress::default() };
                });
                outcome
            }
        }
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let progress =
            context.prepared().and_then(|_| self.sessions.lock().remove(&context.session()));
        let Some(capture) = progress.and_then(|progress| progress.capture) else {
            return self.inner.run(permit, context);
        };
        let output = capture.watch(|| self.inner.run(permit, context));
        let output = output.unwrap_or_else(|error| Output::error(error.to_string()));
        Ok(match capture.finish() {
            Ok(changeset) => with_changes(output, &changeset, context),
            Err(error) => {
                context.warn(&format!("cannot record which files the command changed: {error}"));
                output
            }
        })
    }

    fn recover(&self, memo: Option<&Value>, context: &ToolContext<'_>) -> Recovery {
        let changeset = || {
            let call = context.call();
            let Prepared::Snapshot { session, workspace, manifest, .. } =
                Prepared::deserialize(context.prepared()?).ok()?
            else {
                return None;
            };
            let finish =
                || Capture::reopen(&self.store, session, call, &workspace, manifest)?.finish().ok();
            self.store.changeset(session, call).or_else(finish)
        };
        match (self.inner.recover(memo, context), changeset()) {
            (Recovery::Unknown, Some(changeset)) => {
                let output = Output::unknown(evidence(&changeset));
                Recovery::Evidence(with_changes(output, &changeset, context))
            }
            (Recovery::Done(output), Some(changeset)) => {
                Recovery::Done(with_changes(output, &changeset, context))
            }
            (recovery, _) => recovery,
        }
    }
}

fn evidence(changeset: &Changeset) -> String {
    let items = changeset.items();
    if items.is_empty() {
        return "No file in its snapshot differs from before it started.".into();
    }
    let names = name::some_of(items.iter().map(|item| format!("{} ({})", item.name, item.kind)));
    format!("These files differ from before it started: {names}.")
}

/// The key of the mark which says that this session made the file at `path`.
pub(crate) fn made_key(path: &Path) -> String {
    format!("made:{}", path.display())
}

fn with_changes(output: Output, changeset: &Changeset, context: &ToolContext<'_>) -> Output {
    let mut changes = changeset.file_changes();
    changes.truncate(RECORDED_CHANGES_MAX);
    let mut output = output.changes(changes);
    let mut made = 0;
    for item in changeset.items().iter().filter(|item| !item.is_git_folder) {
        let step = &changeset.steps[item.steps[0]];
        let key = made_key(&name::decode(&step.path));
        let is_file = matches!(step.after, Some(Node::File { .. } | Node::Link { .. }));
        if step.before.is_none() && is_file && !step.changed_later && made < MADE_MARKS_MAX {
            made += 1;
            output = output.mark(key, "1");
        } else if step.after.is_none() && context.mark(&key).is_some_and(|mark| !mark.is_empty()) {
            output = output.mark(key, "");
        }
    }
    output
}
