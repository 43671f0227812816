//! An `agent_loop`: its task, its tools and its result. It has one conversation for good: a retry
//! or a resume goes on from the last recorded turn, because starting over would have the model
//! repeat its calls.

use std::{collections::BTreeMap, fmt::Write};

use serde_json::{Value, json};
use tole_core::{Finish, Output, Prompt, Reply, ToolSpec};

use super::{
    context::{Deadline, StepError},
    loop_session::LoopSession,
    remote::LoopTool,
    step,
    task::{Run, Task},
};
use crate::{
    limits::check_size,
    pipeline::{self, Node},
    retry::AttemptError,
    schema,
    step::{LoopCall, Step},
};

const SUBMIT: &str = "submit_result";

/// What a tool of the loop stands for.
enum Target<'a> {
    /// A tool of the run's session, by its name there.
    Gated(String),
    Member(&'a Node),
    Submit,
}

struct Tools<'a, 'r> {
    run: &'a Run<'r>,
    task: &'a Task<'a>,
    offered: Vec<(ToolSpec, Target<'a>)>,
    marks: BTreeMap<String, String>,
    /// After this turn the model may only hand in its result.
    turns_max: u32,
}

pub(super) fn run(run: &Run<'_>, task: &Task<'_>) -> Result<Value, StepError> {
    let Task { node, step, .. } = task;
    let context = &run.context;
    let provider = context.services.model_of(node)?;
    let offered = context.attempts(&node.retry, step, || Ok(offer_tools(run, node)?))?;
    let specs = offered.iter().map(|(spec, _)| spec.clone()).collect();
    let mut session = LoopSession::new(context, step, provider, specs)?;
    let past = context.history.conversations.get(step);
    let turns_max = node.turns_max.saturating_add(past.map_or(0, |past| past.turns_at_failure));
    let marks = past.map(|past| past.marks.clone()).unwrap_or_default();
    let mut tools = Tools { run, task, offered, marks, turns_max };
    context.attempts(&node.retry, step, || {
        let deadline = Deadline::after(node.timeout);
        let mut call = |place, tool: &str, arguments| tools.call(place, tool, arguments);
        let prompt = session.is_empty().then(|| task_prompt(task));
        session.talk(prompt, turns_max, deadline, &mut call)?;
        let reminder = match result(node, &session) {
            Ok(result) => return Ok(result),
            Err(NoResult { reminder: Some(reminder), .. }) => reminder,
            Err(NoResult { error, .. }) => return Err(error.into()),
        };
        let turns_max = turns_max.max(session.turns() + 1);
        session.talk(Some(reminder.into()), turns_max, deadline, &mut call)?;
        Ok(result(node, &session).map_err(|lacking| lacking.error)?)
    })
}

struct NoResult {
    error: AttemptError,
    /// What to tell the model, if one more turn may help.
    reminder: Option<&'static str>,
}

/// The loop's output, once the model has stopped or is out of turns.
fn result(node: &Node, session: &LoopSession<'_, '_>) -> Result<Value, NoResult> {
    let Some(schema) = schema::wrapped_output_schema(node) else {
        return match session.replies().next_back() {
            Some(last) if last.calls.is_empty() => {
                answer(last, session.replies().any(|reply| !reply.calls.is_empty()))
            }
            _ => {
                let turns = node.turns_max;
                let why = format!("it used up its {turns} turns, and the model was not finished");
                Err(NoResult { error: AttemptError::permanent(why), reminder: None })
            }
        };
    };
    match (&node.output, last_submission(session.replies(), &schema)) {
        (Some(pipeline::Output::Whole(_)), Some(mut wrapped)) => Ok(wrapped["result"].take()),
        (_, Some(fields)) => Ok(fields),
        (_, None) => Err(NoResult {
            error: AttemptError::invalid("the model submitted no valid result"),
            reminder: Some(
                "You have not submitted a valid result. Call `submit_result` with it now.",
            ),
        }),
    }
}

/// The output of a loop that declares none. After its calls, a model may have nothing to add.
fn answer(last: &Reply, made_calls: bool) -> Result<Value, NoResult> {
    let (why, reminder) = match last.completion() {
        Finish::Complete if made_calls || !last.text.trim().is_empty() => {
            return Ok(json!({"result": last.text}));
        }
        Finish::Complete => ("the model's answer is empty", "That reply was empty. Do the task."),
        Finish::Truncated => (
            "the output limit truncated the model's answer",
            "The output limit truncated that reply. Give a shorter one.",
        ),
        _ => ("the model refused to answer", "That reply was withheld. Answer again."),
    };
    Err(NoResult { error: AttemptError::invalid(why), reminder: Some(reminder) })
}

fn last_submission<'a>(
    replies: impl DoubleEndedIterator<Item = &'a Reply>,
    schema: &Value,
) -> Option<Value> {
    let calls = replies.filter(|reply| !reply.is_truncated()).flat_map(|reply| &reply.calls);
    let submissions = calls.filter(|call| call.tool == SUBMIT).rev();
    let mut parsed = submissions.filter_map(|call| serde_json::from_str(&call.arguments).ok());
    parsed
        .find(|submission| check_size(submission).and(schema::validate(schema, submission)).is_ok())
}

fn task_prompt(Task { node, payload, shared, .. }: &Task<'_>) -> Prompt {
    // The record keeps an attachment once, however many elements of a fan-out are sent it.
    let mut input = payload.clone();
    let attached: Vec<_> =
        shared.iter().filter(|s| input.shift_remove(&s.name).is_some()).collect();
    let mut text = format!("{}\n\nThe input:\n{}\n\n", node.description.trim(), json!(input));
    for shared in &attached {
        let _ = writeln!(text, "The input's field `{}` is attached.", shared.name);
    }
    if let Some(condition) = &node.condition {
        let _ = writeln!(text, "You are finished when this holds: {}", condition.trim());
    }
    let _ = writeln!(text, "You have at most {} turns.", node.turns_max);
    text += match node.output {
        Some(_) => "Hand in the result with `submit_result`, then reply without calling a tool.",
        None => "End with a reply that calls no tool: its text is the result.",
    };
    let prompt = Prompt::new(text);
    attached.iter().fold(prompt, |prompt, s| prompt.attach_text(&s.name, s.value.to_string()))
}

impl Tools<'_, '_> {
    /// A failure is the model's to deal with, unless no other call could do better.
    fn call(&mut self, place: LoopCall, tool: &str, arguments: Value) -> Result<Output, StepError> {
        match self.dispatch(place, tool, arguments) {
            Ok(Value::String(text)) => Ok(Output::ok(text)),
            Ok(value) => Ok(Output::ok(value.to_string())),
            Err(StepError::Failed(error)) if !error.is_outage => {
                Ok(Output::error(format!("Error: {}", error.message)))
            }
            Err(error) => Err(error),
        }
    }

    fn dispatch(
        &mut self,
        place: LoopCall,
        tool: &str,
        mut arguments: Value,
    ) -> Result<Value, StepError> {
        let refuse = |why: String| StepError::from(AttemptError::permanent(why));
        check_size(&arguments)
            .map_err(|why| refuse(format!("the value of the arguments {why}")))?;
        let step = Step { call: Some(place), ..self.task.step.clone() };
        let found = self.offered.iter().find(|(spec, _)| spec.name == tool);
        match found.ok_or_else(|| refuse(format!("there is no tool `{tool}`")))? {
            (spec, Target::Submit) => {
                schema::validate(&spec.parameters, &arguments).map_err(refuse)?;
                Ok("Recorded.".into())
            }
            _ if place.turn > self.turns_max => {
                Err(refuse("there are no turns left for this".into()))
            }
            (_, Target::Gated(name)) => {
                self.run.context.call(&step, name, arguments, &mut self.marks)
            }
            (_, Target::Member(node)) => {
                let Value::Object(payload) = arguments["payload"].take() else {
                    return Err(refuse("`payload` must be an object".into()));
                };
                let output = step::run(self.run, Task { node, step, payload, shared: &[] })?;
                Ok(output.to_string().into())
            }
        }
    }
}

fn offer_tools<'a>(
    run: &'a Run<'_>,
    node: &Node,
) -> Result<Vec<(ToolSpec, Target<'a>)>, AttemptError> {
    let mut offered = Vec::new();
    for name in node.outside_tools() {
        let mut spec = find_tool(run, node, name)?;
        let gated = std::mem::replace(&mut spec.name, name.replace(['.', '/', ' '], "_"));
        offered.push((spec, Target::Gated(gated)));
    }
    for named in &node.loop_body {
        let member = &run.resources.flow.pipeline.nodes[&named.id];
        let spec =
            ToolSpec::new(&member.id, member.description.trim(), schema::member_schema(member));
        offered.retain(|(other, _): &(ToolSpec, _)| other.name != member.id);
        offered.push((spec, Target::Member(member)));
    }
    if let Some(parameters) = schema::wrapped_output_schema(node) {
        let description = "Hands in the result of this step. The last submission counts.";
        offered.push((ToolSpec::new(SUBMIT, description, parameters), Target::Submit));
    }
    Ok(offered)
}

/// A tool is on its `tool_servers` server; with none named, it is the session's or any server's.
fn find_tool(run: &Run<'_>, node: &Node, name: &str) -> Result<ToolSpec, AttemptError> {
    let servers = &run.resources.servers;
    let tool = match node.tool_servers.get(name) {
        Some(server) => {
            servers.require(server, run.resources.flow.pipeline.url_of(server), name)?
        }
        None => {
            let own = run.context.session.lock().tools().find(|spec| spec.name == name).cloned();
            if let Some(own) = own.filter(|_| !servers.is_prefix_of(name)) {
                return Ok(own);
            }
            servers.search(name)?
        }
    };
    let spec = tool.spec.clone();
    let unfinished = run.resources.unfinished.clone();
    run.context.session.lock().add_tool(LoopTool { tool, timeout: node.timeout, unfinished });
    Ok(spec)
}
