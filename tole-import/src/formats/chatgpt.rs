//! The export of ChatGPT: an array of conversations, each a tree of messages.

use std::{cmp::Reverse, collections::HashSet, iter};

use serde_json::{Map, Value};
use tole_core::Reply;

use super::{
    blocks::{ABANDONED, text_call, thought},
    conversations,
};
use crate::{
    Error,
    json::{self, word},
    report::Skipped,
    source::Source,
    target::{Fingerprint, Target},
    writer::Writer,
};

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    conversations::each(source, target, import_one)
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
    let mut writer = Writer::begin_log(target, fingerprint)?;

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

/// The messages from the root to the current node, or failing that to the newest leaf. Where a
/// parent is missing, the newest branch of the rest of the tree comes before it.
fn live_messages<'a>(nodes: &'a Map<String, Value>, current: &'a str) -> Vec<&'a Value> {
    let parent_of = |id: &&'a str| nodes.get(*id)?["parent"].as_str();
    let parents: HashSet<_> = nodes.values().map(|node| word(&node["parent"])).collect();
    let mut leaves: Vec<_> =
        nodes.keys().rev().map(String::as_str).filter(|id| !parents.contains(id)).collect();
    leaves.sort_by_key(|id| Reverse(json::time(&nodes[*id]["message"]["create_time"])));

    let mut seen = HashSet::new();
    let mut branches = Vec::new();
    let tips = Some(current).filter(|id| nodes.contains_key(*id)).into_iter().chain(leaves);
    for tip in tips {
        let path = iter::successors(Some(tip), parent_of).filter(|id| nodes.contains_key(*id));
        let mut branch: Vec<_> = path.take_while(|id| seen.insert(*id)).collect();
        let Some(top) = branch.last() else { continue };
        let parent = parent_of(top);
        let is_side_branch = parent.is_some_and(|id| nodes.contains_key(id));
        if is_side_branch && !branches.is_empty() {
            continue;
        }
        branch.reverse();
        branches.push(branch);
        if parent.is_none() || is_side_branch {
            break;
        }
    }
    let messages = branches.into_iter().rev().flatten().map(|id| &nodes[id]["message"]);
    messages.filter(|message| message.is_object()).collect()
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
    let kind = word(&message["content"]["content_type"]);
    let metadata = &message["metadata"];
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
        (role, _) if text.trim().is_empty() => return writer.skipped().add_kind(role, "messages"),
        ("system", _) => return writer.system(text),
        (role, _) => return writer.note(format!("A message from `{role}`:\n{text}")),
    };
    reply.model = word(&metadata["model_slug"]).to_owned();
    writer.reply_part(reply);
}
