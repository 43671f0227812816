//! Sessions of Claude Code: a tree of lines, in which one reply spans several, and the lines of
//! parallel calls and of their results hang off the live branch.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use super::{ABANDONED, INJECTED, reply_of_blocks, usage};
use crate::{
    Error,
    json::{self, word},
    source::Source,
    target::{Fingerprint, Target},
    tree::{Parent, Tree},
    writer::Writer,
};

const NOT_TYPED: [&str; 4] =
    ["<command-name>", "<command-message>", "<local-command-", "[Request interrupted by user"];
const COUNTS: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Links {
    #[serde(rename = "type")]
    kind: String,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    logical_parent_uuid: Option<String>,
    is_sidechain: Option<bool>,
    message: Option<MessageId>,
}

#[derive(Deserialize)]
struct MessageId {
    id: Option<String>,
}

/// The session's own lines, or those of its subagents.
#[derive(Default)]
struct Chain {
    tree: Tree,
    tip: Option<u64>,
    /// The line and the message id of each part of a reply.
    replies: Vec<(u64, String)>,
    fingerprint: Fingerprint,
}

impl Chain {
    /// The lines of the live branch, with every part of the replies on it, in order.
    fn live(&self) -> Vec<u64> {
        let mut live = self.tree.branch(self.tip);
        let on_branch = self.replies.iter().filter(|(line, _)| live.binary_search(line).is_ok());
        let ids: HashSet<_> = on_branch.map(|(_, id)| id).collect();
        live.extend(self.replies.iter().filter(|(_, id)| ids.contains(id)).map(|(line, _)| line));
        live.sort_unstable();
        live
    }
}

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let (mut main, mut side) = (Chain::default(), Chain::default());
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(links) = json::parse::<Links>(&line.text) else { continue };
        let is_message = matches!(&*links.kind, "user" | "assistant");
        let chain = if links.is_sidechain == Some(true) { &mut side } else { &mut main };
        let parent = links.parent_uuid.or(links.logical_parent_uuid);
        let parent = parent.as_deref().map_or(Parent::Unstated, Parent::Named);
        let is_linked = is_message || links.uuid.is_some();
        if is_linked && chain.tree.add(line.number, links.uuid.as_deref(), parent) && is_message {
            chain.tip = Some(line.number);
            chain.fingerprint.add(&line.text);
            chain.replies.extend(links.message.and_then(|each| Some((line.number, each.id?))));
        }
    }
    drop(lines);
    // A subagent's own file holds nothing else.
    let of_subagent = main.tip.is_none();
    let chain = if of_subagent { side } else { main };
    let live = chain.live();

    let Some(mut writer) = Writer::begin(target, chain.fingerprint.id())? else { return Ok(()) };
    let mut last_reply = Value::Null;
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(record) = line.record(writer.skipped()) else { continue };
        let (message, is_live) = (&record["message"], live.binary_search(&line.number).is_ok());
        writer.at(json::time(&record["timestamp"]));
        match word(&record["type"]) {
            "user" | "assistant" if record["isSidechain"] == true && !of_subagent => {
                writer.skipped().add("messages of subagents");
            }
            "user" => read_user(&record, is_live, &mut writer),
            "assistant" if !is_live => writer.skipped().add(ABANDONED),
            "assistant" if message["model"] == "<synthetic>" => writer.skipped().add(INJECTED),
            "assistant" => {
                let mut reply = reply_of_blocks(message, writer.skipped());
                reply.usage = usage(&message["usage"], COUNTS);
                if message["id"].is_string() && message["id"] == last_reply {
                    writer.continue_reply(reply);
                } else {
                    writer.reply(reply);
                    last_reply = message["id"].clone();
                }
            }
            kind => writer.skipped().add_kind(kind, "records"),
        }
        writer.advance()?;
    }
    writer.finish(target)
}

fn read_user(record: &Value, is_live: bool, writer: &mut Writer) {
    let (mut text, mut has_results) = (String::new(), false);
    for block in json::items(&record["message"]["content"]) {
        if block["type"] == "tool_result" {
            let output = json::text(&block["content"], writer.skipped());
            writer.result(word(&block["tool_use_id"]), block["is_error"] == true, output);
            has_results = true;
        } else {
            json::add_part(&mut text, block, writer.skipped());
        }
    }
    let is_typed = !NOT_TYPED.iter().any(|start| text.trim_start().starts_with(start));
    if has_results && text.is_empty() {
        return;
    }
    if !is_live {
        writer.skipped().add(ABANDONED);
    } else if record["isCompactSummary"] == true {
        writer.summary(text, None);
    } else if record["isMeta"] == true || !is_typed {
        writer.skipped().add(INJECTED);
    } else {
        writer.user(text);
    }
}
