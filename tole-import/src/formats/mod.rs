//! One reader for each format.

pub(crate) mod chatgpt;
pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod openai;
pub(crate) mod own;
pub(crate) mod pi;

use serde_json::Value;
use tole_core::{Call, Reply, Usage};

use crate::{
    json::{self, add_paragraph, word},
    report::Skipped,
};

const ABANDONED: &str = "messages on abandoned branches";
const INJECTED: &str = "messages that the program wrote for the model";

fn call(id: &str, tool: &str, arguments: String) -> Call {
    let mut call = Call::new(tool, arguments);
    call.wire_id = Some(id.to_owned());
    call
}

/// A call whose input was free text, in the shape that every other call has.
fn text_call(id: &str, tool: &str, input: &str) -> Call {
    call(id, tool, serde_json::json!({"input": input}).to_string())
}

fn thought(text: String) -> Reply {
    let mut reply = Reply::default();
    reply.reasoning = Some(text);
    reply
}

/// A reply whose `content` is blocks of text, thinking and calls.
fn reply_of_blocks(message: &Value, skipped: &mut Skipped) -> Reply {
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
fn usage(counts: &Value, [input, output, read, written]: [&str; 4]) -> Option<Usage> {
    let count = |key| json::count(&counts[key]);
    let [output, read, written] = [output, read, written].map(|key| count(key).unwrap_or(0));
    let mut usage = Usage::new(count(input)?.saturating_add(read).saturating_add(written), output);
    usage.cached_tokens = read;
    Some(usage)
}
