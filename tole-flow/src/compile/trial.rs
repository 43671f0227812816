//! The gated call that runs a draft's Python: its imports, its tests and its samples.

use std::{
    collections::BTreeSet,
    fmt::Write,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{
    Cancel, Output, Permit, Plan, Preview, Risk, Tool, ToolContext, ToolError, ToolSpec,
};
use tole_shell::Confinement;

use super::{
    Job, review,
    samples::{self, CALL_TIMEOUT, Rehearsal},
};
use crate::{
    Flow, Kind, Runner,
    python::Worker,
    run::external::{OUTPUT, UNFINISHED},
};

pub(super) const NAME: &str = "try_draft";
const TIMEOUT: Duration = Duration::from_secs(120);

/// What running a draft showed.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Trial {
    pub(super) tests_passed: usize,
    pub(super) samples_passed: usize,
    /// A guess at the tokens of a run like the first sample.
    pub(super) run_tokens: Option<u64>,
    pub(super) problems: Vec<String>,
}

pub(super) struct TryDraft {
    spec: ToolSpec,
    runner: Runner,
}

impl TryDraft {
    pub(super) fn new(runner: &Runner) -> Self {
        let spec = ToolSpec::new(NAME, "Runs the tests and samples of a draft.", Job::schema());
        Self { spec, runner: runner.clone() }
    }
}

impl Tool for TryDraft {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Job { files, .. } = self.spec.parse(arguments)?;
        let (mut paths, mut code) = (Vec::new(), String::new());
        for (path, text) in files.iter().filter(|(path, _)| path.ends_with(".py")) {
            let _ = write!(code, "# {path}\n{}\n\n", text.trim_end());
            paths.push(&**path);
        }
        // The sandbox stops writes, but neither reads nor the network.
        let plan = Plan::new(Risk::Write, paths.join(", "), "it runs Python that a model wrote");
        Ok(plan.preview(Preview::Text(code.trim_end().to_owned())))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Job { folder, files } = self.spec.parse(permit.arguments())?;
        let flow = review::load(&files, &folder)?;
        let samples = samples::parse(files.get(samples::FILE)).map_err(ToolError::new)?;
        let mut worker =
            self.runner.worker(&flow.sources, context.workspace(), Confinement::ReadOnly);
        let trial = Trial::run(&flow, &samples, &mut worker, context.cancel());
        if context.cancel().is_cancelled() {
            return Ok(Output::error("It was interrupted.").details(json!({UNFINISHED: true})));
        }
        let trial = trial.map_err(ToolError::new)?;
        let Trial { tests_passed, samples_passed, problems, .. } = &trial;
        let mut text =
            format!("Passed: {tests_passed} of the tests, {samples_passed} of the samples.");
        text.extend(problems.iter().flat_map(|problem| ["\n", problem]));
        Ok(Output::ok(text).details(json!({OUTPUT: trial})))
    }
}

impl Trial {
    fn run(
        flow: &Flow,
        samples: &[samples::Sample],
        worker: &mut Worker,
        cancel: &Cancel,
    ) -> Result<Self, String> {
        let (mut trial, began) = (Self::default(), Instant::now());
        let goes_on = || !cancel.is_cancelled() && began.elapsed() < TIMEOUT;
        let outlines = worker.outlines(cancel)?;
        let mut call = |function| worker.call(function, &json!({}), Some(CALL_TIMEOUT), cancel);
        // Every module has a `__dir__`, so calling that is importing the module.
        for path in outlines.keys().take_while(|_| goes_on()) {
            let failure = call((path, "__dir__")).err();
            trial.problems.extend(failure.map(|f| format!("importing {path}: {}", f.message)));
        }
        if !trial.problems.is_empty() {
            return Ok(trial);
        }
        for (path, name) in review::tests(&outlines).take_while(|_| goes_on()) {
            match call((path, name)) {
                Ok(Value::Null) => trial.tests_passed += 1,
                Ok(_) => trial.problems.push(format!("{path}:{name} returns; it must assert")),
                Err(failure) => trial.problems.push(format!("{name} failed: {}", failure.message)),
            }
        }
        let mut rehearsal =
            Rehearsal { flow, worker, cancel, ran: BTreeSet::new(), model_bytes: 0 };
        for (number, sample) in (1..).zip(samples).take_while(|_| goes_on()) {
            match rehearsal.run(sample) {
                Ok(tokens) => {
                    trial.samples_passed += 1;
                    trial.run_tokens.get_or_insert(tokens);
                }
                Err(why) => trial.problems.push(format!("sample {number}: {why}")),
            }
        }
        if !goes_on() {
            trial.problems.push(format!("the tests and samples took over {TIMEOUT:?} in all"));
        } else if trial.problems.is_empty() {
            let pure = flow.pipeline.scheduled().filter(|node| node.kind == Kind::PureFunction);
            let idle = pure.filter(|node| !rehearsal.ran.contains(&*node.id));
            trial.problems.extend(idle.map(|node| format!("no sample runs `{}`", node.id)));
        }
        Ok(trial)
    }
}
