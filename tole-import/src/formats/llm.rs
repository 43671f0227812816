//! What `llm logs --json` prints: one request and its response in each element, by time, so that
//! conversations may interleave.

use std::{collections::BTreeMap, ops::ControlFlow};

use serde_json::Value;
use tole_core::{Reply, Usage};

use super::blocks::call;
use crate::{
    Error, elements,
    json::{self, word},
    source::Source,
    target::{Fingerprint, Target},
    writer::Writer,
};

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    let mut conversations = BTreeMap::<String, Vec<String>>::new();
    elements::each(source, &mut |_, text| {
        match json::parse::<Value>(text) {
            Some(row) => {
                let id = word(&row["conversation_id"]).to_owned();
                conversations.entry(id).or_default().push(text.to_owned());
            }
            None => json::count_unreadable(text, &mut target.skipped),
        }
        Ok(ControlFlow::Continue(()))
    })?;
    for (conversation, rows) in conversations {
        let rows: Vec<Value> = rows.iter().filter_map(|text| json::parse(text)).collect();
        let mut fingerprint = Fingerprint::default();
        if !conversation.is_empty() {
            fingerprint.add(&conversation);
        }
        rows.iter().for_each(|row| fingerprint.add(word(&row["id"])));
        let mut writer = Writer::begin_log(target, fingerprint)?;
        // By default, llm prints only its newest rows.
        if let Some(start) = rows.first().and_then(|row| json::time(&row["datetime_utc"])) {
            writer.omits_all_before(start);
        }
        let mut system = "";
        for row in &rows {
            writer.at(json::time(&row["datetime_utc"]));
            for result in json::items(&row["tool_results"]) {
                let output = word(&result["output"]).into();
                writer.result(
                    word(&result["tool_call_id"]),
                    !result["exception"].is_null(),
                    output,
                );
            }
            if !["", system].contains(&word(&row["system"])) {
                system = word(&row["system"]);
                writer.system(system.into());
            }
            read(row, &mut writer);
            writer.advance()?;
        }
        writer.finish(target)?;
    }
    Ok(())
}

fn read(row: &Value, writer: &mut Writer) {
    let mut prompt = String::new();
    // Some versions have them in the prompt already.
    let fragments = json::items(&row["prompt_fragments"]).iter().map(|one| word(&one["content"]));
    for fragment in fragments.filter(|fragment| !word(&row["prompt"]).contains(fragment.trim())) {
        json::add_paragraph(&mut prompt, fragment);
    }
    json::add_paragraph(&mut prompt, word(&row["prompt"]));
    json::items(&row["attachments"]).iter().for_each(|_| writer.skipped().add("attachments"));
    if !prompt.is_empty() {
        writer.user(prompt);
    }
    let mut reply = Reply::text(word(&row["response"]));
    reply.model = word(&row["model"]).into();
    reply.reasoning = row["reasoning"].as_str().map(str::to_owned);
    let counts = json::count(&row["input_tokens"]).zip(json::count(&row["output_tokens"]));
    reply.usage = counts.map(|(input, output)| {
        let mut usage = Usage::new(input, output);
        usage.cached_tokens = cached_tokens(&row["token_details"]).unwrap_or(0).min(input);
        usage
    });
    let asked = |one: &Value| {
        call(word(&one["tool_call_id"]), word(&one["name"]), json::arguments(&one["arguments"]))
    };
    reply.calls = json::items(&row["tool_calls"]).iter().map(asked).collect();
    writer.reply(reply);
}

fn cached_tokens(details: &Value) -> Option<u64> {
    let details = details.as_str().and_then(json::parse).unwrap_or_else(|| details.clone());
    json::count(&details["prompt_tokens_details"]["cached_tokens"])
}
