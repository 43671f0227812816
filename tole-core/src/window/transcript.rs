//! What a fold has read: the conversation before the cut, as plain text of a bounded size.
//!
//! What does not fit is given up in this order: the middle of tool output, then the oldest replies
//! and results, and last the oldest of the person's messages. All of that is counted.

use super::{
    history::{Exchange, History},
    render::{note_text, user_message},
};
use crate::{
    Entry, EntryId, Message, Payload, Record, Seq, StorageError,
    payload::{Pinned, ToolResult, Unread},
    text::clip,
};

/// What a call or a result keeps when the history is too long to be read whole.
const CLIPPED_BYTES: usize = 400;
/// With less room than this, older messages are counted without being read.
const ROOM_BYTES_MIN: usize = 100;
const SEPARATOR: &str = "\n\n";

/// The older part of a conversation, ready to be summarized.
#[derive(Default)]
pub(crate) struct Transcript {
    /// Oldest first, beginning with the summary before it.
    pub(crate) text: String,
    /// What `text` leaves out.
    pub(crate) unread: Unread,
    /// What earlier summaries left out.
    pub(crate) unread_before: Unread,
    /// The person's messages, newest first.
    pub(crate) messages: Vec<String>,
    /// The instructions in use, newest first.
    pub(crate) pinned: Vec<Pinned>,
}

struct Line {
    seq: Seq,
    text: String,
    is_tool: bool,
    clipped: bool,
}

/// Lines, newest first.
#[derive(Default)]
struct Lines {
    lines: Vec<Line>,
    bytes: usize,
}

impl Lines {
    fn push(&mut self, line: Line) {
        self.bytes += line.text.len() + SEPARATOR.len();
        self.lines.push(line);
    }

    fn drop_oldest(&mut self) -> bool {
        let oldest = self.lines.pop();
        oldest.inspect(|line| self.bytes -= line.text.len() + SEPARATOR.len()).is_some()
    }
}

struct Reader<'a> {
    record: &'a dyn Record,
    bytes_max: usize,
    tool_bytes_max: usize,
    person: Lines,
    other: Lines,
    /// A reply or a result was left out, and so are all older ones.
    other_is_full: bool,
    transcript: Transcript,
}

impl Transcript {
    /// Reads what lies before `keep_from` and after the last summary, in at most `bytes_max`. A
    /// call or a result keeps at most `tool_bytes_max`.
    pub(crate) fn read(
        record: &dyn Record,
        keep_from: Option<EntryId>,
        bytes_max: usize,
        tool_bytes_max: usize,
    ) -> Result<Self, StorageError> {
        let mut history = History::new(record);
        let mut kept = keep_from;
        let mut reader = Reader {
            record,
            bytes_max,
            tool_bytes_max,
            person: Lines::default(),
            other: Lines::default(),
            other_is_full: false,
            transcript: Self::default(),
        };
        while let Some(exchange) = history.next()? {
            if kept.is_some() {
                kept.take_if(|id| *id == exchange.entry.id);
            } else {
                reader.read(&exchange)?;
            }
        }
        if let Some((_, summary)) = history.summary {
            reader.transcript.unread_before = summary.unread;
            reader.transcript.messages.extend(summary.request);
            reader.transcript.messages.extend(summary.messages.into_iter().rev());
            summary.pinned.into_iter().for_each(|pinned| reader.pin(pinned));
            reader.add_summary(&summary.text);
        }
        Ok(reader.finish())
    }
}

impl Reader<'_> {
    fn read(&mut self, exchange: &Exchange) -> Result<(), StorageError> {
        let Exchange { entry, results } = exchange;
        match &*entry.kind {
            "host_call" => return Ok(()),
            "assistant" if self.other_is_full => {
                self.transcript.unread.messages += 1 + results.len() as u64;
                return results.iter().rev().try_for_each(|result| self.read_pinned(result));
            }
            "user" if self.person.bytes + self.other_share() + ROOM_BYTES_MIN > self.bytes_max => {
                self.transcript.unread.messages += 1;
                return self.read_pinned(entry);
            }
            _ => {}
        }
        for entry in results.iter().rev() {
            if let Payload::ToolResult(result) = entry.read()? {
                self.transcript.unread.images += result.attachments.len() as u64;
                self.add_other(entry.seq, format!("Result: {}", result.output), true);
                if let Some(name) = result.pinned {
                    self.pin(Pinned { name, text: Some(result.output) });
                }
            }
        }
        match entry.read()? {
            Payload::User(user) => {
                let (message, pinned) = user_message(self.record, &user)?;
                if let Message::User { images, .. } = &message {
                    self.transcript.unread.images += images.len() as u64;
                }
                pinned.into_iter().for_each(|pinned| self.pin(pinned));
                if self.add_person(entry.seq, format!("User: {}", message.text())) {
                    self.transcript.messages.push(user.text);
                }
            }
            Payload::Assistant(reply) => {
                for call in reply.calls.iter().rev() {
                    let text = format!("Calls {} {}", call.tool, call.arguments);
                    self.add_other(entry.seq, text, true);
                }
                if !reply.text.is_empty() {
                    self.add_other(entry.seq, format!("Assistant: {}", reply.text), false);
                }
            }
            Payload::Notice(notice) => {
                if let Some(text) = note_text(notice) {
                    self.add_other(entry.seq, format!("Note: {text}"), false);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Instructions stay in use even if there is no room to read the entry that brought them.
    fn read_pinned(&mut self, entry: &Entry) -> Result<(), StorageError> {
        match entry.read()? {
            Payload::ToolResult(ToolResult { pinned: Some(name), output, .. }) => {
                self.pin(Pinned { name, text: Some(output) });
            }
            Payload::User(user) if user.attachments.iter().any(|file| file.pinned) => {
                let (_, pinned) = user_message(self.record, &user)?;
                pinned.into_iter().for_each(|pinned| self.pin(pinned));
            }
            _ => {}
        }
        Ok(())
    }

    fn pin(&mut self, pinned: Pinned) {
        if self.transcript.pinned.iter().all(|newer| newer.name != pinned.name) {
            self.transcript.pinned.push(pinned);
        }
    }

    /// The newest replies and results keep this much, however much the person has said.
    fn other_share(&self) -> usize {
        self.other.bytes.min(self.bytes_max / 4)
    }

    fn has_room(&self, text: &str) -> bool {
        self.person.bytes + self.other.bytes + text.len() + SEPARATOR.len() <= self.bytes_max
    }

    fn add_other(&mut self, seq: Seq, text: String, is_tool: bool) {
        let mut line = Line { seq, text, is_tool, clipped: false };
        line.clip_to(self.tool_bytes_max);
        if !self.has_room(&line.text) {
            self.clip_tool_output();
            line.clip_to(self.tool_bytes_max);
        }
        self.other_is_full |= !self.has_room(&line.text);
        if self.other_is_full {
            self.transcript.unread.messages += 1;
        } else {
            self.other.push(line);
        }
    }

    /// Returns whether there was room.
    fn add_person(&mut self, seq: Seq, text: String) -> bool {
        if !self.has_room(&text) {
            self.clip_tool_output();
        }
        let needed = self.person.bytes + self.other_share() + text.len() + SEPARATOR.len();
        if needed > self.bytes_max {
            self.transcript.unread.messages += 1;
            return false;
        }
        while !self.has_room(&text) && self.other.drop_oldest() {
            self.other_is_full = true;
            self.transcript.unread.messages += 1;
        }
        self.person.push(Line { seq, text, is_tool: false, clipped: false });
        true
    }

    /// The summary stands for everything before it, so all else makes room for it.
    fn add_summary(&mut self, summary: &str) {
        let text = format!("[Summary of the conversation so far]\n{summary}");
        let mut line = Line { seq: 0, text, is_tool: true, clipped: false };
        line.clip_to(self.bytes_max / 2);
        if !self.has_room(&line.text) {
            self.clip_tool_output();
        }
        while !self.has_room(&line.text) && (self.other.drop_oldest() || self.person.drop_oldest())
        {
            self.transcript.unread.messages += 1;
        }
        self.person.push(line);
    }

    fn clip_tool_output(&mut self) {
        if self.tool_bytes_max > CLIPPED_BYTES {
            self.tool_bytes_max = CLIPPED_BYTES;
            for mut line in std::mem::take(&mut self.other).lines {
                line.clip_to(CLIPPED_BYTES);
                self.other.push(line);
            }
        }
    }

    fn finish(self) -> Transcript {
        let mut lines: Vec<_> = self.person.lines.into_iter().chain(self.other.lines).collect();
        lines.reverse();
        lines.sort_by_key(|line| line.seq);
        let mut transcript = self.transcript;
        transcript.unread.clipped = lines.iter().filter(|line| line.clipped).count() as u64;
        let texts: Vec<_> = lines.into_iter().map(|line| line.text).collect();
        transcript.text = texts.join(SEPARATOR);
        transcript
    }
}

impl Line {
    fn clip_to(&mut self, tool_bytes_max: usize) {
        if self.is_tool && self.text.len() > tool_bytes_max {
            self.text = clip(&self.text, tool_bytes_max).into_owned();
            self.clipped = true;
        }
    }
}
