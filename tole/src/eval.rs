//! A flow beside the skill that it replaces, measured from their sessions.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Instant,
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tole_core::{
    CallStatus, Direction, Entries, Outcome, Payload, Record, SessionId, StorageError, Usage,
};
use tole_flow::{Flow, Source, Stop};

use crate::{
    attach::input::Input,
    chat::{handle::Chat, pick::Pick},
    error::Error,
    flows::Flows,
};

/// What a flow is compared with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Baseline {
    /// The assistant follows the skill at this path, once for each trial.
    Skill(PathBuf),
    /// The recorded conversation with this name or id is the one trial.
    Session(String),
}

/// How to measure a flow.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EvalPlan {
    /// What it is compared with.
    pub baseline: Baseline,
    /// The input of every trial; `{}` by default.
    pub input: Value,
    /// How often each side does the job; 3 by default.
    pub trials: NonZeroU32,
    /// The answers to the flow's gates, each with its signal.
    pub answers: Vec<(String, Value)>,
}

/// Both sides of a comparison.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The assistant's.
    pub skill: Side,
    /// The flow's.
    pub flow: Side,
}

/// The trials of one side. The means are over all of them, failed ones too.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Side {
    /// Each trial.
    pub trials: Vec<Trial>,
    /// How many reached a result.
    pub successes: usize,
    /// The mean time.
    pub seconds: f64,
    /// The mean number of requests to a model.
    pub turns: f64,
    /// The mean number of tokens, unless a server reported none.
    pub tokens: Option<f64>,
    /// The mean cost, unless a request has no price.
    pub cost: Option<f64>,
    /// The share of the trials that gave the commonest output.
    pub agreement: f64,
    /// The same for each field at the top of the outputs.
    pub field_agreement: BTreeMap<String, f64>,
}

/// One attempt at the job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// Its session.
    pub session: SessionId,
    /// What it gave, or null if it failed.
    pub output: Value,
    /// Why it failed, if it did.
    pub failure: Option<String>,
    /// How long it took.
    pub seconds: f64,
    /// How many requests it made to a model.
    pub turns: u64,
    /// Its tokens, unless a server reported none.
    pub tokens: Option<u64>,
    /// Its cost, unless a request has no price.
    pub cost: Option<f64>,
}

impl EvalPlan {
    /// Three trials on an empty input.
    pub fn new(baseline: Baseline) -> Self {
        let trials = const { NonZeroU32::new(3).expect("3 is not 0") };
        Self { baseline, input: Value::Object(Default::default()), trials, answers: Vec::new() }
    }
}

impl Flows<'_> {
    /// Has each side do the job, in turn. Every trial is a session of its own behind the gate, and
    /// has its effects anew.
    pub fn evaluate(self, flow: &Flow, plan: &EvalPlan) -> Result<Evaluation, Error> {
        flow.check_input(&plan.input)?;
        let mut by_skill = Vec::new();
        let mut prompt = None;
        match &plan.baseline {
            Baseline::Skill(path) => prompt = Some(skill_prompt(path, &plan.input)?),
            Baseline::Session(wanted) => {
                let (store, id) = self.0.sessions().find(wanted)?;
                by_skill.push(Trial::of_conversation(id, &*store.read(id)?)?);
            }
        }
        let mut by_flow = Vec::new();
        for _ in 0..plan.trials.get() {
            by_flow.push(self.try_flow(flow, plan)?);
            by_skill.extend(prompt.as_deref().map(|prompt| self.try_skill(prompt)).transpose()?);
        }
        Ok(Evaluation { skill: Side::of(by_skill), flow: Side::of(by_flow) })
    }

    fn try_flow(self, flow: &Flow, plan: &EvalPlan) -> Result<Trial, Error> {
        let began = Instant::now();
        let (mut runner, mut session) = self.open_or_draft(flow, None)?;
        for (signal, payload) in &plan.answers {
            runner = runner.answer(signal, payload.clone());
        }
        let report = runner.start(&mut session, flow, plan.input.clone())?;
        if report.stop == Some(Stop::Interrupted) {
            return Err(interrupted());
        }
        Ok(Trial {
            output: report.result,
            failure: report.stop.map(|stop| stop.to_string()),
            seconds: began.elapsed().as_secs_f64(),
            ..Trial::spent(session.id(), session.record())?
        })
    }

    fn try_skill(self, prompt: &str) -> Result<Trial, Error> {
        let mut chat = Chat::draft(self.0, Pick::New(None))?;
        // As a paste it names no file.
        let sent = chat.send(Input::scripted(prompt).pasted(prompt)).map(|turn| turn.outcome);
        chat.stop_jobs();
        match sent {
            Ok(Outcome::Cancelled) => Err(interrupted()),
            Err(error) if error.is_storage() || !chat.is_stored() => Err(error),
            _ => Trial::of_conversation(chat.session().id(), chat.session().record()),
        }
    }
}

fn interrupted() -> Error {
    tole_flow::Error::Refused("the evaluation was interrupted; its trials are sessions".into())
        .into()
}

fn skill_prompt(path: &Path, input: &Value) -> Result<String, Error> {
    let (folder, instructions) = Source::instructions(path)?;
    Ok(format!(
        "Do the job that this skill describes. Its files are in {}.\n\n{instructions}\n\n\
         The input:\n{input}\n\nEnd with the result as one JSON object, and nothing else.",
        folder.display()
    ))
}

impl Trial {
    /// A trial with what its record says of its requests, and no more.
    fn spent(session: SessionId, record: &dyn Record) -> Result<Self, StorageError> {
        let mut requests: Vec<Option<Usage>> = Vec::new();
        for entry in Entries::new(record, 0, Direction::Forward) {
            let entry = entry?;
            let usage = entry.read()?.usage();
            if usage.is_some() || ["assistant", "flow_reply"].contains(&&*entry.kind) {
                requests.push(usage);
            }
        }
        let costs = requests.iter().map(|usage| usage.as_ref()?.cost);
        Ok(Self {
            session,
            output: Value::Null,
            failure: None,
            seconds: 0.0,
            turns: requests.len() as u64,
            tokens: requests.iter().map(|usage| usage.as_ref().map(Usage::total_tokens)).sum(),
            cost: costs.sum::<Option<f64>>().map(f64::abs),
        })
    }

    /// Its time is that of its turns, without the pauses between them.
    fn of_conversation(session: SessionId, record: &dyn Record) -> Result<Self, Error> {
        let mut trial = Self::spent(session, record)?;
        let mut answer = Err("it holds no finished turn".to_owned());
        let mut text = String::new();
        let mut denied = None;
        let mut began = None;
        for entry in Entries::new(record, 0, Direction::Forward) {
            let entry = entry?;
            let at = entry.at.parse::<Timestamp>().ok();
            match entry.read()? {
                Payload::User(user) if !user.steer => {
                    began = at;
                    denied = None;
                }
                Payload::Assistant(reply) => text = reply.text,
                Payload::ToolResult(result) if result.status == CallStatus::Denied => {
                    denied = Some(format!("a call of `{}` was denied", result.tool));
                }
                Payload::TurnEnd(end) => {
                    let took = began.take().zip(at).map(|(began, at)| at.duration_since(began));
                    trial.seconds += took.map_or(0.0, |took| took.as_secs_f64());
                    answer = match (end.outcome, denied.take()) {
                        (Outcome::Done, None) => Ok(output_of(&text)),
                        (_, denied) => Err(end.cause.or(denied).unwrap_or_default()),
                    };
                }
                _ => {}
            }
        }
        match answer {
            Ok(output) => trial.output = output,
            Err(failure) => trial.failure = Some(failure),
        }
        Ok(trial)
    }
}

/// The JSON object in an answer, or else its text.
fn output_of(answer: &str) -> Value {
    let object = answer.find('{').zip(answer.rfind('}')).and_then(|(s, e)| answer.get(s..=e));
    object.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| answer.trim().into())
}

impl Side {
    fn of(trials: Vec<Trial>) -> Self {
        let count = trials.len() as f64;
        let mean = |of: fn(&Trial) -> Option<f64>| {
            trials.iter().map(of).sum::<Option<f64>>().map(|total| total / count)
        };
        let succeeded = trials.iter().filter(|trial| trial.failure.is_none());
        let outputs: Vec<_> = succeeded.map(|trial| &trial.output).collect();
        let objects = outputs.iter().filter_map(|output| output.as_object());
        let fields: BTreeSet<_> = objects.flat_map(|object| object.keys()).collect();
        let of_field = |field: &String| {
            let values = outputs.iter().filter_map(|output| output.get(field));
            (field.clone(), commonest(values) as f64 / count)
        };
        Self {
            successes: outputs.len(),
            seconds: mean(|trial| Some(trial.seconds)).unwrap_or_default(),
            turns: mean(|trial| Some(trial.turns as f64)).unwrap_or_default(),
            tokens: mean(|trial| trial.tokens.map(|tokens| tokens as f64)),
            cost: mean(|trial| trial.cost),
            agreement: commonest(outputs.iter().copied()) as f64 / count,
            field_agreement: fields.into_iter().map(of_field).collect(),
            trials,
        }
    }
}

/// How often the commonest of `values` occurs. The order of an object's keys does not count.
fn commonest<'a>(values: impl Iterator<Item = &'a Value>) -> usize {
    let mut counts = HashMap::<&Value, usize>::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_values().max().unwrap_or(0)
}
