//! The export of Claude.ai: conversations, in each of which a reply holds its own calls and results.

use serde_json::{Value, json};

use super::{
    blocks::{reply_of_blocks, unknown_message},
    conversations,
};
use crate::{
    Error,
    json::{self, add_paragraph, word},
    source::Source,
    target::{Fingerprint, Target},
    writer::Writer,
};

pub(crate) fn import(source: &mut Source<'_>, target: &mut Target<'_>) -> Result<(), Error> {
    conversations::each(source, target, import_one)
}

fn import_one(conversation: &Value, target: &mut Target<'_>) -> Result<(), Error> {
    let messages = json::items(&conversation["chat_messages"]);
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(word(&conversation["uuid"]));
    for message in messages {
        fingerprint.add(&json!([message["uuid"], message["text"]]).to_string());
    }
    let mut writer = Writer::begin_log(target, fingerprint)?;
    writer.title(word(&conversation["name"]));
    writer.at(json::time(&conversation["created_at"]));
    for message in messages {
        writer.at(json::time(&message["created_at"]));
        read(message, &mut writer);
        writer.advance()?;
    }
    writer.finish(target)
}

fn read(message: &Value, writer: &mut Writer) {
    // `text` repeats the blocks, and older exports have nothing else.
    let has_blocks = !json::items(&message["content"]).is_empty();
    let content = &message[if has_blocks { "content" } else { "text" }];
    match word(&message["sender"]) {
        "human" => {
            let mut text = json::text(content, writer.skipped());
            for file in json::items(&message["attachments"]) {
                let name = word(&file["file_name"]);
                add_paragraph(
                    &mut text,
                    &format!("[{name}]\n{}", word(&file["extracted_content"])),
                );
            }
            json::items(&message["files"])
                .iter()
                .for_each(|_| writer.skipped().add("uploaded files"));
            writer.user(text);
        }
        "assistant" => {
            let is_result = |block: &Value| block["type"] == "tool_result";
            for blocks in
                json::items(content).chunk_by(|one, next| is_result(one) == is_result(next))
            {
                if !is_result(&blocks[0]) {
                    let reply = reply_of_blocks(&json!({"content": blocks}), writer.skipped());
                    writer.reply(reply);
                    continue;
                }
                for result in blocks {
                    let output = json::text(&result["content"], writer.skipped());
                    writer.result(word(&result["tool_use_id"]), result["is_error"] == true, output);
                }
            }
        }
        sender => unknown_message(sender, content, writer),
    }
}
