//! The part of a session that a model is sent, rebuilt from the record.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    Branch, CallId, Digest, EntryId, Image, Message, Payload, Record, StorageError,
    payload::{Notice, Summary, User},
    text::clip,
};

/// True of English prose and code. A server's own count corrects it from reply to reply.
pub(crate) const BYTES_PER_TOKEN: u64 = 4;
const TOKENS_PER_MESSAGE: u64 = 4;
const TOKENS_PER_IMAGE: u64 = 1000;
/// One result may fill this fraction of the window, so that it can never wedge a turn.
const RESULT_SHARE: u64 = 4;

pub(crate) struct Window {
    /// The model's window, by which results are clipped and loading stops.
    pub(crate) capacity_tokens: u64,
    /// The summary, if there is one, and then everything that is sent whole.
    pub(crate) messages: Vec<Message>,
    /// What is known about each of `messages`.
    pub(crate) slots: Vec<Slot>,
    /// The person's latest message, if the summary holds it.
    pub(crate) folded_request: Option<String>,
    /// There is older history that was neither loaded nor summarized.
    pub(crate) partial: bool,
    /// The server's count for the last request and reply, and our estimate of what came after.
    counted: Option<(u64, u64)>,
    estimate: u64,
    awaited: VecDeque<CallId>,
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) id: EntryId,
    pub(crate) tokens: u64,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Summary,
    /// What the person typed.
    Request,
    /// A reply, or a note from tole.
    Said,
    /// It must stay with the reply before it.
    Dependent,
}

pub(crate) fn tokens_in(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}

pub(crate) fn bytes_in(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(BYTES_PER_TOKEN)).unwrap_or(usize::MAX)
}

impl Window {
    /// Reads back to the last summary, or until the window is full, however long the session is.
    pub(crate) fn load(
        record: &dyn Record,
        capacity_tokens: u64,
        marks: &mut BTreeMap<String, String>,
    ) -> Result<Self, StorageError> {
        let (mut summary, mut kept, mut partial) = (None::<(EntryId, Summary)>, Vec::new(), false);
        let (mut tokens, mut has_request, mut counts_from) = (0, false, 0);
        for entry in Branch::new(record) {
            let entry = entry?;
            let is_last = summary.as_ref().is_some_and(|(_, s)| s.keep_from == Some(entry.id));
            if matches!(&*entry.kind, "user" | "assistant" | "tool_result" | "summary" | "event") {
                let mut payload = entry.read()?;
                tokens += weigh(&mut payload, capacity_tokens);
                has_request |= matches!(payload, Payload::User(_) | Payload::Summary(_));
                let starts = matches!(payload, Payload::User(_) | Payload::Assistant(_));
                match payload {
                    Payload::Summary(found) if summary.is_none() => {
                        let keeps_nothing = found.keep_from.is_none();
                        (summary, counts_from) = (Some((entry.id, found)), kept.len());
                        if keeps_nothing {
                            break;
                        }
                    }
                    payload => kept.push((entry.id, payload)),
                }
                partial = !is_last && starts && has_request && tokens > capacity_tokens;
            }
            if is_last || partial {
                break;
            }
        }

        let mut window = Self {
            capacity_tokens,
            messages: Vec::new(),
            slots: Vec::new(),
            folded_request: None,
            partial,
            counted: None,
            estimate: 0,
            awaited: VecDeque::new(),
        };
        let summarized = summary.is_some();
        if let Some((id, summary)) = summary {
            window.add(id, Role::Summary, Message::user(summary_text(&summary)));
            window.folded_request = summary.request;
        }
        marks.clear();
        while let Some((id, payload)) = kept.pop() {
            if let Payload::ToolResult(result) = &payload {
                marks.extend(result.marks.clone());
            }
            window.push(record, id, payload)?;
            // A count from before the summary includes what has since been folded.
            if summarized && kept.len() >= counts_from {
                window.counted = None;
            }
        }
        Ok(window)
    }

    /// Adds what a new entry shows the model, if anything.
    pub(crate) fn push(
        &mut self,
        record: &dyn Record,
        id: EntryId,
        payload: Payload,
    ) -> Result<(), StorageError> {
        match payload {
            Payload::User(user) => {
                self.folded_request = None;
                self.add(id, Role::Request, user_message(record, user)?);
            }
            Payload::Assistant(reply) => {
                let counted = reply.usage.as_ref().map(|usage| (usage.total_tokens(), 0));
                self.awaited = reply.calls.iter().map(|call| call.id.clone()).collect();
                self.add(id, Role::Said, reply.into());
                self.counted = counted.or(self.counted);
            }
            Payload::ToolResult(result) if self.awaited.front() == Some(&result.call) => {
                self.awaited.pop_front();
                let text = clip(&result.output, bytes_in(self.capacity_tokens / RESULT_SHARE));
                self.add(
                    id,
                    Role::Dependent,
                    Message::Tool { call: result.call, text: text.into() },
                );
            }
            Payload::Notice(Notice::Resumed) => {
                // Servers either refuse a request that ends in a reply, or repeat that reply.
                if matches!(self.messages.last(), Some(Message::Assistant(r)) if r.interrupted) {
                    self.add(id, Role::Dependent, Message::user("You were interrupted. Go on."));
                }
            }
            Payload::Notice(notice) => {
                if let Some(text) = note_text(notice) {
                    self.add(id, Role::Said, Message::user(text));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add(&mut self, id: EntryId, role: Role, message: Message) {
        let tokens = TOKENS_PER_MESSAGE
            + tokens_in(message.text().len())
            + match &message {
                Message::User { images, .. } => TOKENS_PER_IMAGE * images.len() as u64,
                Message::Assistant(reply) => {
                    tokens_in(reply.calls.iter().map(|c| c.tool.len() + c.arguments.len()).sum())
                }
                Message::Tool { .. } => 0,
            };
        self.estimate += tokens;
        if let Some((_, since)) = &mut self.counted {
            *since += tokens;
        }
        self.slots.push(Slot { id, tokens, role });
        self.messages.push(message);
    }

    /// The size of the next request. A server that silently drops part of a prompt counts too few
    /// tokens, so the larger figure wins.
    pub(crate) fn tokens(&self, context_tokens: u64) -> u64 {
        let counted = self.counted.map_or(0, |(counted, since)| counted.saturating_add(since));
        counted.max(context_tokens + self.estimate)
    }

    /// Where the person's latest message is.
    pub(crate) fn request(&self) -> Option<usize> {
        self.slots.iter().rposition(|slot| slot.role == Role::Request)
    }
}

/// Drops what the model is never sent, and estimates the rest from below.
fn weigh(payload: &mut Payload, capacity_tokens: u64) -> u64 {
    TOKENS_PER_MESSAGE
        + match payload {
            Payload::User(user) => tokens_in(user.text.len()),
            Payload::Assistant(reply) => {
                tokens_in(reply.calls.iter().fold(reply.text.len(), |n, c| n + c.arguments.len()))
            }
            Payload::ToolResult(result) => {
                result.details = None;
                tokens_in(result.output.len()).min(capacity_tokens / RESULT_SHARE)
            }
            _ => return 0,
        }
}

fn summary_text(summary: &Summary) -> String {
    let mut text = format!("[Summary of the conversation so far]\n{}", summary.text);
    if let Some(request) = &summary.request {
        text += &format!("\n\n[The user's message at that point]\n{request}");
    }
    text
}

fn note_text(notice: Notice) -> Option<String> {
    match notice {
        Notice::Note { text } => Some(text),
        Notice::Undone { restored, .. } if !restored.is_empty() => {
            Some(format!("[The user undid your changes to {}]", restored.join(", ")))
        }
        Notice::Gap { .. } => Some("[Part of the conversation is missing here]".into()),
        _ => None,
    }
}

fn user_message(record: &dyn Record, user: User) -> Result<Message, StorageError> {
    let mut text = match user.preface {
        Some(preface) => format!("{preface}\n{}", user.text),
        None => user.text,
    };
    let mut images = Vec::new();
    for file in user.attachments {
        let bytes = record.blob(&file.blob)?;
        if Digest::of(&bytes) != file.blob {
            let (place, cause) = (format!("blob {}", file.blob), "it was changed".into());
            return Err(StorageError::Damaged { place, cause });
        }
        if file.media_type.starts_with("image/") {
            images.push(Image { media_type: file.media_type, bytes });
        } else {
            text += &format!("\n\n[Attached: {}]\n{}", file.name, String::from_utf8_lossy(&bytes));
        }
    }
    Ok(Message::User { text, images })
}
