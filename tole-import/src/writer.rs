//! Turns what a log says into entries that the state machine accepts: in turns, and with each call
//! followed by its mark of import and exactly one result.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    time::SystemTime,
};

use tole_core::{
    Call, CallId, CallStatus, EntryId, Outcome, Payload, Reply, Secrets, SessionId, Usage,
    payload::{Approval, Context, Notice, Summary, ToolResult, User},
    text::clip,
};

use crate::{
    Error,
    earlier::{Compared, NO_RESULT},
    json::add_paragraph,
    report::Skipped,
    target::{Draft, Fingerprint, Target},
};

/// How many messages, and bytes, may come between a call and its result. A later one is a note.
const HELD_MAX: usize = 64;
const HELD_BYTES_MAX: usize = 64 << 20;
/// A reply with more calls or bytes goes on in another.
const CALLS_MAX: usize = 1024;
const REPLY_BYTES_MAX: usize = 16 << 20;
const TEXT_BYTES_MAX: usize = 8 << 20;
const TITLE_BYTES_MAX: usize = 4096;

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

impl Held {
    fn reply_bytes(&self) -> usize {
        let reply = &self.reply;
        let arguments: usize = reply.calls.iter().map(|call| call.arguments.len()).sum();
        reply.text.len() + reply.reasoning.as_ref().map_or(0, String::len) + arguments
    }
}

impl Item {
    fn bytes(&self) -> usize {
        match self {
            Self::User(text) | Self::Note(text) | Self::System(text) => text.len(),
            Self::Summary { text, .. } => text.len(),
            Self::Anchor(_) => 0,
            Self::Reply(held) => {
                let outputs = held.results.iter().flatten().map(|(_, _, output)| output.len());
                held.reply_bytes() + outputs.sum::<usize>()
            }
        }
    }
}

/// Writes one conversation. It holds the file's tally of what was skipped until it finishes.
pub(crate) struct Writer {
    skipped: Skipped,
    secrets: Secrets,
    /// `None` if the session exists. The conversation is still read, to say what it lacks.
    draft: Option<Draft>,
    /// Set once the log has gone another way than the session that it was to add to.
    diverged: Option<SessionId>,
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
    pub(crate) fn begin(target: &mut Target<'_>, id: SessionId) -> Result<Self, Error> {
        let draft = target.begin(id)?;
        Ok(Self::on(draft, target))
    }

    /// For a log that may have grown since an earlier import.
    pub(crate) fn begin_log(
        target: &mut Target<'_>,
        fingerprint: Fingerprint,
    ) -> Result<Self, Error> {
        let draft = target.begin_log(fingerprint)?;
        Ok(Self::on(draft, target))
    }

    fn on(draft: Option<Draft>, target: &mut Target<'_>) -> Self {
        let now = SystemTime::now();
        Self {
            draft,
            diverged: None,
            skipped: mem::take(&mut target.skipped),
            secrets: target.secrets.clone(),
            held: VecDeque::new(),
            now,
            written_at: now,
            is_answered: false,
            has_messages: false,
            waiting_anchors: Vec::new(),
            anchors: HashMap::new(),
        }
    }

    /// The log lacks what came before `start`, which an earlier import may have taken.
    pub(crate) fn omits_all_before(&mut self, start: SystemTime) {
        if let Some(growth) = self.draft.as_mut().and_then(|draft| draft.growth.as_mut()) {
            growth.earlier.skip_to(&tole_core::timestamp(start));
        }
    }

    pub(crate) fn skipped(&mut self) -> &mut Skipped {
        &mut self.skipped
    }

    /// What follows happened at this time; if it is unknown, at the time of what came before.
    pub(crate) fn at(&mut self, time: Option<SystemTime>) {
        self.now = time.unwrap_or(self.now);
    }

    pub(crate) fn title(&mut self, title: &str) {
        if let Some(draft) = self.draft.as_mut().filter(|_| !title.trim().is_empty()) {
            draft.title = Some(clip(&self.secrets.redact(title), TITLE_BYTES_MAX).into_owned());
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
        self.shorten(&mut text);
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
    pub(crate) fn continue_reply(&mut self, mut more: Reply) {
        let arguments = more.calls.iter_mut().map(|call| &mut call.arguments);
        for text in arguments.chain(&mut more.reasoning).chain([&mut more.text]) {
            self.shorten(text);
        }
        let held = match self.held.back_mut() {
            Some((_, Item::Reply(held))) if held.reply_bytes() < REPLY_BYTES_MAX => held,
            _ => return self.reply(more),
        };
        let reply = &mut held.reply;
        add_paragraph(&mut reply.text, &more.text);
        if let Some(reasoning) = more.reasoning.filter(|text| !text.is_empty()) {
            add_paragraph(reply.reasoning.get_or_insert_default(), &reasoning);
        }
        reply.usage = more.usage.or(reply.usage.take());
        reply.interrupted |= more.interrupted;
        if reply.model.is_empty() {
            reply.model = more.model;
        }
        for call in more.calls {
            if matches!(self.held.back(), Some((_, Item::Reply(held))) if held.results.len() == CALLS_MAX)
            {
                self.reply(Reply::default());
            }
            if let Some((_, Item::Reply(held))) = self.held.back_mut() {
                held.reply.calls.push(call);
                held.results.push(None);
            }
        }
    }

    /// The tokens of the last reply, unless something else has been said since.
    pub(crate) fn usage(&mut self, usage: Usage) {
        if let Some((_, Item::Reply(held))) = self.held.back_mut() {
            held.reply.usage = Some(usage);
        }
    }

    /// Whether a call with this id has no result yet.
    pub(crate) fn awaits(&self, id: &str) -> bool {
        let is_open = |(call, result): (&Call, &Option<_>)| {
            result.is_none() && !id.is_empty() && call.wire_id.as_deref() == Some(id)
        };
        self.held.iter().any(|(_, item)| {
            matches!(item, Item::Reply(held) if held.reply.calls.iter().zip(&held.results).any(is_open))
        })
    }

    /// The result of the nearest call with this id. Without an id, only the last reply is meant.
    /// A call's further results are added to its first, and a result without a call is a note.
    pub(crate) fn result(&mut self, id: &str, is_error: bool, mut output: String) {
        self.shorten(&mut output);
        let status = if is_error { CallStatus::Error } else { CallStatus::Ok };
        let is_meant = |call: &Call| id.is_empty() || call.wire_id.as_deref() == Some(id);
        let nearest = self.held.iter_mut().rev().find_map(|(_, item)| match item {
            Item::Reply(held) if id.is_empty() || held.reply.calls.iter().any(is_meant) => {
                Some(held)
            }
            _ => None,
        });
        let slot = nearest.and_then(|held| {
            let meant = || (0..held.results.len()).filter(|at| is_meant(&held.reply.calls[*at]));
            let at = meant().find(|at| held.results[*at].is_none()).or(meant().next_back())?;
            held.results.get_mut(at)
        });
        match slot {
            Some(slot @ None) => *slot = Some((self.now, status, output)),
            Some(Some((_, first_status, first))) if first.len() < TEXT_BYTES_MAX => {
                if *first != output {
                    add_paragraph(first, &output);
                }
                if is_error {
                    *first_status = status;
                }
            }
            _ if output.trim().is_empty() => self.skipped.add("empty messages"),
            _ => self.held.push_back((self.now, Item::Note(format!("A tool returned:\n{output}")))),
        }
    }

    /// Redacts before it cuts, since a part of a secret would not be recognized.
    fn shorten(&mut self, text: &mut String) {
        if text.len() > TEXT_BYTES_MAX {
            // Clipping leaves room for its own note, so that doing it twice changes nothing.
            *text = clip(&self.secrets.redact(text), TEXT_BYTES_MAX - 64).into_owned();
            self.skipped
                .lose(&format!("the middle of texts longer than {} MiB", TEXT_BYTES_MAX >> 20));
        }
    }

    /// Writes whatever can no longer change. The newest item stays, since it may yet be continued.
    pub(crate) fn advance(&mut self) -> Result<(), Error> {
        while let Some((_, oldest)) = self.held.front() {
            let is_full = self.held.len() > HELD_MAX
                || self.held.iter().map(|(_, item)| item.bytes()).sum::<usize>() > HELD_BYTES_MAX;
            let is_waiting = matches!(oldest, Item::Reply(held) if held.results.contains(&None));
            if !is_full && (is_waiting || self.held.len() == 1) {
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
        self.write_late_results(self.written_at)?;
        self.end_turn()?;
        target.skipped = self.skipped;
        target.diverged.extend(self.diverged);
        let Some(draft) = self.draft else { return Ok(()) };
        if !self.has_messages {
            target.skipped.add("conversations without a message");
            return Ok(());
        }
        target.finish(draft, self.written_at, 0)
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
                self.has_messages = true;
                self.is_answered = false;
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
        let is_billed = reply.usage.as_ref().is_some_and(|usage| usage.total_tokens() > 0);
        if reply.text.trim().is_empty()
            && reply.calls.is_empty()
            && reply.reasoning.is_none()
            && !is_billed
        {
            self.skipped().add("empty messages");
            return Ok(());
        }
        for call in &mut reply.calls {
            call.id = CallId::generate();
            call.wire_id.take_if(|id| id.is_empty());
        }
        if self.draft.as_ref().is_some_and(|draft| !draft.scribe.in_turn()) {
            self.write(at, Notice::Resumed)?;
        }
        self.has_messages = true;
        self.is_answered = reply.calls.is_empty() && !reply.interrupted;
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
        // A turn that is open in a session to which nothing has been added is not the log's.
        let is_own = |draft: &&mut Draft| draft.scribe.seq() > draft.scribe.record().head().seq;
        let Some(draft) = self.draft.as_mut().filter(is_own) else { return Ok(()) };
        Ok(draft.scribe.end_turn(self.written_at, outcome)?)
    }

    fn write_late_results(&mut self, at: SystemTime) -> Result<(), Error> {
        if let Some(Draft { scribe, growth: Some(growth), .. }) = &mut self.draft {
            for text in mem::take(&mut growth.earlier.late_results) {
                scribe.write(at, Notice::Note { text })?;
            }
        }
        Ok(())
    }

    fn write(&mut self, at: SystemTime, payload: impl Into<Payload>) -> Result<(), Error> {
        let payload = payload.into();
        let growth = self.draft.as_mut().and_then(|draft| draft.growth.as_mut());
        let known = match growth
            .map(|growth| (growth.earlier.compare(&payload, &self.secrets), growth.whole))
        {
            Some((Compared::Known(None), _)) => return Ok(()),
            Some((Compared::Known(id), _)) => id,
            Some((Compared::Different, whole)) => {
                self.diverged = Some(whole);
                self.draft = None;
                None
            }
            Some((Compared::New, _)) | None => self.write_late_results(at).map(|()| None)?,
        };
        let Some(draft) = &mut self.draft else { return Ok(()) };
        // A window must not begin with a result whose call was folded away.
        let can_begin_window = !matches!(payload, Payload::Approval(_) | Payload::ToolResult(_));
        let id = match known {
            Some(id) => id,
            None => draft.scribe.write(at, payload)?.1,
        };
        if can_begin_window {
            self.anchors.extend(self.waiting_anchors.drain(..).map(|key| (key, id)));
        }
        self.written_at = at;
        Ok(())
    }
}
