//! An `llm_judge`: one question, and one more turn if the answer breaks its schema.

use serde_json::Value;
use tole_core::{Message, Reply, Request};

use super::{
    context::{Deadline, StepError},
    task::{Run, Task},
};
use crate::{
    limits::{VALUE_BYTES_MAX, check_size},
    pipeline::Judge,
    prompt,
    retry::AttemptError,
    schema::{self, Absent, fit},
};

pub(super) fn run(run: &Run<'_>, task: &Task<'_>, judge: &Judge) -> Result<Value, StepError> {
    let Task { node, step, .. } = task;
    let context = &run.context;
    let read = |reply: &Reply| read(reply, &judge.output_schema);
    // A crash may have come between the reply and the step's own entry.
    if let Some(Ok(output)) = context.history.last_exchange(step).map(|last| read(&last.reply)) {
        return Ok(output);
    }
    let input = fit(&judge.input_schema, &task.payload.clone().into(), Absent::Filled)
        .map_err(|why| AttemptError::permanent(format!("its input does not fit: {why}")))?;
    let render = |kept: &[&str]| {
        let text = prompt::render(&judge.prompt, &input, kept);
        text.map(Message::user).map_err(AttemptError::permanent)
    };
    let question = render(&[])?;
    // The record has a fan-out's shared inputs once, so there they stay as placeholders.
    let recorded = render(&Vec::from_iter(task.shared.iter().map(|shared| &*shared.name)))?;
    if question.text().len() > VALUE_BYTES_MAX {
        let why = format!("its prompt is over the limit of {} MiB", VALUE_BYTES_MAX >> 20);
        return Err(AttemptError::permanent(why).into());
    }
    let provider = context.services.model_of(node)?;
    context.attempts(&node.retry, step, || {
        let deadline = Deadline::after(node.timeout);
        let ask = |messages: &[Message], recorded: Message| {
            let mut request = Request::new("", messages);
            request.response_schema = Some((&node.id, &judge.output_schema));
            request.temperature = judge.temperature;
            context.ask(&*provider, step, &request, recorded, deadline)
        };
        let reply = ask(std::slice::from_ref(&question), recorded.clone())?;
        read(&reply).or_else(|why| {
            let repair = Message::user(format!(
                "That reply cannot be used: {why}. Answer again, with only a JSON object that fits \
                 this schema: {}",
                judge.output_schema
            ));
            let messages = [question.clone(), Reply::text(reply.text).into(), repair.clone()];
            let unfit = |why| format!("the model's reply broke its schema twice: {why}");
            Ok(read(&ask(&messages, repair)?).map_err(|why| AttemptError::invalid(unfit(why)))?)
        })
    })
}

fn read(reply: &Reply, schema: &Value) -> Result<Value, String> {
    let value = parse_json(reply)?;
    check_size(&value).map_err(|why| format!("it {why}"))?;
    schema::validate(schema, &fit(schema, &value, Absent::LeftOut)?)?;
    fit(schema, &value, Absent::Filled)
}

/// A server that ignores the schema lets its model put the JSON in a code fence.
pub(crate) fn parse_json(reply: &Reply) -> Result<Value, String> {
    let text = reply.text.trim();
    let fenced = text.strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    serde_json::from_str(fenced.map_or(text, |text| text.trim_start_matches("json"))).map_err(|e| {
        let truncated = "the output limit truncated it".to_owned();
        if reply.is_truncated() { truncated } else { format!("it is not JSON ({e})") }
    })
}
