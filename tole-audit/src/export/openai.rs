//! The active branch as chat-completions messages that a strict server accepts.

use std::{collections::VecDeque, io, io::Write, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tole_core::{
    Branch, CallId, Direction, Entries, Payload, Record, Reply, Seq,
    payload::{Notice, User},
};

use super::json::write_json;
use crate::{
    Error,
    timeline::{each_intact, intact_blob},
};

pub(super) fn write(record: &dyn Record, out: &mut dyn Write) -> Result<(), Error> {
    let system = system_prompt(record)?;
    let mut abandoned = abandoned(record)?;
    let mut array = Array { out, separator: "" };
    array.out.write_all(b"[")?;
    if !system.is_empty() {
        array.push(json!({"role": "system", "content": system}))?;
    }
    let mut awaited = VecDeque::<CallId>::new();
    each_intact(record, |entry| {
        while abandoned.pop_if(|range| range.end <= entry.seq).is_some() {}
        if abandoned.last().is_some_and(|range| range.contains(&entry.seq)) {
            return Ok(());
        }
        let message = match entry.read()? {
            Payload::User(user) => user_message(record, entry.seq, user)?,
            Payload::Assistant(reply) => {
                awaited.extend(reply.calls.iter().map(|call| call.id.clone()));
                assistant_message(reply)
            }
            // The result of a host's own call answers no message.
            Payload::ToolResult(result) if awaited.front() == Some(&result.call) => {
                awaited.pop_front();
                tool_message(&result.call, &result.output)
            }
            Payload::Notice(Notice::Note { text }) => json!({"role": "user", "content": text}),
            _ => return Ok(()),
        };
        Ok(array.push(message)?)
    })?;
    for call in awaited {
        array.push(tool_message(&call, "The call had no result yet when this was exported."))?;
    }
    Ok(array.out.write_all(b"\n]\n")?)
}

/// The prompt in force, which may have been recorded on a branch that was left since.
fn system_prompt(record: &dyn Record) -> Result<String, Error> {
    for entry in Entries::new(record, record.head().seq, Direction::Backward) {
        let entry = entry?;
        if entry.kind == "context"
            && let Payload::Context(context) = entry.read()?
        {
            return Ok(context.system);
        }
    }
    Ok(String::new())
}

/// The stretches that retries left behind, newest first.
fn abandoned(record: &dyn Record) -> Result<Vec<Range<Seq>>, Error> {
    let mut stretches = Vec::new();
    for entry in Branch::new(record) {
        let entry = entry?;
        if entry.kind == "event"
            && let Payload::Notice(Notice::Rewound { to }) = entry.read()?
        {
            stretches.push(to.saturating_add(1)..entry.seq);
        }
    }
    Ok(stretches)
}

struct Array<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

impl Array<'_> {
    fn push(&mut self, message: Value) -> io::Result<()> {
        writeln!(self.out, "{}", std::mem::replace(&mut self.separator, ","))?;
        write_json(self.out, &message)
    }
}

fn user_message(record: &dyn Record, seq: Seq, user: User) -> Result<Value, Error> {
    if user.attachments.is_empty() {
        return Ok(json!({"role": "user", "content": user.text}));
    }
    let mut parts = vec![json!({"type": "text", "text": user.text})];
    for file in user.attachments {
        let bytes = intact_blob(record, seq, file.blob)?;
        parts.push(if file.media_type.starts_with("image/") {
            let url = format!("data:{};base64,{}", file.media_type, STANDARD.encode(bytes));
            json!({"type": "image_url", "image_url": {"url": url}})
        } else {
            let text = format!("[Attached: {}]\n{}", file.name, String::from_utf8_lossy(&bytes));
            json!({"type": "text", "text": text})
        });
    }
    Ok(json!({"role": "user", "content": parts}))
}

fn assistant_message(reply: Reply) -> Value {
    if reply.calls.is_empty() {
        return json!({"role": "assistant", "content": reply.text});
    }
    let calls = reply.calls.iter().map(|call| {
        let function = json!({"name": call.tool, "arguments": call.arguments});
        json!({"id": call.id, "type": "function", "function": function})
    });
    let content = Some(&reply.text).filter(|text| !text.is_empty());
    json!({"role": "assistant", "content": content, "tool_calls": calls.collect::<Vec<_>>()})
}

fn tool_message(call: &CallId, output: &str) -> Value {
    json!({"role": "tool", "tool_call_id": call, "content": output})
}
