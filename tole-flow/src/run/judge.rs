//! An `llm_judge`: one question, and one more turn if the answer breaks its schema.

use serde_json::Value;
use tole_core::{Message, Reply, Request};

use super::{
    Halt, Walk,
    step::{Deadline, Payload},
};
use crate::{
    Error,
    flow::check_size,
    pipeline::{Judge, Node},
    prompt,
    retry::Failure,
    schema::{self, Absent, fit},
};

impl Walk<'_> {
    pub(super) fn judge(
        &self,
        node: &Node,
        judge: &Judge,
        step: &str,
        payload: Payload,
    ) -> Result<Value, Halt> {
        let read = |reply: &Reply| read(reply, &judge.output_schema);
        // A crash may have come between the reply and the step's own entry.
        let last = self.desk.history.exchanges.get(step).and_then(|past| past.last());
        if let Some(Ok(output)) = last.map(|exchange| read(&exchange.reply)) {
            return Ok(output);
        }
        let input = fit(&judge.input_schema, &payload.into(), Absent::Filled)
            .map_err(|why| Failure::lasting(format!("its input does not fit: {why}")))?;
        let question = prompt::render(&judge.prompt, &input).map_err(Failure::lasting)?;
        let provider = (self.desk.runner.models)(judge.model.as_deref()).map_err(Error::NoModel)?;
        self.desk.attempts(&node.retry, step, || {
            let deadline = Deadline::after(node.timeout);
            let ask = |messages: &[Message]| {
                let mut request = Request::new("", messages);
                request.response_schema = Some((&node.id, &judge.output_schema));
                request.temperature = judge.temperature;
                self.desk.ask(&*provider, step, &request, 1, deadline)
            };
            let question = Message::user(&question);
            let reply = ask(std::slice::from_ref(&question))?;
            read(&reply).or_else(|why| {
                let repair = format!(
                    "That reply cannot be used: {why}. Answer again, with only a JSON object that \
                     fits this schema: {}",
                    judge.output_schema
                );
                let reply =
                    ask(&[question, Reply::text(reply.text).into(), Message::user(repair)])?;
                let unfit = |why| format!("the model's reply broke its schema twice: {why}");
                Ok(read(&reply).map_err(|why| Failure::invalid(unfit(why)))?)
            })
        })
    }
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
        let cut_off = "the output limit cut it off".to_owned();
        if reply.is_truncated() { cut_off } else { format!("it is not JSON ({e})") }
    })
}
