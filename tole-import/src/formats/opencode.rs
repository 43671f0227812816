//! The export of opencode: messages made of parts, of which a tool's holds its own result.

use serde_json::{Value, json};
use tole_core::Reply;

use super::{
    blocks::{INJECTED, call, thought, usage},
    conversations,
};
use crate::{
    Error,
    json::{self, word},
    source::Source,
    target::{Fingerprint, Target},
    writer::Writer,
};

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    conversations::each(source, target, import_one)
}

fn import_one(session: &Value, target: &mut Target<'_>) -> Result<(), Error> {
    let messages = json::items(&session["messages"]);
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(word(&session["info"]["id"]));
    messages.iter().for_each(|message| fingerprint.add(&message["parts"].to_string()));
    let mut writer = Writer::begin_log(target, fingerprint)?;
    writer.title(word(&session["info"]["title"]));
    for message in messages {
        writer.at(json::time(&message["info"]["time"]["created"]));
        match word(&message["info"]["role"]) {
            "assistant" => read_reply(message, &mut writer),
            _ => read_user(message, &mut writer),
        }
        writer.advance()?;
    }
    writer.finish(target)
}

fn read_user(message: &Value, writer: &mut Writer) {
    let mut text = String::new();
    for part in json::items(&message["parts"]) {
        match part["synthetic"] == true {
            true => writer.skipped().add(INJECTED),
            false => json::add_part(&mut text, part, writer.skipped()),
        }
    }
    writer.user(text);
}

fn read_reply(message: &Value, writer: &mut Writer) {
    let info = &message["info"];
    writer.reply(Reply::default());
    for part in json::items(&message["parts"]) {
        let state = &part["state"];
        let id = word(&part["callID"]);
        let mut reply = Reply::default();
        match word(&part["type"]) {
            "text" => reply.text = word(&part["text"]).into(),
            "reasoning" => reply = thought(word(&part["text"]).into()),
            "tool" => {
                reply.calls.push(call(id, word(&part["tool"]), json::arguments(&state["input"])))
            }
            kind => {
                writer.skipped().add_kind(kind, "parts");
                continue;
            }
        }
        reply.model = word(&info["modelID"]).into();
        writer.reply_part(reply);
        match word(&state["status"]) {
            "completed" => writer.result(id, false, word(&state["output"]).into()),
            "error" => writer.result(id, true, word(&state["error"]).into()),
            _ => {}
        }
    }
    let tokens = &info["tokens"];
    let counts = json!({"input": tokens["input"], "output": tokens["output"],
        "read": tokens["cache"]["read"], "write": tokens["cache"]["write"]});
    if let Some(mut usage) = usage(&counts, ["input", "output", "read", "write"]) {
        usage.cost = info["cost"].as_f64().filter(|cost| *cost > 0.0);
        writer.usage(usage);
    }
}
