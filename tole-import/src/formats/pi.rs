//! Sessions of pi: a header, then a tree of entries whose last one is the tip.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::blocks::{ABANDONED, reply_of_blocks, unknown_message, usage};
use crate::{
    Error,
    json::{self, word},
    source::Source,
    target::{Fingerprint, Target},
    tree::{Parent, Tree},
    writer::Writer,
};

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let mut tree = Tree::default();
    let mut fingerprint = Fingerprint::default();
    // The line of each compaction, and the first line that it keeps.
    let mut kept_from = HashMap::new();
    let mut entry_lines = Vec::new();
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(entry) = json::parse::<Value>(&line.text) else { continue };
        let Some(kind) = entry["type"].as_str() else { continue };
        fingerprint.add(&line.text);
        entry_lines.push(line.number);
        if kind != "session" {
            // The first version of the format counts entries, the header among them.
            let by_index = json::count(&entry["firstKeptEntryIndex"])
                .and_then(|index| entry_lines.get(index as usize).copied());
            let by_id = entry["firstKeptEntryId"].as_str().and_then(|id| tree.line_of(id));
            kept_from.extend(by_id.or(by_index).map(|first| (line.number, first)));
            let parent = match entry.get("parentId") {
                Some(Value::Null) => Parent::None,
                Some(Value::String(id)) => Parent::Named(id),
                _ => Parent::Unstated,
            };
            tree.add(line.number, entry["id"].as_str(), parent);
        }
    }
    drop(lines);
    let live = tree.branch(tree.last());
    let anchors: HashSet<_> = kept_from.values().collect();

    let mut writer = Writer::begin_log(target, fingerprint)?;
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(entry) = line.record(writer.skipped()) else { continue };
        let is_live = live.binary_search(&line.number).is_ok();
        if (is_live || entry["type"] == "session") && anchors.contains(&line.number) {
            writer.anchor(line.number);
        }
        writer.at(json::time(&entry["timestamp"]).or(json::time(&entry["message"]["timestamp"])));
        match word(&entry["type"]) {
            "session" => {}
            "session_info" => writer.title(word(&entry["name"])),
            "message" if is_live => read(&entry["message"], &mut writer),
            "message" => writer.skipped().add(ABANDONED),
            "compaction" if is_live => {
                writer
                    .summary(word(&entry["summary"]).into(), kept_from.get(&line.number).copied());
            }
            "branch_summary" if is_live => writer.note(word(&entry["summary"]).into()),
            "custom_message" if is_live => {
                let text = json::text(&entry["content"], writer.skipped());
                writer.note(text);
            }
            kind => writer.skipped().add_kind(kind, "records"),
        }
        writer.advance()?;
    }
    writer.finish(target)
}

fn read(message: &Value, writer: &mut Writer) {
    match word(&message["role"]) {
        "assistant" => {
            let mut reply = reply_of_blocks(message, writer.skipped());
            reply.usage = usage(&message["usage"], ["input", "output", "cacheRead", "cacheWrite"]);
            if let Some(usage) = &mut reply.usage {
                // pi writes 0 where it knows no price.
                usage.cost = message["usage"]["cost"]["total"].as_f64().filter(|cost| *cost > 0.0);
            }
            if matches!(word(&message["stopReason"]), "error" | "aborted") {
                reply.interrupted = true;
                for _ in reply.calls.drain(..) {
                    writer.skipped().add("calls of replies that broke off");
                }
            }
            writer.reply(reply);
        }
        role @ ("user" | "toolResult" | "custom" | "hookMessage") => {
            let text = json::text(&message["content"], writer.skipped());
            match role {
                "user" => writer.user(text),
                "toolResult" => {
                    writer.result(word(&message["toolCallId"]), message["isError"] == true, text);
                }
                _ => writer.note(text),
            }
        }
        "bashExecution" if message["excludeFromContext"] != true => {
            let command = word(&message["command"]);
            let output = word(&message["output"]);
            writer.note(format!("The user ran `{command}`:\n{output}"));
        }
        "compactionSummary" | "branchSummary" => writer.note(word(&message["summary"]).into()),
        role => unknown_message(role, &message["content"], writer),
    }
}
