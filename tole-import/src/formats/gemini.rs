//! Sessions of Gemini CLI: one object with its messages, or a header and then a message on each
//! line. There a message is written again whenever it changes, and `$rewindTo` takes some back.

use std::collections::HashMap;

use serde_json::Value;
use tole_core::{Reply, Usage};

use super::blocks::{ABANDONED, call};
use crate::{
    Error,
    json::{self, add_paragraph, word},
    source::Source,
    target::{Fingerprint, Target},
    writer::Writer,
};

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let header = source.lines()?.next()?.and_then(|line| json::parse::<Value>(&line.text));
    if header.is_some_and(|header| header["messages"].is_null()) {
        return import_lines(source, target);
    }
    let text = source.object()?.unwrap_or_default();
    let session: Value = json::parse(&text).ok_or(Error::UnknownFormat)?;
    let messages = json::items(&session["messages"]);
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(word(&session["sessionId"]));
    messages.iter().for_each(|message| fingerprint.add(&message.to_string()));
    let mut writer = Writer::begin_log(target, fingerprint)?;
    messages.iter().try_for_each(|message| read(message, &mut writer))?;
    writer.finish(target)
}

fn import_lines(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let mut fingerprint = Fingerprint::default();
    // The first and the last line of each message that stands.
    let mut places = HashMap::<String, (u64, u64)>::new();
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(record) = json::parse::<Value>(&line.text) else { continue };
        fingerprint.add(&line.text);
        if let Some(&(from, _)) = places.get(word(&record["$rewindTo"])) {
            places.retain(|_, (first, _)| *first < from);
        } else if let Some(id) = record["id"].as_str() {
            places.entry(id.to_owned()).or_insert((line.number, 0)).1 = line.number;
        }
    }
    drop(lines);

    let mut writer = Writer::begin_log(target, fingerprint)?;
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(record) = line.record(writer.skipped()) else { continue };
        match record["id"].as_str().map(|id| places.get(id)) {
            Some(Some((_, last))) if *last == line.number => read(&record, &mut writer)?,
            Some(None) => writer.skipped().add(ABANDONED),
            _ => {}
        }
    }
    writer.finish(target)
}

fn read(message: &Value, writer: &mut Writer) -> Result<(), Error> {
    writer.at(json::time(&message["timestamp"]));
    let text = json::text(&message["content"], writer.skipped());
    match word(&message["type"]) {
        "user" => writer.user(text),
        "gemini" => read_reply(message, text, writer),
        kind => writer.skipped().add_kind(kind, "messages"),
    }
    writer.advance()
}

fn read_reply(message: &Value, text: String, writer: &mut Writer) {
    let mut reply = Reply::text(text);
    reply.model = word(&message["model"]).into();
    for thought in json::items(&message["thoughts"]) {
        add_paragraph(reply.reasoning.get_or_insert_default(), word(&thought["description"]));
    }
    let count = |key| json::count(&message["tokens"][key]);
    if let Some(input) = count("input") {
        let [output, thoughts, cached] =
            ["output", "thoughts", "cached"].map(|key| count(key).unwrap_or(0));
        let mut usage = Usage::new(input, output.saturating_add(thoughts));
        usage.reasoning_tokens = thoughts;
        usage.cached_tokens = cached;
        reply.usage = Some(usage);
    }
    let calls = json::items(&message["toolCalls"]);
    let asked =
        |one: &Value| call(word(&one["id"]), word(&one["name"]), json::arguments(&one["args"]));
    reply.calls = calls.iter().map(asked).collect();
    writer.reply(reply);
    for one in calls {
        for part in json::items(&one["result"]) {
            let response = &part["functionResponse"]["response"];
            let output =
                [&response["output"], &response["error"]].into_iter().find_map(Value::as_str);
            let output = match output {
                Some(output) => output.to_owned(),
                None if response.is_object() => response.to_string(),
                None => json::text(part, writer.skipped()),
            };
            writer.result(word(&one["id"]), one["status"] != "success", output);
        }
    }
}
