//! The parts of messages that several formats share.

use serde_json::Value;
use tole_core::{Call, Reply, Usage};

use crate::{
    json::{self, add_paragraph, word},
    report::Skipped,
    writer::Writer,
};

pub(super) const ABANDONED: &str = "messages on abandoned branches";
pub(super) const INJECTED: &str = "messages that the program wrote for the model";

pub(super) fn call(id: &str, tool: &str, arguments: String) -> Call {
    let mut call = Call::new(tool, arguments);
    call.wire_id = Some(id.to_owned());
    call
}

/// A call whose input was free text, in the shape that every other call has.
pub(super) fn text_call(id: &str, tool: &str, input: &str) -> Call {
    call(id, tool, serde_json::json!({"input": input}).to_string())
}

pub(super) fn thought(text: String) -> Reply {
    let mut reply = Reply::default();
    reply.reasoning = Some(text);
    reply
}

/// A reply whose `content` is blocks of text, thinking and calls.
pub(super) fn reply_of_blocks(message: &Value, skipped: &mut Skipped) -> Reply {
    let mut reply = Reply::default();
    reply.model = word(&message["model"]).to_owned();
    for block in json::items(&message["content"]) {
        match word(&block["type"]) {
            "thinking" => {
                let text = json::text(&block["thinking"], skipped);
                add_paragraph(reply.reasoning.get_or_insert_default(), &text);
            }
            "tool_use" | "toolCall" => {
                let arguments = json::arguments(block.get("input").unwrap_or(&block["arguments"]));
                reply.calls.push(call(word(&block["id"]), word(&block["name"]), arguments));
            }
            _ => json::add_part(&mut reply.text, block, skipped),
        }
    }
    reply
}

/// Usage from a log that counts the tokens read from and written to the cache apart from the rest.
pub(super) fn usage(counts: &Value, [input, output, read, written]: [&str; 4]) -> Option<Usage> {
    let count = |key| json::count(&counts[key]);
    let [output, read, written] = [output, read, written].map(|key| count(key).unwrap_or(0));
    let mut usage = Usage::new(count(input)?.saturating_add(read).saturating_add(written), output);
    usage.cached_tokens = read;
    Some(usage)
}

/// The words of a user message, apart from the parts that begin with one of `injected`. Results
/// among its blocks go to `writer`; `None` means that it held nothing else.
pub(super) fn user_text(content: &Value, injected: &[&str], writer: &mut Writer) -> Option<String> {
    let mut text = String::new();
    let mut has_results = false;
    let mut has_injected = false;
    for block in json::items(content) {
        if block["type"] == "tool_result" {
            let output = json::text(&block["content"], writer.skipped());
            writer.result(word(&block["tool_use_id"]), block["is_error"] == true, output);
            has_results = true;
        } else if starts_with_any(block, injected) {
            has_injected = true;
        } else {
            json::add_part(&mut text, block, writer.skipped());
        }
    }
    if has_injected {
        writer.skipped().add(INJECTED);
    }
    Some(text).filter(|text| !(text.is_empty() && (has_results || has_injected)))
}

pub(super) fn starts_with_any(part: &Value, starts: &[&str]) -> bool {
    let text = word(part.get("text").unwrap_or(part)).trim_start();
    starts.iter().any(|start| text.starts_with(start))
}

/// Keeps a message of a role that the format does not have, as a note.
pub(super) fn unknown_message(role: &str, content: &Value, writer: &mut Writer) {
    match json::text(content, writer.skipped()) {
        text if text.trim().is_empty() => writer.skipped().add_kind(role, "messages"),
        text => writer.note(format!("A message from `{role}`:\n{text}")),
    }
}
