//! Sessions of pi: a header, then a tree of entries whose last one is the tip.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::{ABANDONED, reply_of_blocks, usage};
use crate::{
    Error,
    json::{self, word},
    source::Source,
    target::{Fingerprint, Target},
    tree::{Parent, Tree},
    writer::Writer,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Links {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    /// Null at a root. The first version of the format has no links at all.
    #[serde(default = "unstated")]
    parent_id: Option<String>,
    first_kept_entry_id: Option<String>,
}

fn unstated() -> Option<String> {
    Some(String::new())
}

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let (mut tree, mut fingerprint) = (Tree::default(), Fingerprint::default());
    // The line of each compaction, and the first line that it keeps.
    let mut kept_from = HashMap::new();
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(links) = json::parse::<Links>(&line.text) else { continue };
        fingerprint.add(&line.text);
        if links.kind != "session" {
            let first_kept = links.first_kept_entry_id.and_then(|id| tree.line_of(&id));
            kept_from.extend(first_kept.map(|first| (line.number, first)));
            let parent = links.parent_id.as_deref().map_or(Parent::None, Parent::Named);
            tree.add(line.number, links.id.as_deref(), parent);
        }
    }
    drop(lines);
    let live = tree.branch(tree.last());
    let anchors: HashSet<_> = kept_from.values().collect();

    let Some(mut writer) = Writer::begin(target, fingerprint.id())? else { return Ok(()) };
    let mut lines = source.lines()?;
    while let Some(line) = lines.next()? {
        let Some(entry) = line.record(writer.skipped()) else { continue };
        let is_live = live.binary_search(&line.number).is_ok();
        if is_live && anchors.contains(&line.number) {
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
            let (command, output) = (word(&message["command"]), word(&message["output"]));
            writer.note(format!("The user ran `{command}`:\n{output}"));
        }
        role => writer.skipped().add_kind(role, "messages"),
    }
}
