//! Sessions of Claude Code: a tree of lines, in which one reply spans several, and the lines of
//! parallel calls and of their results hang off the live branch.
//!
//! Only a prompt, a reply or a summary can start a new branch. Any other line (a `!command`, a
//! result, a hook) may name a stale parent, and goes with the prompt or reply that it follows.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::blocks::{ABANDONED, INJECTED, reply_of_blocks, starts_with_any, usage, user_text};
use crate::{
    Error,
    json::{self, word},
    source::{Line, Source},
    target::{Fingerprint, Target},
    tree::{Parent, Tree},
    writer::Writer,
};

const NOT_TYPED: [&str; 4] =
    ["<command-name>", "<command-message>", "<local-command-", "[Request interrupted by user"];
const NOT_A_PROMPT: [&str; 3] = ["<bash-", "<user-memory-input>", "<task-notification>"];
const COUNTS: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];

/// The session's own lines, or those of its subagents.
#[derive(Default)]
struct Chain {
    tree: Tree,
    has_messages: bool,
    /// The last prompt, reply or summary.
    tip: Option<u64>,
    last_reply: Option<u64>,
    /// The line and the message id of each part of a reply.
    replies: Vec<(u64, String)>,
    /// Each line that cannot start a branch, and the nearest line above it that can.
    followers: HashMap<u64, Option<u64>>,
    fingerprint: Fingerprint,
}

impl Chain {
    fn add(&mut self, line: &Line, record: &Value) {
        let is_message = matches!(word(&record["type"]), "user" | "assistant");
        let id = record["uuid"].as_str();
        let is_queued = queued_prompt(record).is_some();
        if !is_message && !is_queued && id.is_none() {
            return;
        }
        let can_branch = can_branch(record);
        let named = record["parentUuid"].as_str().or(record["logicalParentUuid"].as_str());
        let is_stale = |id: &&str| !can_branch && self.tree.line_of(id) < self.last_reply;
        let parent = named.filter(|id| !is_stale(id)).map_or(Parent::Unstated, Parent::Named);
        if !self.tree.add(line.number, id, parent) {
            return;
        }
        if is_message || is_queued {
            self.has_messages = true;
            self.fingerprint.add(&line.text);
        }
        if !can_branch {
            let parent = self.tree.parent_of(line.number);
            let leader = parent.and_then(|line| *self.followers.get(&line).unwrap_or(&Some(line)));
            self.followers.insert(line.number, leader);
            return;
        }
        self.tip = Some(line.number);
        if record["type"] == "assistant" {
            self.last_reply = Some(line.number);
            let id = record["message"]["id"].as_str();
            self.replies.extend(id.map(|id| (line.number, id.to_owned())));
        }
    }

    /// The lines of the live branch, with every part of its replies and all that follows them.
    fn live(&self) -> HashSet<u64> {
        let mut live: HashSet<_> = self.tree.branch(self.tip).into_iter().collect();
        let on_branch = self.replies.iter().filter(|(line, _)| live.contains(line));
        let ids: HashSet<_> = on_branch.map(|(_, id)| id).collect();
        live.extend(self.replies.iter().filter(|(_, id)| ids.contains(id)).map(|(line, _)| line));
        for (line, leader) in &self.followers {
            if leader.is_none_or(|leader| live.contains(&leader)) {
                live.insert(*line);
            }
        }
        live
    }
}

fn can_branch(record: &Value) -> bool {
    let is_prompt = |block: &Value| {
        block["type"] != "tool_result"
            && !starts_with_any(block, &NOT_TYPED)
            && !starts_with_any(block, &NOT_A_PROMPT)
    };
    match word(&record["type"]) {
        "assistant" => record["message"]["model"] != "<synthetic>",
        "user" if record["isMeta"] == true => false,
        "user" => json::items(&record["message"]["content"]).iter().any(is_prompt),
        _ => false,
    }
}

/// What the person typed while a turn was running.
fn queued_prompt(record: &Value) -> Option<&Value> {
    let attachment = &record["attachment"];
    (attachment["type"] == "queued_command").then(|| &attachment["prompt"])
}

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let mut main = Chain::default();
    let mut side = Chain::default();
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(record) = json::parse::<Value>(&line.text) else { continue };
        let chain = if record["isSidechain"] == true { &mut side } else { &mut main };
        chain.add(&line, &record);
    }
    drop(lines);
    // A subagent's own file holds nothing else.
    let of_subagent = !main.has_messages;
    let chain = if of_subagent { side } else { main };
    let live = chain.live();

    let mut writer = Writer::begin_log(target, chain.fingerprint)?;
    let mut last_reply = Value::Null;
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(record) = line.record(writer.skipped()) else { continue };
        let message = &record["message"];
        let is_live = live.contains(&line.number);
        let queued = queued_prompt(&record);
        writer.at(json::time(&record["timestamp"]));
        match word(&record["type"]) {
            kind if !matches!(kind, "user" | "assistant") && queued.is_none() => {
                writer.skipped().add_kind(kind, "records");
            }
            _ if record["isSidechain"] == true && !of_subagent => {
                writer.skipped().add("messages of subagents");
            }
            _ if !is_live => read_abandoned(message, &mut writer),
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
            _ => read_user(&record, queued.unwrap_or(&message["content"]), &mut writer),
        }
        writer.advance()?;
    }
    writer.finish(target)
}

/// A result still counts if it answers a live call.
fn read_abandoned(message: &Value, writer: &mut Writer) {
    let mut is_kept = false;
    for block in json::items(&message["content"]) {
        let id = word(&block["tool_use_id"]);
        if writer.awaits(id) {
            let output = json::text(&block["content"], writer.skipped());
            writer.result(id, block["is_error"] == true, output);
            is_kept = true;
        }
    }
    if !is_kept {
        writer.skipped().add(ABANDONED);
    }
}

fn read_user(record: &Value, content: &Value, writer: &mut Writer) {
    if let Some(command) = command_with_arguments(content) {
        return writer.user(command);
    }
    let Some(text) = user_text(content, &NOT_TYPED, writer) else { return };
    if record["isCompactSummary"] == true {
        writer.summary(text, None);
    } else if record["isMeta"] == true {
        writer.skipped().add(INJECTED);
    } else if text.starts_with("<bash-std") {
        writer.note(text);
    } else {
        writer.user(as_typed(&text));
    }
}

/// Without what an editor put before it, and with a `!command` as it was typed.
fn as_typed(mut text: &str) -> String {
    for tag in ["ide_opened_file", "ide_selection", "ide_diagnostics"] {
        let inside = text.trim_start().strip_prefix(&format!("<{tag}>"));
        let after = inside.and_then(|inside| inside.split_once(&format!("</{tag}>")));
        text = after.map_or(text, |(_, after)| after.trim_start());
    }
    let command =
        text.strip_prefix("<bash-input>").and_then(|rest| rest.split_once("</bash-input>"));
    command.map_or(text.to_owned(), |(command, rest)| format!("!{command}{rest}"))
}

/// A slash command as it was typed, if the person added words to it.
fn command_with_arguments(content: &Value) -> Option<String> {
    let [part] = json::items(content) else { return None };
    let text = word(part.get("text").unwrap_or(part));
    let inside = |tag: &str| {
        let (_, rest) = text.split_once(&format!("<{tag}>"))?;
        Some(rest.rsplit_once(&format!("</{tag}>"))?.0.trim()).filter(|text| !text.is_empty())
    };
    if !starts_with_any(part, &NOT_TYPED) {
        return None;
    }
    Some(format!("{} {}", inside("command-name")?, inside("command-args")?))
}
