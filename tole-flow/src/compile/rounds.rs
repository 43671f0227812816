//! The rounds of one compilation, and the saving of what the last one left.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;
use serde_json::json;
use tole_core::{Message, Provider, Reply, Request};

use super::{
    brief::{Brief, DraftFiles},
    draft::{self, Draft},
    evidence,
    provenance::{self, Provenance},
    report::{self, Compiled},
    review::{self, Review},
    samples,
    task::task,
    trial::Tested,
};
use crate::{
    Error, Kind, Progress, Stop,
    generated::{Files, hash, relative},
    history::{SAVE_DRAFT, TRY_DRAFT},
    retry::AttemptError,
    run::{Deadline, StepContext, StepError},
    sources::{FILE_NAME, read_text},
    step::Step,
};

/// Where a draft that is not sound goes, if its folder already holds a flow.
const ASIDE: &str = "draft";
const PROBLEMS_MAX: usize = 30;

/// Fills `compiled` in, and returns why it stopped short, if it did.
pub(super) fn run(
    context: &StepContext<'_>,
    provider: &dyn Provider,
    brief: &Brief,
    compiled: &mut Compiled,
) -> Result<Option<Stop>, Error> {
    let mut rounds = Rounds { context, brief, compiled, step: Step::default() };
    let error = rounds.compile(provider).err();
    error.map(|error| error.into_stop(&rounds.step)).transpose()
}

struct Rounds<'a, 'd> {
    context: &'a StepContext<'d>,
    brief: &'a Brief,
    compiled: &'a mut Compiled,
    /// The step in hand, by which the record knows its reply or its call.
    step: Step,
}

impl Rounds<'_, '_> {
    fn compile(&mut self, provider: &dyn Provider) -> Result<(), StepError> {
        let previous = self.brief.previous.as_ref();
        let mut draft = previous.map(|previous| previous.draft.clone()).unwrap_or_default();
        if previous.is_some_and(|previous| previous.changes.is_empty()) {
            return self.describe_unchanged(&draft);
        }
        let mut written = Files::new();
        let mut messages = vec![Message::user(task(self.brief))];
        for round in 0..=self.brief.repairs {
            self.compiled.repairs = round;
            self.step =
                Step::of(if round == 0 { "draft".into() } else { format!("repair_{round}") });
            let is_past = self.context.history.last_exchange(&self.step).is_some();
            let reply = self.ask(provider, &messages)?;
            match draft.revise(&reply, &self.brief.source) {
                Ok(()) => written = self.examine(&draft)?,
                Err(why) => {
                    self.compiled.problems.insert(0, format!("the reply was not used: {why}"))
                }
            }
            let problems = &mut self.compiled.problems;
            problems.dedup();
            if let Some(more @ 2..) = problems.len().checked_sub(PROBLEMS_MAX) {
                problems.splice(PROBLEMS_MAX.., [format!("and {more} more")]);
            }
            let Some(first) = problems.first() else { break };
            if !is_past && round < self.brief.repairs {
                self.context.tell(Progress::retrying(&self.step, first, Duration::ZERO));
            }
            let request = format!(
                "The draft has these problems. Mend their causes, and send only the files that \
                 change.\n\n- {}",
                problems.join("\n- ")
            );
            messages.extend([Reply::text(reply.text).into(), Message::user(request)]);
        }
        self.save(written, &draft)
    }

    fn describe_unchanged(&mut self, draft: &Draft) -> Result<(), StepError> {
        let (written, _) = draft.resolve(&self.brief.source);
        let Review { nodes, stubs, problems } = self.review(&self.as_in_folder(&written), draft)?;
        let compiled = &mut *self.compiled;
        // What a person has made of the flow since is their business, as long as it loads.
        compiled.problems = if nodes.is_empty() { problems } else { Vec::new() };
        compiled.nodes = nodes;
        compiled.stubs = stubs;
        compiled.assumptions.clone_from(&draft.notes.assumptions);
        compiled.folder = Some(self.brief.folder.clone().into());
        compiled.up_to_date = true;
        Ok(())
    }

    fn review(&self, files: &Files, draft: &Draft) -> Result<Review, StepError> {
        let StepContext { services, cancel, .. } = self.context;
        let reviewed = review::review(services, self.brief, (files, &draft.notes.reasons), cancel);
        self.context.check_cancelled()?;
        Ok(reviewed.map_err(AttemptError::permanent)?)
    }

    fn ask(&self, provider: &dyn Provider, messages: &[Message]) -> Result<Reply, StepError> {
        if let Some(past) = self.context.history.last_exchange(&self.step) {
            return Ok(past.reply.clone());
        }
        let schema = draft::answer_schema();
        let began = Instant::now();
        let mut request = Request::new(&self.brief.guide, messages);
        request.response_schema = Some(("draft", &schema));
        self.context.tell(Progress::Started { node: self.step.to_string(), kind: Kind::LlmJudge });
        let added = messages.last().cloned().unwrap_or_else(|| Message::user(""));
        let reply =
            self.context.ask(provider, &self.step, &request, added, Deadline::after(None))?;
        let duration_ms = began.elapsed().as_millis() as u64;
        self.context.tell(Progress::Finished { node: self.step.to_string(), duration_ms });
        Ok(reply)
    }

    /// Reviews the draft and, if nothing shows, runs it. Returns the model's files.
    fn examine(&mut self, draft: &Draft) -> Result<Files, StepError> {
        let Brief { source, folder, edited, .. } = self.brief;
        let (written, resolved) = draft.resolve(source);
        let files = self.as_in_folder(&written);
        let Review { nodes, stubs, mut problems } = self.review(&files, draft)?;
        if let Ok(flow) = review::load(&files, folder) {
            self.compiled.missing_calls =
                evidence::missing_calls(self.brief, &flow, &resolved.pointers);
        }
        let kept = self.brief.previous.as_ref().and_then(|old| old.draft.files.get(samples::FILE));
        let are_samples_new = kept.is_none_or(|kept| draft.files.get(samples::FILE) != Some(kept));
        if !edited.contains_key(samples::FILE) && are_samples_new {
            // Data that the model made up would prove only that it agrees with itself.
            let calls = source.recorded["calls"].as_array();
            let has_results = calls.into_iter().flatten().any(|call| call.get("result").is_some());
            let uses_calls = resolved.pointers.iter().any(|pointer| pointer.starts_with("/calls/"));
            let unused = "no sample uses a recorded call; point at one with `$recorded`";
            problems
                .extend(resolved.problem.or((has_results && !uses_calls).then(|| unused.into())));
        }
        let trial = if problems.is_empty() {
            self.step = Step::of(format!("try_{}", self.step));
            self.call(TRY_DRAFT, DraftFiles { folder: folder.clone(), files })?
        } else {
            Tested { problems, ..Tested::default() }
        };
        let compiled = &mut *self.compiled;
        compiled.nodes = nodes;
        compiled.stubs = stubs;
        compiled.assumptions.clone_from(&draft.notes.assumptions);
        compiled.problems = trial.problems;
        compiled.tests_passed = trial.tests_passed;
        compiled.samples_passed = trial.samples_passed;
        compiled.tokens.run = trial.run_tokens;
        Ok(written)
    }

    fn as_in_folder(&self, written: &Files) -> Files {
        written.clone().into_iter().chain(self.brief.edited.clone()).collect()
    }

    fn save(&mut self, written: Files, draft: &Draft) -> Result<(), StepError> {
        let root = Path::new(&self.brief.folder);
        let checked = self.as_in_folder(&written);
        if written.is_empty() && !self.compiled.is_sound() || !checked.contains_key(FILE_NAME) {
            return Ok(());
        }
        // A flow that may be in use is not replaced by one that does not work.
        let (folder, mut files) = match self.brief.is_occupied && !self.compiled.is_sound() {
            true => (root.join(ASIDE), checked.clone()),
            false => (root.to_owned(), written),
        };
        let source = &self.brief.source;
        let mut provenance = Provenance {
            skill: source.skill.as_ref().and_then(|skill| relative(&folder, skill)),
            sections: source.all_sections(),
            notes: draft.notes.clone(),
        };
        if !self.compiled.problems.is_empty() {
            // An update must not find this draft up to date.
            provenance.sections.clear();
        }
        files.insert(provenance::FILE.into(), format!("{:#}\n", json!(provenance)));
        files.insert(report::FILE.into(), self.compiled.markdown());
        self.step = Step::of("save");
        let job = DraftFiles { folder: folder.to_string_lossy().into(), files };
        self.compiled.files = self.call(SAVE_DRAFT, job)?;
        let mut paths: Vec<_> = draft::edited_files(&folder)?.into_keys().collect();
        paths.retain(|path| !checked.contains_key(path));
        paths.extend(checked.iter().filter_map(|(path, text)| {
            let is_same = read_text(&folder.join(path)).is_ok_and(|now| hash(&now) == hash(text));
            (!is_same).then(|| path.clone())
        }));
        let changed = |path| format!("{path} was edited meanwhile, and is not what was tested");
        self.compiled.problems.extend(paths.into_iter().map(changed));
        self.compiled.folder = Some(folder);
        Ok(())
    }

    fn call<T: DeserializeOwned>(&self, tool: &str, job: DraftFiles) -> Result<T, StepError> {
        if self.context.history.unknown.contains_key(&self.step)
            && !self.context.history.outcomes.contains_key(&self.step)
        {
            let text = format!("`{tool}` was interrupted, and goes through the gate again");
            self.context.tell(Progress::Warning { text });
        }
        let output = self.context.call(&self.step, tool, json!(job), &mut BTreeMap::new())?;
        Ok(serde_json::from_value(output)
            .map_err(|error| AttemptError::permanent(error.to_string()))?)
    }
}
