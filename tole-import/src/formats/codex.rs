//! Rollouts of Codex: items in order, of which a rollback takes back the last turns.

use std::ops::Range;

use serde_json::Value;
use tole_core::{Reply, Usage};

use super::blocks::{INJECTED, call, starts_with_any, text_call, thought, user_text};
use crate::{
    Error,
    json::{self, word},
    source::Source,
    target::{Fingerprint, Target},
    writer::Writer,
};

const ROLLBACK: &str = "thread_rolled_back";
const NOT_TYPED: [&str; 4] =
    ["<environment_context>", "<user_instructions>", "<turn_aborted>", "# AGENTS.md instructions"];

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let mut fingerprint = Fingerprint::default();
    // The first line of each turn that stands, and the lines of those that do not.
    let mut turns = Vec::new();
    let mut undone = Vec::<Range<u64>>::new();
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        fingerprint.add(&line.text);
        if !line.text.contains("\"user\"") && !line.text.contains(ROLLBACK) {
            continue;
        }
        let record: Value = json::parse(&line.text).unwrap_or_default();
        let item = &record["payload"];
        if record["type"] == "response_item" && is_typed(item) {
            turns.push(line.number);
        } else if item["type"] == ROLLBACK {
            let count = json::count(&item["num_turns"]).unwrap_or(0) as usize;
            if let Some(first) = turns.drain(turns.len().saturating_sub(count)..).next() {
                undone.truncate(undone.partition_point(|earlier| earlier.start < first));
                undone.push(first..line.number);
            }
        }
    }
    drop(lines);

    let mut writer = Writer::begin_log(target, fingerprint)?;
    let mut model = String::new();
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(record) = line.record(writer.skipped()) else { continue };
        let item = &record["payload"];
        let next_undone = undone.get(undone.partition_point(|lines| lines.end <= line.number));
        writer.at(json::time(&record["timestamp"]));
        match word(&record["type"]) {
            "session_meta" => {}
            "turn_context" => model = word(&item["model"]).to_owned(),
            "response_item" | "compacted"
                if next_undone.is_some_and(|u| u.contains(&line.number)) =>
            {
                writer.skipped().add("items of turns that were rolled back");
            }
            "response_item" => read(item, &model, &mut writer),
            "event_msg" if let Some(usage) = usage(&item["info"]["last_token_usage"]) => {
                writer.usage(usage)
            }
            // Without words it is encrypted, and the turns before it are the better context.
            "compacted" if !word(&item["message"]).trim().is_empty() => {
                writer.summary(word(&item["message"]).into(), None);
            }
            kind => writer.skipped().add_kind(kind, "records"),
        }
        writer.advance()?;
    }
    writer.finish(target)
}

fn usage(counts: &Value) -> Option<Usage> {
    let count = |key| json::count(&counts[key]);
    let mut usage = Usage::new(count("input_tokens")?, count("output_tokens")?);
    usage.cached_tokens = count("cached_input_tokens").unwrap_or(0);
    usage.reasoning_tokens = count("reasoning_output_tokens").unwrap_or(0);
    Some(usage)
}

fn is_typed(item: &Value) -> bool {
    let parts = json::items(&item["content"]);
    item["role"] == "user" && !parts.iter().all(|part| starts_with_any(part, &NOT_TYPED))
}

fn read(item: &Value, model: &str, writer: &mut Writer) {
    let id = word(&item["call_id"]);
    let tool = word(&item["name"]);
    let mut reply = Reply::default();
    match word(&item["type"]) {
        "message" if is_typed(item) => {
            if let Some(text) = user_text(&item["content"], &NOT_TYPED, writer) {
                writer.user(text);
            }
            return;
        }
        "message" if item["role"] != "assistant" => return writer.skipped().add(INJECTED),
        "message" => reply.text = json::text(&item["content"], writer.skipped()),
        "reasoning" => match reasoning(item, writer) {
            text if text.is_empty() => return writer.skipped().add("encrypted reasoning"),
            text => reply = thought(text),
        },
        "function_call" => reply.calls.push(call(id, tool, json::arguments(&item["arguments"]))),
        "local_shell_call" => reply.calls.push(call(id, "shell", json::arguments(&item["action"]))),
        "custom_tool_call" => reply.calls.push(text_call(id, tool, word(&item["input"]))),
        "function_call_output" | "custom_tool_call_output" => {
            let output = &item["output"];
            let text = match output.get("content").unwrap_or(output) {
                other @ Value::Object(_) => other.to_string(),
                content => json::text(content, writer.skipped()),
            };
            return writer.result(id, output["success"] == false, text);
        }
        kind => return writer.skipped().add_kind(kind, "items"),
    }
    reply.model = model.to_owned();
    writer.reply_part(reply);
}

/// A local model's reasoning is in the clear, and a hosted one gives a summary at most.
fn reasoning(item: &Value, writer: &mut Writer) -> String {
    let mut text = json::text(&item["summary"], writer.skipped());
    json::add_paragraph(&mut text, &json::text(&item["content"], writer.skipped()));
    text
}
