//! Arrays of OpenAI chat messages. A file with several, one after another, holds as many sessions.

use std::ops::ControlFlow;

use serde_json::Value;

use super::{call, reply_of_blocks};
use crate::{
    Error, elements,
    json::{self, word},
    source::Source,
    target::{Fingerprint, Target},
    writer::Writer,
};

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let mut fingerprints = Vec::<Fingerprint>::new();
    elements::each(source, &mut |document, mut message| {
        fingerprints.resize_with(document + 1, Default::default);
        message.sort_all_objects();
        fingerprints[document].add(&message.to_string());
        Ok(ControlFlow::Continue(()))
    })?;
    let ids: Vec<_> = fingerprints.into_iter().map(Fingerprint::id).collect();

    let (mut current, mut writer) = (None, None::<Writer>);
    elements::each(source, &mut |document, message| {
        if current.replace(document) != Some(document) {
            writer.take().map(|writer| writer.finish(target)).transpose()?;
            writer = ids.get(document).map_or(Ok(None), |id| Writer::begin(target, *id))?;
        }
        if let Some(writer) = &mut writer {
            read(&message, writer);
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
            let text = text(writer);
            writer.user(text);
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
            let calls = json::items(&message["tool_calls"]).iter();
            let calls = calls.map(|each| (word(&each["id"]), &each["function"]));
            let older = json::items(&message["function_call"]).iter().map(|each| ("", each));
            reply.calls.extend(calls.chain(older).map(|(id, function)| {
                call(id, word(&function["name"]), json::arguments(&function["arguments"]))
            }));
            writer.reply(reply);
        }
        role => writer.skipped().add_kind(role, "messages"),
    }
}
