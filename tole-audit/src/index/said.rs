//! The text of an entry, as search and `read_history` see it.

use serde_json::Value;
use tole_core::{Call, Entry, Payload, Record, checked_blob, payload::Notice};

use crate::removal::{READ_TOOL, SEARCH_TOOL};

pub(super) struct Said {
    pub(super) text: String,
    /// It is, or may hold, a stranger's text.
    pub(super) untrusted: bool,
}

/// Messages, the arguments and results of calls, notes, and what a flow was given and returned.
/// The text of attached files comes from `record`.
pub(super) fn said(entry: &Entry, record: Option<&dyn Record>) -> Option<Said> {
    let of_flow = match &*entry.kind {
        "user" | "assistant" | "host_call" | "tool_result" | "event" => None,
        "flow_begun" => Some("input"),
        "flow_step" => Some("output"),
        "flow_done" => Some("result"),
        _ => return None,
    };
    let mut untrusted = of_flow.is_some();
    let mut text = String::new();
    match entry.read().ok()? {
        Payload::User(user) => {
            text = user.text;
            for file in &user.attachments {
                add_line(&mut text, &file.name);
                let is_document = !file.pinned && !file.media_type.starts_with("image/");
                if let Some(record) = record.filter(|_| is_document)
                    && let Ok(content) = checked_blob(record, &file.blob)
                {
                    add_line(&mut text, &String::from_utf8_lossy(&content));
                }
            }
        }
        Payload::Assistant(reply) => {
            text = reply.text;
            add_calls(&mut text, &reply.calls);
        }
        Payload::HostCall(host) => add_calls(&mut text, &host.calls),
        Payload::ToolResult(result) if !is_recall(&result.tool) => {
            untrusted = result.untrusted;
            text = result.output;
        }
        Payload::Notice(Notice::Note { text: note }) => text = note,
        Payload::Other { json, .. } => {
            add_values(&mut text, &json.parse::<Value>().ok()?[of_flow?])
        }
        _ => {}
    }
    (!text.is_empty()).then_some(Said { text, untrusted })
}

/// Each search would otherwise find the one before it.
fn is_recall(tool: &str) -> bool {
    tool == SEARCH_TOOL || tool == READ_TOOL
}

fn add_calls(text: &mut String, calls: &[Call]) {
    for call in calls.iter().filter(|call| !is_recall(&call.tool)) {
        // In JSON's own spelling, a word after `\n` would begin with an n.
        match call.arguments.parse() {
            Ok(arguments) => add_values(text, &arguments),
            Err(_) => add_line(text, &call.arguments),
        }
    }
}

fn add_values(text: &mut String, value: &Value) {
    match value {
        Value::String(line) => add_line(text, line),
        Value::Number(number) => add_line(text, &number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| add_values(text, item)),
        Value::Object(fields) => fields.values().for_each(|field| add_values(text, field)),
        Value::Null | Value::Bool(_) => {}
    }
}

fn add_line(text: &mut String, line: &str) {
    text.extend((!text.is_empty()).then_some('\n'));
    *text += line;
}
