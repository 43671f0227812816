//! The messages of the next request, kept in step with the record.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
};

use super::{
    history::History,
    render::{image, leave_out_images, note_text, summary_text, user_message},
    size::{message_tokens, reply_tokens, result_bytes_max, tokens_in},
};
use crate::{
    CallId, EntryId, Message, Payload, Record, StorageError,
    payload::{Notice, ToolResult},
    text::clip,
};

/// The summary, if there is one, and then everything that is sent whole.
pub(crate) struct Window {
    /// The model's window, by which results are clipped and loading stops.
    pub(crate) capacity_tokens: u64,
    pub(crate) messages: Vec<Message>,
    /// There is older history that was neither loaded nor summarized.
    pub(crate) partial: bool,
    /// A refused message was left out, which resuming its turn may bring back.
    pub(crate) skipped_refused: bool,
    /// What is known about each of `messages`.
    slots: Vec<Slot>,
    /// The person's latest message, if the summary holds it.
    folded_request: Option<String>,
    /// The server's count for the last request and reply, and our estimate of what came after.
    counted: Option<(u64, u64)>,
    estimate: u64,
    /// The calls of the last reply that have no result yet.
    awaited: VecDeque<CallId>,
    /// The results of its other calls. They are clipped together, once all are there.
    results: Vec<ToolResult>,
}

#[derive(Clone, Copy)]
struct Slot {
    id: EntryId,
    tokens: u64,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Summary,
    /// The message that began a turn.
    Request,
    /// A message in mid-turn.
    Steer,
    Reply,
    Note,
    /// It must stay with the reply before it.
    Dependent,
}

/// Where a fold parts the window.
pub(crate) struct Cut {
    /// The oldest entry that stays. With `None`, nothing does.
    pub(crate) keep_from: Option<EntryId>,
    /// The size of what stays.
    pub(crate) kept_tokens: u64,
    /// The message that began the open turn, if it is folded.
    pub(crate) request: Option<String>,
}

impl Window {
    /// Reads back to the last summary, or until the window is full, however long the session is.
    /// Fills `marks` from the results that it reads.
    pub(crate) fn load(
        record: &dyn Record,
        capacity_tokens: u64,
        marks: &mut BTreeMap<String, String>,
    ) -> Result<Self, StorageError> {
        let mut history = History::new(record);
        let mut newest_first = Vec::new();
        let mut tokens = 0;
        let mut partial = false;
        let mut after_summary = 0;
        let mut has_request = false;
        let mut has_reply = false;
        marks.clear();
        while let Some(exchange) = history.next()? {
            let payload = exchange.entry.read()?;
            let mut results = Vec::new();
            for entry in exchange.results.iter().rev() {
                if let Payload::ToolResult(mut result) = entry.read()? {
                    for (key, value) in mem::take(&mut result.marks) {
                        marks.entry(key).or_insert(value);
                    }
                    result.details = None;
                    results.push(result);
                }
            }
            let weight = match &payload {
                Payload::HostCall(_) => continue,
                // A message that is too large by itself must not push the others out.
                Payload::User(_) if !has_request && !has_reply => 0,
                Payload::User(user) => tokens_in(user.text.len()) + 1,
                Payload::Assistant(reply) => {
                    reply_tokens(reply) + results_tokens(&results, capacity_tokens) + 1
                }
                _ => 0,
            };
            partial = weight > 0 && has_request && tokens > capacity_tokens;
            if partial {
                break;
            }
            tokens += weight;
            has_reply |= matches!(payload, Payload::Assistant(_));
            has_request |=
                history.summary.is_some() || matches!(&payload, Payload::User(user) if !user.steer);
            after_summary += usize::from(history.summary.is_none());
            newest_first.push((exchange.entry.id, payload, results));
        }

        let mut window = Self {
            capacity_tokens,
            messages: Vec::new(),
            partial,
            skipped_refused: history.skipped_refused,
            slots: Vec::new(),
            folded_request: None,
            counted: None,
            estimate: 0,
            awaited: VecDeque::new(),
            results: Vec::new(),
        };
        if let Some((id, summary)) = history.summary {
            window.add(id, Role::Summary, Message::user(summary_text(&summary)));
            window.folded_request = summary.request;
        }
        while let Some((id, payload, results)) = newest_first.pop() {
            window.push(record, id, payload)?;
            for result in results.into_iter().rev() {
                window.push(record, id, result.into())?;
            }
            // A count from before the summary includes what has since been folded.
            if newest_first.len() >= after_summary {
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
                self.folded_request.take_if(|_| !user.steer);
                let role = if user.steer { Role::Steer } else { Role::Request };
                self.add(id, role, user_message(record, &user)?.0);
            }
            Payload::Assistant(reply) => {
                let counted = reply.usage.as_ref().map(|usage| (usage.total_tokens(), 0));
                self.awaited = reply.calls.iter().map(|call| call.id.clone()).collect();
                self.add(id, Role::Reply, reply.into());
                self.counted = counted.or(self.counted);
            }
            Payload::ToolResult(result) if self.awaited.front() == Some(&result.call) => {
                self.awaited.pop_front();
                self.results.push(ToolResult { details: None, ..result });
                if self.awaited.is_empty() {
                    self.add_results(record, id)?;
                }
            }
            // Servers either refuse a request that ends in a reply, or repeat that reply.
            Payload::Notice(Notice::Resumed) => {
                if matches!(self.messages.last(), Some(Message::Assistant(r)) if r.interrupted) {
                    self.add(id, Role::Dependent, Message::user("You were interrupted. Go on."));
                }
            }
            Payload::Notice(Notice::ImagesLeftOut { images, .. }) => {
                leave_out_images(&mut self.messages, &images);
            }
            Payload::Notice(notice) => {
                if let Some(text) = note_text(notice) {
                    self.add(id, Role::Note, Message::user(text));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_results(&mut self, record: &dyn Record, id: EntryId) -> Result<(), StorageError> {
        let results = mem::take(&mut self.results);
        let sizes = results.iter().map(|result| result.output.len());
        let bytes_max = result_bytes_max(sizes, self.capacity_tokens);
        let mut names = Vec::new();
        let mut images = Vec::new();
        for result in results {
            let text = clip(&result.output, bytes_max);
            self.add(id, Role::Dependent, Message::result(result.call, text));
            for file in result.attachments {
                images.push(image(record, &file)?);
                names.push(file.name);
            }
        }
        // On the wire, only a message from the user's side can hold an image.
        if !images.is_empty() {
            let text = format!("[The images of those results: {}]", names.join(", "));
            self.add(id, Role::Dependent, Message::with_images(text, images));
        }
        Ok(())
    }

    fn add(&mut self, id: EntryId, role: Role, message: Message) {
        let tokens = message_tokens(&message);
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

    /// How many of our estimated tokens make a hundred of the server's.
    pub(crate) fn estimate_percent(&self, context_tokens: u64) -> u64 {
        ((context_tokens + self.estimate) * 100 / self.tokens(context_tokens).max(1)).clamp(25, 100)
    }

    /// Where the messages begin that the model has not been sent yet.
    pub(crate) fn unseen_from(&self) -> usize {
        self.slots.iter().rposition(|slot| slot.role == Role::Reply).map_or(0, |at| at + 1)
    }

    /// The entry and the size of the person's largest message in this turn that has no reply yet.
    pub(crate) fn unanswered(&self) -> Option<(EntryId, u64)> {
        let from = self.unseen_from().max(self.request().unwrap_or(0));
        let messages = self.slots[from..].iter();
        let largest = messages
            .filter(|slot| matches!(slot.role, Role::Request | Role::Steer))
            .max_by_key(|slot| slot.tokens)?;
        Some((largest.id, largest.tokens))
    }

    /// The size of what no fold may take from an open turn.
    pub(crate) fn protected_tokens(&self) -> u64 {
        self.slots[self.protected_from()..].iter().map(|slot| slot.tokens).sum()
    }

    /// Parts the window so that about `keep_tokens` stay, beside what an open turn must keep. A
    /// call and its results are never parted. Returns `None` if there is nothing to fold.
    pub(crate) fn cut(&self, keep_tokens: u64, in_turn: bool) -> Option<Cut> {
        let mut cut = if in_turn { self.protected_from() } else { self.slots.len() };
        let mut tokens = 0;
        for (at, slot) in self.slots[..cut].iter().enumerate().rev() {
            tokens += slot.tokens;
            if tokens > keep_tokens || slot.role == Role::Summary {
                break;
            }
            if slot.role != Role::Dependent {
                cut = at;
            }
        }
        // A summary that was written for a larger window is folded again.
        let shrinks = |slot: &Slot| {
            slot.role != Role::Summary || in_turn && slot.tokens > self.capacity_tokens / 2
        };
        if !self.partial && !self.slots[..cut].iter().any(shrinks) {
            return None;
        }
        let request = match self.request() {
            Some(at) => (at < cut).then(|| self.messages[at].text().to_owned()),
            None => self.folded_request.clone(),
        };
        Some(Cut {
            keep_from: self.slots.get(cut).map(|slot| slot.id),
            kept_tokens: self.slots[cut..].iter().map(|slot| slot.tokens).sum(),
            request: request.filter(|_| in_turn),
        })
    }

    fn request(&self) -> Option<usize> {
        self.slots.iter().rposition(|slot| slot.role == Role::Request)
    }

    /// An open turn keeps what the model has not seen: its first message, or the latest results
    /// with the reply that asked for them.
    fn protected_from(&self) -> usize {
        let unseen = self.unseen_from();
        match (self.request(), self.slots.get(unseen).map(|slot| slot.role)) {
            (Some(request), _) if request >= unseen => request,
            (_, Some(Role::Dependent)) => unseen.saturating_sub(1),
            (_, Some(Role::Summary)) => 1,
            _ => unseen,
        }
    }
}

fn results_tokens(results: &[ToolResult], capacity_tokens: u64) -> u64 {
    let sizes = results.iter().map(|result| result.output.len());
    let bytes_max = result_bytes_max(sizes.clone(), capacity_tokens);
    tokens_in(sizes.map(|size| size.min(bytes_max)).sum())
}
