//! Running a flow's imports, tests and samples: for a draft behind the gate, or for its owner.

use std::{
    collections::BTreeSet,
    fmt::Write,
    path::Path,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{
    Cancel, Output, Permit, Plan, Preview, Risk, Secrets, Tool, ToolContext, ToolError, ToolSpec,
};

use super::{
    brief::{DraftFiles, RemoteTools},
    draft::{self, COPIES},
    rehearsal::{CALL_TIMEOUT, Rehearsal},
    review, samples,
};
use crate::{
    Error, Flow, Kind, Runner,
    history::{OUTPUT_FIELD, TRY_DRAFT},
    python::{Role, Worker},
    retry::AttemptError,
    run::Unfinished,
    services::Services,
};

const TIMEOUT: Duration = Duration::from_secs(120);

/// What running a flow's tests and samples showed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tested {
    /// How many tests passed.
    pub tests_passed: usize,
    /// How many samples did.
    pub samples_passed: usize,
    /// A guess at the tokens of a run like the first sample.
    pub run_tokens: Option<u64>,
    /// Each failure.
    pub problems: Vec<String>,
}

impl Runner {
    /// Runs the `tests/test_*.py` and the `tests/samples.json` beside a flow, in the sandbox of its
    /// pure functions. It makes no call and asks no model.
    pub fn test(&self, flow: &Flow, cancel: &Cancel) -> Result<Tested, Error> {
        let folder = Path::new(&flow.sources.folder);
        let mut files = draft::own_files(folder)?;
        files.extend(draft::edited_files(folder)?);
        files.extend(flow.sources.files().map(|(path, text)| (path.to_owned(), text.to_owned())));
        let flow = review::load(&files, &flow.sources.folder)?;
        let samples = files.get(samples::FILE).map(|text| samples::parse(Some(text)));
        let samples = samples.transpose().map_err(Error::Refused)?.unwrap_or_default();
        let mut worker =
            self.services.worker(&flow.sources, folder, Role::Pure, &Secrets::default());
        let tested = Tested::run(&flow, &samples, &RemoteTools::new(), &mut worker, cancel);
        let mut tested = tested.map_err(Error::NoPython)?;
        tested.problems.extend(samples::mistakes(&flow, &samples));
        if tested == Tested::default() {
            let why = format!("`{}` has no tests/test_*.py and no {}", flow.name(), samples::FILE);
            return Err(Error::Refused(why));
        }
        Ok(tested)
    }
}

pub(super) struct TryDraft {
    spec: ToolSpec,
    services: Services,
    remote: RemoteTools,
    unfinished: Unfinished,
}

impl TryDraft {
    pub(super) fn new(services: &Services, remote: &RemoteTools, unfinished: &Unfinished) -> Self {
        let spec = ToolSpec::new(
            TRY_DRAFT,
            "Runs the tests and samples of a draft.",
            DraftFiles::schema(),
        );
        Self {
            spec,
            services: services.clone(),
            remote: remote.clone(),
            unfinished: unfinished.clone(),
        }
    }
}

impl Tool for TryDraft {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let DraftFiles { files, .. } = self.spec.parse(arguments)?;
        let mut paths = Vec::new();
        let mut code = String::new();
        for (path, text) in files.iter().filter(|(path, _)| path.ends_with(".py")) {
            let _ = write!(code, "# {path}\n{}\n\n", text.trim_end());
            paths.push(&**path);
        }
        // The sandbox stops writes, but neither reads nor the network.
        let plan = Plan::new(Risk::Write, paths.join(", "), "it runs Python that a model wrote");
        Ok(plan.preview(Preview::Text(code.trim_end().to_owned())))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let DraftFiles { folder, files } = self.spec.parse(permit.arguments())?;
        let flow = review::load(&files, &folder)?;
        let samples = samples::parse(files.get(samples::FILE)).map_err(ToolError::new)?;
        let mut worker =
            self.services.worker(&flow.sources, context.workspace(), Role::Pure, context.secrets());
        let trial = Tested::run(&flow, &samples, &self.remote, &mut worker, context.cancel());
        if context.cancel().is_cancelled() {
            return Ok(self
                .unfinished
                .report(permit.call(), AttemptError::permanent("It was interrupted.")));
        }
        let trial = trial.map_err(ToolError::new)?;
        let Tested { tests_passed, samples_passed, problems, .. } = &trial;
        let mut text =
            format!("Passed: {tests_passed} of the tests, {samples_passed} of the samples.");
        text.extend(problems.iter().flat_map(|problem| ["\n", problem]));
        Ok(Output::ok(text).details(json!({OUTPUT_FIELD: trial})))
    }
}

impl Tested {
    fn run(
        flow: &Flow,
        samples: &[samples::Sample],
        remote: &RemoteTools,
        worker: &mut Worker,
        cancel: &Cancel,
    ) -> Result<Self, String> {
        let mut trial = Self::default();
        let began = Instant::now();
        let has_time = || !cancel.is_cancelled() && began.elapsed() < TIMEOUT;
        let outlines = worker.outlines(cancel)?;
        let mut call = |function| worker.call(function, &json!({}), Some(CALL_TIMEOUT), cancel);
        // Every module has a `__dir__`, so calling that is importing the module.
        // A skill's script may do its work when it is imported, so that is left to those who use it.
        let modules = outlines.keys().filter(|path| !path.starts_with(COPIES));
        for path in modules.take_while(|_| has_time()) {
            let failure = call((path, "__dir__")).err();
            trial.problems.extend(failure.map(|f| format!("importing {path}: {}", f.message)));
        }
        if !trial.problems.is_empty() {
            return Ok(trial);
        }
        for (path, name) in review::tests(&outlines).take_while(|_| has_time()) {
            match call((path, name)) {
                Ok(Value::Null) => trial.tests_passed += 1,
                Ok(_) => trial.problems.push(format!("{path}:{name} returns; it must assert")),
                Err(failure) => trial.problems.push(format!("{name} failed: {}", failure.message)),
            }
        }
        let mut rehearsal =
            Rehearsal { flow, remote, worker, cancel, ran: BTreeSet::new(), model_bytes: 0 };
        for (number, sample) in (1..).zip(samples).take_while(|_| has_time()) {
            match rehearsal.run(sample) {
                Ok(tokens) => {
                    trial.samples_passed += 1;
                    trial.run_tokens.get_or_insert(tokens);
                }
                Err(all) => {
                    trial.problems.extend(all.iter().map(|why| format!("sample {number}: {why}")));
                }
            }
        }
        if !has_time() {
            trial.problems.push(format!("the tests and samples took over {TIMEOUT:?} in all"));
        } else if trial.problems.is_empty() && !samples.is_empty() {
            let pure = flow.pipeline.scheduled().filter(|node| node.kind == Kind::PureFunction);
            let idle = pure.filter(|node| !rehearsal.ran.contains(&*node.id));
            trial.problems.extend(idle.map(|node| format!("no sample runs `{}`", node.id)));
        }
        Ok(trial)
    }
}
