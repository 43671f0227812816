//! The export of ChatGPT: an array of conversations, each a tree of messages.

use std::{collections::HashSet, iter, ops::ControlFlow};

use serde_json::{Map, Value};
use tole_core::Reply;

use super::{ABANDONED, text_call, thought};
use crate::{
    Error, elements,
    json::{self, word},
    report::Skipped,
    source::Source,
    target::{Fingerprint, Target},
    writer::Writer,
};

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let walked = elements::each(source, &mut |_, conversation| {
        import_one(&conversation, target).map(ControlFlow::Continue)
    });
    match walked {
        Err(Error::Json(error)) if !target.is_empty() => {
            target.skipped.add(&format!("the rest of the file, which is broken ({error})"));
            Ok(())
        }
        walked => walked,
    }
}

fn import_one(conversation: &Value, target: &mut Target<'_>) -> Result<(), Error> {
    let no_nodes = Map::new();
    let nodes = conversation["mapping"].as_object().unwrap_or(&no_nodes);
    let messages = live_messages(nodes, word(&conversation["current_node"]));

    // A later export repeats a conversation with other metadata, so only the content counts.
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(word(conversation.get("id").unwrap_or(&conversation["conversation_id"])));
    for message in &messages {
        fingerprint.add(&text(&message["content"], &mut Skipped::default()));
    }
    let Some(mut writer) = Writer::begin(target, fingerprint.id())? else { return Ok(()) };

    writer.title(word(&conversation["title"]));
    writer.at(json::time(&conversation["create_time"]));
    for _ in messages.len()..nodes.values().filter(|node| node["message"].is_object()).count() {
        writer.skipped().add(ABANDONED);
    }
    for message in messages {
        writer.at(json::time(&message["create_time"]));
        read(message, &mut writer);
        writer.advance()?;
    }
    writer.finish(target)
}

/// The messages from the root to the current node, or failing that to the newest leaf.
fn live_messages<'a>(nodes: &'a Map<String, Value>, current: &'a str) -> Vec<&'a Value> {
    let newest_leaf = || {
        let parents: HashSet<_> = nodes.values().map(|node| word(&node["parent"])).collect();
        let leaves = nodes.iter().filter(|(id, _)| !parents.contains(id.as_str()));
        let newest = leaves.max_by_key(|(_, node)| json::time(&node["message"]["create_time"]));
        newest.map(|(id, _)| id.as_str())
    };
    let tip = Some(current).filter(|id| nodes.contains_key(*id)).or_else(newest_leaf);
    let mut seen = HashSet::new();
    let mut messages: Vec<_> = iter::successors(tip, |id| nodes.get(*id)?["parent"].as_str())
        .take_while(|id| seen.insert(*id))
        .filter_map(|id| nodes.get(id)?.get("message").filter(|message| message.is_object()))
        .collect();
    messages.reverse();
    messages
}

/// Each type of content keeps its words under a key of its own.
fn text(content: &Value, skipped: &mut Skipped) -> String {
    let mut text = String::new();
    for key in ["parts", "text", "result", "content"] {
        json::add_paragraph(&mut text, &json::text(&content[key], skipped));
    }
    for thought in json::items(&content["thoughts"]) {
        json::add_paragraph(&mut text, word(&thought["content"]));
    }
    text
}

fn read(message: &Value, writer: &mut Writer) {
    let (kind, metadata) = (word(&message["content"]["content_type"]), &message["metadata"]);
    if metadata["is_visually_hidden_from_conversation"] == true
        || matches!(kind, "user_editable_context" | "model_editable_context" | "reasoning_recap")
    {
        return writer.skipped().add("hidden messages");
    }
    let text = text(&message["content"], writer.skipped());
    let mut reply = match (word(&message["author"]["role"]), word(&message["recipient"])) {
        ("user", _) => return writer.user(text),
        ("tool", _) => return writer.result("", kind == "system_error", text),
        ("assistant", _) if kind == "thoughts" => thought(text),
        ("assistant", "all" | "") => Reply::text(text),
        ("assistant", tool) => {
            let mut reply = Reply::default();
            reply.calls.push(text_call("", tool, &text));
            reply
        }
        (role, _) => return writer.skipped().add_kind(role, "messages"),
    };
    reply.model = word(&metadata["model_slug"]).to_owned();
    writer.reply_part(reply);
}
