//! Turns what a log says into entries that the state machine accepts: in turns, and with each call
//! followed by its mark of import and exactly one result.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    time::SystemTime,
};

use tole_core::{
    Call, CallId, CallStatus, EntryId, Outcome, Payload, Reply, SessionId,
    payload::{Approval, Context, Notice, Summary, ToolResult, User},
    text::clip,
};

use crate::{
    Error,
    json::add_paragraph,
    report::Skipped,
    target::{Draft, Target},
};

/// How many messages may come between a call and its result.
const HELD_MAX: usize = 64;
const CALLS_MAX: usize = 1024;
const TEXT_BYTES_MAX: usize = 8 << 20;
const NO_RESULT: &str = "The imported log holds no result for this call.";

enum Item {
    User(String),
    Reply(Box<Held>),
    Note(String),
    System(String),
    Summary {
        text: String,
        keep_from: Option<u64>,
    },
    /// A place that a later summary names.
    Anchor(u64),
}

/// A reply that may still grow, or get results.
struct Held {
    reply: Reply,
    results: Vec<Option<(SystemTime, CallStatus, String)>>,
}

/// Writes one conversation. It holds the file's tally of what was skipped until it finishes.
pub(crate) struct Writer {
    skipped: Skipped,
    draft: Draft,
    held: VecDeque<(SystemTime, Item)>,
    /// The time of what is being read, and of what was last written.
    now: SystemTime,
    written_at: SystemTime,
    is_answered: bool,
    has_messages: bool,
    waiting_anchors: Vec<u64>,
    anchors: HashMap<u64, EntryId>,
}

impl Writer {
    /// `None` if the session `id` exists.
    pub(crate) fn begin(target: &mut Target<'_>, id: SessionId) -> Result<Option<Self>, Error> {
        let now = SystemTime::now();
        Ok(target.begin(id)?.map(|draft| Self {
            skipped: mem::take(&mut target.skipped),
            draft,
            held: VecDeque::new(),
            now,
            written_at: now,
            is_answered: false,
            has_messages: false,
            waiting_anchors: Vec::new(),
            anchors: HashMap::new(),
        }))
    }

    pub(crate) fn skipped(&mut self) -> &mut Skipped {
        &mut self.skipped
    }

    /// What follows happened at this time; if it is unknown, at the time of what came before.
    pub(crate) fn at(&mut self, time: Option<SystemTime>) {
        self.now = time.unwrap_or(self.now);
    }

    pub(crate) fn title(&mut self, title: &str) {
        if !title.trim().is_empty() {
            self.draft.title = Some(title.to_owned());
        }
    }

    pub(crate) fn user(&mut self, text: String) {
        self.hold_text(text, Item::User);
    }

    /// Something that the model was shown, but not asked to answer.
    pub(crate) fn note(&mut self, text: String) {
        self.hold_text(text, Item::Note);
    }

    /// A system prompt. It is kept in the record, and never sent.
    pub(crate) fn system(&mut self, text: String) {
        self.hold_text(text, Item::System);
    }

    /// A summary of all that came before, or before the [`anchor`](Self::anchor) `keep_from`.
    pub(crate) fn summary(&mut self, text: String, keep_from: Option<u64>) {
        self.hold_text(text, |text| Item::Summary { text, keep_from });
    }

    pub(crate) fn anchor(&mut self, key: u64) {
        self.held.push_back((self.now, Item::Anchor(key)));
    }

    fn hold_text(&mut self, mut text: String, item: impl FnOnce(String) -> Item) {
        if text.trim().is_empty() {
            return self.skipped().add("empty messages");
        }
        shorten(&mut text, self.skipped());
        self.held.push_back((self.now, item(text)));
    }

    /// A new reply. Its calls carry the log's ids as their `wire_id`.
    pub(crate) fn reply(&mut self, reply: Reply) {
        let empty = Held { reply: Reply::default(), results: Vec::new() };
        self.held.push_back((self.now, Item::Reply(Box::new(empty))));
        self.continue_reply(reply);
    }

    /// A thought, some words or a call, from a log that does not say where a reply ends. A reply is
    /// taken to be thoughts, then words, then calls.
    pub(crate) fn reply_part(&mut self, part: Reply) {
        match self.held.back() {
            Some((_, Item::Reply(held)))
                if held.results.iter().all(Option::is_none)
                    && (!part.calls.is_empty()
                        || (held.reply.text.is_empty() && held.reply.calls.is_empty())) =>
            {
                self.continue_reply(part);
            }
            _ => self.reply(part),
        }
    }

    /// More of the last reply, or a new one if something else has been said since.
    pub(crate) fn continue_reply(&mut self, more: Reply) {
        let Some((_, Item::Reply(held))) = self.held.back_mut() else { return self.reply(more) };
        let reply = &mut held.reply;
        add_paragraph(&mut reply.text, &more.text);
        if let Some(reasoning) = more.reasoning.filter(|text| !text.is_empty()) {
            add_paragraph(reply.reasoning.get_or_insert_default(), &reasoning);
        }
        for call in more.calls {
            if reply.calls.len() == CALLS_MAX {
                self.skipped.add(&format!("calls past the {CALLS_MAX}th of a reply"));
                continue;
            }
            reply.calls.push(call);
            held.results.push(None);
        }
        reply.usage = more.usage.or(reply.usage.take());
        reply.interrupted |= more.interrupted;
        if reply.model.is_empty() {
            reply.model = more.model;
        }
    }

    /// The result of the nearest call with this id. Without an id, only the last reply is meant.
    pub(crate) fn result(&mut self, id: &str, is_error: bool, mut output: String) {
        let is_meant = |call: &Call| id.is_empty() || call.wire_id.as_deref() == Some(id);
        let nearest = self.held.iter_mut().rev().find_map(|(_, item)| match item {
            Item::Reply(held) if id.is_empty() || held.reply.calls.iter().any(is_meant) => {
                Some(held)
            }
            _ => None,
        });
        let slot = nearest.and_then(|held| {
            let mut pairs = held.reply.calls.iter().zip(&mut held.results);
            pairs.find(|(call, result)| result.is_none() && is_meant(call))
        });
        let Some((_, slot)) = slot else {
            return self.skipped.add("results that answer no call");
        };
        shorten(&mut output, &mut self.skipped);
        *slot = Some((self.now, if is_error { CallStatus::Error } else { CallStatus::Ok }, output));
    }

    /// Writes whatever can no longer change. The newest item stays, since it may yet be continued.
    pub(crate) fn advance(&mut self) -> Result<(), Error> {
        while self.held.len() > 1 {
            let awaits = |held: &Held| held.results.iter().any(Option::is_none);
            let is_waiting = matches!(&self.held[0].1, Item::Reply(held) if awaits(held));
            if is_waiting && self.held.len() <= HELD_MAX {
                break;
            }
            self.write_oldest()?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, target: &mut Target<'_>) -> Result<(), Error> {
        while !self.held.is_empty() {
            self.write_oldest()?;
        }
        self.end_turn()?;
        target.skipped = self.skipped;
        if !self.has_messages {
            target.skipped.add("conversations without a message");
            return Ok(());
        }
        target.finish(self.draft, self.written_at, 0)
    }

    fn write_oldest(&mut self) -> Result<(), Error> {
        let Some((at, item)) = self.held.pop_front() else { return Ok(()) };
        let payload: Payload = match item {
            Item::Anchor(key) => {
                self.waiting_anchors.push(key);
                return Ok(());
            }
            Item::Reply(held) => return self.write_reply(at, *held),
            Item::User(text) => {
                self.end_turn()?;
                (self.has_messages, self.is_answered) = (true, false);
                User::new(text).into()
            }
            Item::Note(text) => Notice::Note { text }.into(),
            Item::System(text) => {
                let mut context = Context::default();
                context.system = text;
                context.into()
            }
            Item::Summary { text, keep_from } => {
                let mut summary = Summary::default();
                summary.text = text;
                summary.keep_from = keep_from.and_then(|key| self.anchors.get(&key).copied());
                summary.into()
            }
        };
        self.write(at, payload)
    }

    fn write_reply(&mut self, at: SystemTime, held: Held) -> Result<(), Error> {
        let Held { mut reply, results } = held;
        if reply.text.trim().is_empty() && reply.calls.is_empty() && reply.reasoning.is_none() {
            self.skipped().add("empty messages");
            return Ok(());
        }
        for text in reply.reasoning.iter_mut().chain([&mut reply.text]) {
            shorten(text, self.skipped());
        }
        for call in &mut reply.calls {
            call.id = CallId::generate();
            call.wire_id.take_if(|id| id.is_empty());
            shorten(&mut call.arguments, self.skipped());
        }
        if !self.draft.scribe.in_turn() {
            self.write(at, Notice::Resumed)?;
        }
        (self.has_messages, self.is_answered) =
            (true, reply.calls.is_empty() && !reply.interrupted);
        let marks: Vec<_> = reply.calls.iter().map(Approval::imported).collect();
        self.write(at, reply)?;
        for (mark, result) in marks.into_iter().zip(results) {
            let (ended_at, status, output) =
                result.unwrap_or_else(|| (at, CallStatus::Unknown, NO_RESULT.into()));
            let result = ToolResult::new(&mark.call, &mark.tool, status, output);
            self.write(ended_at, mark)?;
            self.write(ended_at, result)?;
        }
        Ok(())
    }

    fn end_turn(&mut self) -> Result<(), Error> {
        let outcome = if self.is_answered { Outcome::Done } else { Outcome::Cancelled };
        Ok(self.draft.scribe.end_turn(self.written_at, outcome)?)
    }

    fn write(&mut self, at: SystemTime, payload: impl Into<Payload>) -> Result<(), Error> {
        let payload = payload.into();
        // A window must not begin with a result whose call was folded away.
        let can_begin_window = !matches!(payload, Payload::Approval(_) | Payload::ToolResult(_));
        let (_, id) = self.draft.scribe.write(at, payload)?;
        if can_begin_window {
            self.anchors.extend(self.waiting_anchors.drain(..).map(|key| (key, id)));
        }
        self.written_at = at;
        Ok(())
    }
}

fn shorten(text: &mut String, skipped: &mut Skipped) {
    if text.len() > TEXT_BYTES_MAX {
        *text = clip(text, TEXT_BYTES_MAX).into_owned();
        skipped.add(&format!("the middle of texts longer than {} MiB", TEXT_BYTES_MAX >> 20));
    }
}
