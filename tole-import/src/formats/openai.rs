//! Arrays of OpenAI chat messages. A file with several, one after another, holds as many sessions.

use std::ops::ControlFlow;

use serde_json::Value;
use tole_core::Call;

use super::blocks::{call, reply_of_blocks, text_call, unknown_message, user_text};
use crate::{
    Error, elements,
    json::{self, word},
    source::Source,
    target::{Fingerprint, Target},
    writer::Writer,
};

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let mut fingerprints = Vec::<Fingerprint>::new();
    elements::each(source, &mut |document, text| {
        let mut message: Value = json::parse(text).unwrap_or_default();
        fingerprints.resize_with(document + 1, Default::default);
        message.sort_all_objects();
        fingerprints[document].add(&message.to_string());
        Ok(ControlFlow::Continue(()))
    })?;
    let ids: Vec<_> = fingerprints.into_iter().map(Fingerprint::id).collect();

    let mut current = None;
    let mut writer = None::<Writer>;
    elements::each(source, &mut |document, text| {
        if current.replace(document) != Some(document) {
            writer.take().map(|writer| writer.finish(target)).transpose()?;
            writer = ids.get(document).map(|id| Writer::begin(target, *id)).transpose()?;
        }
        if let Some(writer) = &mut writer {
            match json::parse(text) {
                Some(message) => read(&message, writer),
                None => json::count_unreadable(text, writer.skipped()),
            }
            writer.advance()?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    writer.map_or(Ok(()), |writer| writer.finish(target))
}

fn read(message: &Value, writer: &mut Writer) {
    let text = |writer: &mut Writer| json::text(&message["content"], writer.skipped());
    match word(&message["role"]).trim().to_ascii_lowercase().as_str() {
        "system" | "developer" => {
            let text = text(writer);
            writer.system(text);
        }
        "user" => {
            if let Some(text) = user_text(&message["content"], &[], writer) {
                writer.user(text);
            }
        }
        "tool" | "function" => {
            let text = text(writer);
            writer.result(word(&message["tool_call_id"]), false, text);
        }
        "assistant" => {
            let mut reply = reply_of_blocks(message, writer.skipped());
            json::add_paragraph(&mut reply.text, word(&message["refusal"]));
            let thought = ["reasoning_content", "reasoning"].map(|key| message[key].as_str());
            reply.reasoning = thought[0].or(thought[1]).map(str::to_owned).or(reply.reasoning);
            for each in json::items(&message["tool_calls"]) {
                reply.calls.push(read_call(word(&each["id"]), each));
            }
            for function in json::items(&message["function_call"]) {
                reply.calls.push(read_call("", function));
            }
            writer.reply(reply);
        }
        "" if message.as_object().is_some_and(|fields| !fields.is_empty()) => {
            writer.skipped().lose("messages without a role");
        }
        role => unknown_message(role, &message["content"], writer),
    }
}

fn read_call(id: &str, fields: &Value) -> Call {
    if let Some(custom) = fields.get("custom").filter(|custom| custom.is_object()) {
        return text_call(id, word(&custom["name"]), word(&custom["input"]));
    }
    let function = fields.get("function").unwrap_or(fields);
    call(id, word(&function["name"]), json::arguments(&function["arguments"]))
}
