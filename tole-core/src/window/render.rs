//! The words in which entries are put to the model.

use crate::{
    Digest, Image, Message, Record, StorageError, checked_blob,
    payload::{Attachment, Notice, Pinned, Summary, User},
};

pub(super) fn summary_text(summary: &Summary) -> String {
    let mut text = format!("[Summary of the conversation so far]\n{}", summary.text);
    if let Some(unread) = summary.unread.describe() {
        text += &format!("\n\n[The summary leaves out {unread}. The history still has it all.]");
    }
    for Pinned { name, text: instructions } in &summary.pinned {
        text += &match instructions {
            Some(instructions) => format!("\n\n[In use: {name}]\n{instructions}"),
            None => {
                format!("\n\n[In use, but too long to repeat: {name}. Load it if you need it.]")
            }
        };
    }
    for message in &summary.messages {
        text += &format!("\n\n[An earlier message of the user]\n{message}");
    }
    if let Some(request) = &summary.request {
        text += &format!("\n\n[The user's message at that point]\n{request}");
    }
    text
}

/// What a notice tells the model, if anything.
pub(super) fn note_text(notice: Notice) -> Option<String> {
    match notice {
        Notice::Note { text } => Some(text),
        Notice::Undone { restored, removed, redo, .. } => {
            undo_text(&[restored, removed].concat(), redo)
        }
        Notice::Gap { .. } => Some("[Part of the conversation is missing here]".into()),
        Notice::BackgroundEnded { text, .. } => Some(format!("[{text}]")),
        Notice::AnswerRejected { problem } => {
            Some(format!("[Your answer does not fit the schema: {problem}. Send only the JSON.]"))
        }
        Notice::EffectsRemain { calls } => Some(format!(
            "[An earlier answer to this message was discarded, but it had made these calls:\n{}]",
            calls.join("\n")
        )),
        _ => None,
    }
}

/// One command can change more files than a window holds names of.
fn undo_text(files: &[String], redo: bool) -> Option<String> {
    const NAMES_MAX: usize = 50;
    let verb = if redo { "brought back" } else { "undid" };
    let mut names = files[..files.len().min(NAMES_MAX)].join(", ");
    if files.len() > NAMES_MAX {
        names += &format!(" and {} more files", files.len() - NAMES_MAX);
    }
    (!files.is_empty()).then(|| format!("[The user {verb} your changes to {names}]"))
}

/// The person's message with its attachments, and the instructions among those.
pub(super) fn user_message(
    record: &dyn Record,
    user: &User,
) -> Result<(Message, Vec<Pinned>), StorageError> {
    let mut text = match &user.preface {
        Some(preface) => format!("{preface}\n{}", user.text),
        None => user.text.clone(),
    };
    let mut images = Vec::new();
    let mut pinned = Vec::new();
    for file in &user.attachments {
        if file.media_type.starts_with("image/") {
            images.push(image(record, file)?);
            continue;
        }
        let content = String::from_utf8_lossy(&checked_blob(record, &file.blob)?).into_owned();
        text += &format!("\n\n[Attached: {}]\n{content}", file.name);
        if file.pinned {
            pinned.push(Pinned { name: file.name.clone(), text: Some(content) });
        }
    }
    if let Some(schema) = &user.schema {
        text +=
            &format!("\n\n[Your final answer must be only JSON that fits this schema]\n{schema}");
    }
    Ok((Message::User { text, images }, pinned))
}

pub(super) fn image(record: &dyn Record, file: &Attachment) -> Result<Image, StorageError> {
    Ok(Image::new(&file.media_type, checked_blob(record, &file.blob)?))
}

/// The hashes of the images in `messages`, the largest image first.
pub(crate) fn images_in(messages: &[Message]) -> Vec<Digest> {
    let mut images = Vec::new();
    for message in messages {
        if let Message::User { images: attached, .. } = message {
            images.extend(attached);
        }
    }
    images.sort_by_key(|image| std::cmp::Reverse(image.bytes.len()));
    images.into_iter().map(|image| Digest::of(&image.bytes)).collect()
}

/// Takes the images with these hashes out of `messages`, and says so in their place.
pub(crate) fn leave_out_images(messages: &mut [Message], left_out: &[Digest]) {
    for message in messages {
        if let Message::User { text, images } = message {
            for _ in images.extract_if(.., |image| left_out.contains(&Digest::of(&image.bytes))) {
                *text += "\n[An image is left out here, because the server would not take it]";
            }
        }
    }
}
