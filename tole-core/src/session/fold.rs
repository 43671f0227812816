//! Folding the older part of a conversation into a summary.
//!
//! Whatever leaves the window has been read by a summary request, or the person is told what was
//! not. The history is read in passes, oldest first, each carrying the summary so far.

use serde_json::json;

use super::model::{Model, ModelOutcome, Pieces};
use crate::{
    Error, Event, Finish, Json, Message, Payload, ProviderError, Request, Usage,
    payload::{Pinned, Summary},
    text::clip,
    window::{Transcript, bytes_in, tokens_in},
};

const PASSES_MAX: usize = 8;
const TRIES_PER_PASS: usize = 2;
/// A server that refuses a pass this short has another reason.
const PASS_BYTES_MIN: usize = 2_000;
/// However small the window, a pass reads this much.
const PART_BYTES_MIN: usize = 1_000;
/// A pass that cannot end between words shares this much with the next, so that none is torn.
const OVERLAP_BYTES: usize = 100;
const SUMMARY_WORDS_MAX: u64 = 1_500;

const SUMMARY_SYSTEM: &str = "You write the working summary of a conversation between a user and \
    an assistant, which replaces that conversation from now on. Keep the user's goals, \
    instructions and preferences, facts and decisions, names of files, and what is done and what \
    is left. Keep all of that from an earlier summary too. Reply with the summary alone";

/// How the passes over one transcript ended.
enum Passes {
    Summary(String),
    /// The server refused a pass of this size.
    TooLarge {
        bytes: usize,
        error: ProviderError,
    },
}

impl Model<'_> {
    /// Folds so that the next request leaves most of `target_tokens` free. Outside a turn it folds
    /// everything. Returns `false` if there is nothing to fold.
    pub(super) fn fold(&mut self, target_tokens: u64) -> Result<bool, Error> {
        let mut usage = None;
        let folded = self.write_summary(target_tokens, &mut usage);
        if let Ok(Some(summary)) = folded {
            self.journal.commit(vec![Summary { usage, ..summary }.into()])?;
            self.prefix.built = None;
            return Ok(true);
        }
        if let Some(usage) = usage {
            let json = Json::of(&json!({"model": self.provider.model(), "usage": usage}));
            self.journal.commit(vec![Payload::Other { kind: "unused_summary".into(), json }])?;
        }
        folded.map(|_| false)
    }

    fn write_summary(
        &mut self,
        mut target_tokens: u64,
        usage: &mut Option<Usage>,
    ) -> Result<Option<Summary>, Error> {
        let in_turn = self.journal.state.in_turn();
        let context_tokens = self.prefix()?.tokens;
        let mut pass_bytes = usize::MAX;
        loop {
            let capacity = self.capacity_tokens();
            let window = self.journal.window(capacity)?;
            let percent = window.estimate_percent(context_tokens);
            // The rest of the window is for the summary so far, and for the new one.
            let mut fitting = bytes_in(capacity / 8 * 5) / 100;
            fitting = fitting.saturating_mul(percent as usize);
            let is_first_try = pass_bytes == usize::MAX;
            pass_bytes = pass_bytes.min(fitting).max(PART_BYTES_MIN);
            let room = target_tokens.min(capacity).saturating_sub(context_tokens) * percent / 100;
            let free = room.saturating_sub(window.protected_tokens());
            let Some(cut) = window.cut(if in_turn { free / 4 } else { 0 }, in_turn) else {
                return Ok(None);
            };
            if is_first_try {
                self.host.emit(Event::Summarizing);
            }
            let mut free_bytes = bytes_in(room.saturating_sub(cut.kept_tokens));
            let transcript = Transcript::read(
                &*self.journal.storage,
                cut.keep_from,
                PASSES_MAX.saturating_mul(pass_bytes - slack_bytes(pass_bytes) - OVERLAP_BYTES),
                bytes_in(capacity / 4).saturating_add(OVERLAP_BYTES),
            )?;
            let words_max = (tokens_in(free_bytes) / 8).clamp(50, SUMMARY_WORDS_MAX);
            let text = match self.read_in_passes(&transcript, pass_bytes, words_max, usage)? {
                Passes::Summary(text) => text,
                Passes::TooLarge { bytes, error }
                    if bytes > PASS_BYTES_MIN && pass_bytes > PART_BYTES_MIN =>
                {
                    pass_bytes = pass_bytes.min(bytes) / 3;
                    if let ProviderError::Overflow { window_tokens: Some(named), .. } = error
                        && (1..capacity).contains(&named)
                    {
                        self.learn_window(Some(named))?;
                        pass_bytes = bytes / 4 * 3;
                    }
                    target_tokens = target_tokens.min(context_tokens + tokens_in(bytes) / 2);
                    continue;
                }
                Passes::TooLarge { error, .. } => return Err(error.into()),
            };
            if let Some(unread) = transcript.unread.describe() {
                self.host.warn(format!(
                    "the summary leaves out {unread}; the record has it all, and search finds it"
                ));
            }
            free_bytes = free_bytes.saturating_sub(text.len());
            let summary = Summary {
                text,
                keep_from: cut.keep_from,
                model: self.provider.model().to_owned(),
                ..word_for_word(transcript, cut.request, free_bytes)
            };
            return Ok(Some(summary));
        }
    }

    fn read_in_passes(
        &mut self,
        transcript: &Transcript,
        pass_bytes: usize,
        words_max: u64,
        usage: &mut Option<Usage>,
    ) -> Result<Passes, Error> {
        let system = format!("{SUMMARY_SYSTEM}, in at most {words_max} words.");
        let mut rest = &*transcript.text;
        let mut summary: Option<String> = None;
        loop {
            let part = take_part(&mut rest, pass_bytes);
            let start = match &summary {
                Some(summary) => format!("[Summary of the conversation so far]\n{summary}\n\n"),
                None if transcript.unread.messages > 0 => {
                    "[Older messages are left out]\n\n".into()
                }
                None => String::new(),
            };
            let text = format!("{start}{part}\n\nSummarize the conversation above.");
            match self.pass(&system, text, usage)? {
                Passes::Summary(text) if !rest.is_empty() => summary = Some(text),
                ended => return Ok(ended),
            }
        }
    }

    fn pass(
        &mut self,
        system: &str,
        text: String,
        usage: &mut Option<Usage>,
    ) -> Result<Passes, Error> {
        let bytes = text.len();
        let messages = [Message::user(text)];
        for _ in 0..TRIES_PER_PASS {
            match self.ask(&Request::new(system, &messages), Pieces::Hidden)? {
                ModelOutcome::Replied(reply) => {
                    if let Some(spent) = &reply.usage {
                        usage.get_or_insert_default().add_request(spent);
                    }
                    if reply.completion() == Finish::Complete && !reply.text.trim().is_empty() {
                        return Ok(Passes::Summary(reply.text));
                    }
                }
                ModelOutcome::Cancelled(_) => return Err(ProviderError::Cancelled.into()),
                ModelOutcome::Failed(
                    error @ (ProviderError::Overflow { .. } | ProviderError::TooLarge { .. }),
                ) => return Ok(Passes::TooLarge { bytes, error }),
                ModelOutcome::Failed(error) => return Err(error.into()),
            }
        }
        Err(Error::BadSummary)
    }
}

/// How much shorter than `pass_bytes` a pass may be, in order to end between words.
fn slack_bytes(pass_bytes: usize) -> usize {
    pass_bytes / 20
}

/// Takes the text of the next pass from the start of `rest`.
fn take_part<'a>(rest: &mut &'a str, pass_bytes: usize) -> &'a str {
    let text = *rest;
    if text.len() <= pass_bytes {
        *rest = "";
        return text;
    }
    let end = text.floor_char_boundary(pass_bytes);
    let earliest = text.ceil_char_boundary(pass_bytes - slack_bytes(pass_bytes));
    let ending = &text[earliest..end];
    let (end, next) = match ending.rfind("\n\n").or(ending.rfind(char::is_whitespace)) {
        Some(at) => (earliest + at, earliest + at),
        None => (end, text.ceil_char_boundary(end - OVERLAP_BYTES)),
    };
    *rest = &text[next..];
    &text[..end]
}

/// What a summary repeats word for word within `free_bytes`, in this order of need: the message
/// that the turn is about, the instructions in use, and the person's other messages, newest first.
/// All of it has been read for the summary too.
fn word_for_word(transcript: Transcript, request: Option<String>, free_bytes: usize) -> Summary {
    let Transcript { mut messages, pinned, mut unread, unread_before, .. } = transcript;
    unread.add(unread_before);
    if let Some(request) = &request
        && let Some(at) = messages.iter().position(|message| request.contains(message))
    {
        messages.remove(at);
    }
    let request_bytes_max = (free_bytes / 4 * 3).max(PASS_BYTES_MIN / 4);
    let request = request.map(|request| clip(&request, request_bytes_max).into_owned());
    let free_bytes = free_bytes.saturating_sub(request.as_ref().map_or(0, String::len));

    let fits = |room: &mut usize, text: &String| {
        // Each text comes with a line that introduces it.
        let left = room.checked_sub(text.len() + 40);
        *room = left.unwrap_or(*room);
        left.is_some()
    };
    let mut room = free_bytes / 2;
    let within_room =
        |Pinned { name, text }| Pinned { name, text: text.filter(|text| fits(&mut room, text)) };
    let pinned = pinned.into_iter().map(within_room).collect();
    let mut room = free_bytes / 6;
    messages.retain(|message| fits(&mut room, message));
    messages.reverse();
    Summary { request, messages, pinned, unread, ..Summary::default() }
}
