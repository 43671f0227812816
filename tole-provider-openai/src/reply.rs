//! Builds a reply from chunks in which any field may be absent, null or of another type.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tole_core::{Delta, Reply, Usage};

use crate::{
    attempt::AttemptError,
    calls::Calls,
    finish,
    provenance::Provenance,
    quirks::Quirks,
    think::{Split, Splitter},
    usage,
};

pub(crate) const REPLY_BYTES_MAX: usize = 8 << 20;
/// The most calls in a reply, and the most blocks of reasoning details.
pub(crate) const PARTS_MAX: usize = 1024;
/// A model that is stuck repeats a call's name without end.
const IDLE_FRAGMENTS_MAX: usize = 1024;
pub(crate) const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];
/// The fields of a reasoning detail that arrive in pieces.
const STREAMED_DETAILS: [&str; 2] = ["text", "summary"];

/// What a reply keeps in [`Reply::extra`], so that it can be sent back after a restart.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memo {
    /// The fingerprint of the endpoint that made the reply.
    pub(crate) server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reasoning_field: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) reasoning_details: Vec<Map<String, Value>>,
    #[serde(skip_serializing_if = "Quirks::is_empty")]
    pub(crate) quirks: Quirks,
}

impl Memo {
    pub(crate) fn has_news(&self) -> bool {
        self.reasoning_field.is_some()
            || !self.reasoning_details.is_empty()
            || !self.quirks.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct ReplyBuilder {
    pub(crate) provenance: Provenance,
    splitter: Splitter,
    text: String,
    reasoning: String,
    reasoning_field: Option<&'static str>,
    details: Vec<Map<String, Value>>,
    calls: Calls,
    finish: Option<String>,
    has_refusal: bool,
    /// The fragments of calls since the last one that added something.
    idle_fragments: usize,
    usage: Option<Value>,
    kept_bytes: usize,
}

impl ReplyBuilder {
    pub(crate) fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.finish.is_some()
    }

    pub(crate) fn is_begun(&self) -> bool {
        self.is_finished() || self.kept_bytes > 0
    }

    pub(crate) fn add(
        &mut self,
        chunk: &Value,
        on_delta: &mut dyn FnMut(Delta<'_>),
    ) -> Result<(), AttemptError> {
        self.provenance.add(chunk);
        let choice = &chunk["choices"][0];
        let usages = [&chunk["usage"], &choice["usage"]];
        if let Some(usage) = usages.into_iter().find(|usage| usage["prompt_tokens"].is_u64()) {
            self.usage = Some(usage.clone());
        }
        // A gateway may say `stop`, and put the model's own reason beside it.
        let reasons = ["finish_reason", "native_finish_reason"].map(|key| words(&choice[key]));
        for reason in reasons.into_iter().flatten() {
            let is_first = reasons[0] == Some(reason);
            // Nor does a later `stop` make a reply whole.
            if !self.finish.as_deref().is_some_and(finish::is_abnormal)
                && (is_first || finish::is_abnormal(reason))
            {
                self.finish = Some(finish::normalize(reason).to_owned());
            }
        }
        let is_whole = !choice["delta"].is_object();
        // Some servers close a stream by repeating all of it as a message.
        if is_whole && self.kept_bytes > 0 {
            return Ok(());
        }
        let delta = &choice[if is_whole { "message" } else { "delta" }];

        let thought = REASONING_FIELDS.iter().find_map(|key| Some((*key, words(&delta[key])?)));
        if let Some((field, text)) = thought {
            self.reasoning_field.get_or_insert(field);
            self.say(Delta::Reasoning(text), on_delta);
        }
        match words(&delta["content"]) {
            Some(text) if self.splitter.is_passing() => self.say(Delta::Text(text), on_delta),
            Some(text) => {
                // What is held back counts, so that the reply is known to have begun.
                self.kept_bytes += 1;
                let split = self.splitter.push(text);
                self.say_split(&split, on_delta);
            }
            None => {}
        }
        if let Some(text) = words(&delta["refusal"]) {
            self.say(Delta::Text(text), on_delta);
        }
        self.has_refusal |= words(&delta["refusal"]).is_some();
        for part in items(&delta["content"]) {
            let nested = items(&part["thinking"]).map(|inner| &inner["text"]);
            for text in nested.chain([&part["thinking"]]).filter_map(words) {
                self.say(Delta::Reasoning(text), on_delta);
            }
            self.has_refusal |= words(&part["refusal"]).is_some();
            if let Some(text) = words(&part["text"]).or(words(&part["refusal"])) {
                self.say(Delta::Text(text), on_delta);
            }
        }
        for piece in items(&delta["reasoning_details"]) {
            self.add_detail(piece);
            self.check_size()?;
        }
        for fragment in items(&delta["tool_calls"]) {
            self.add_call(fragment)?;
        }
        if delta["function_call"].is_object() && delta["tool_calls"].is_null() {
            let fragment = serde_json::json!({"function": delta["function_call"]});
            self.add_call(&fragment)?;
        }
        self.check_size()
    }

    /// Says what was held back in case it was a tag.
    pub(crate) fn end(&mut self, on_delta: &mut dyn FnMut(Delta<'_>)) {
        let split = self.splitter.finish();
        self.say_split(&split, on_delta);
    }

    /// What the server billed for this attempt.
    pub(crate) fn usage(&self) -> Option<Usage> {
        self.usage.clone().map(usage::read)
    }

    fn say_split(&mut self, split: &Split, on_delta: &mut dyn FnMut(Delta<'_>)) {
        if !split.reasoning.is_empty() {
            self.say(Delta::Reasoning(&split.reasoning), on_delta);
        }
        if !split.answer.is_empty() {
            self.say(Delta::Text(&split.answer), on_delta);
        }
    }

    fn add_call(&mut self, fragment: &Value) -> Result<(), AttemptError> {
        let bytes = self.calls.add(fragment);
        self.kept_bytes += bytes;
        self.idle_fragments = if bytes == 0 { self.idle_fragments + 1 } else { 0 };
        if self.idle_fragments > IDLE_FRAGMENTS_MAX {
            return Err(AttemptError::Endless);
        }
        self.check_size()
    }

    /// Fails if the server gave up on the reply, or if it is empty for no stated reason. A model
    /// may have nothing to add to the results of its calls.
    pub(crate) fn check_complete(&self, follows_results: bool) -> Result<(), AttemptError> {
        let is_empty = self.text.trim().is_empty() && self.calls.len() == 0;
        match self.finish.as_deref() {
            Some(reason) if finish::is_aborted(reason) => Err(AttemptError::Aborted(reason.into())),
            Some(reason) if finish::is_abnormal(reason) => Ok(()),
            _ if is_empty && !follows_results => Err(AttemptError::Empty),
            _ => Ok(()),
        }
    }

    fn check_size(&self) -> Result<(), AttemptError> {
        let parts = self.calls.len().max(self.details.len());
        if self.kept_bytes > REPLY_BYTES_MAX || parts > PARTS_MAX {
            return Err(AttemptError::TooLarge);
        }
        Ok(())
    }

    fn say(&mut self, delta: Delta<'_>, on_delta: &mut dyn FnMut(Delta<'_>)) {
        let (kept, text) = match delta {
            Delta::Text(text) => (&mut self.text, text),
            Delta::Reasoning(text) => (&mut self.reasoning, text),
            _ => return,
        };
        kept.push_str(text);
        self.idle_fragments = 0;
        self.kept_bytes += text.len();
        on_delta(delta);
    }

    /// A signature covers a whole block, so the block's pieces must be joined before it goes back.
    fn add_detail(&mut self, piece: &Value) {
        let Some(piece) = piece.as_object() else { return };
        let is_streamed = !piece.contains_key("data");
        let same_block = |block: &Map<String, Value>| {
            is_streamed && ["type", "index"].iter().all(|key| block.get(*key) == piece.get(*key))
        };
        let at = self.details.iter().rposition(same_block).unwrap_or_else(|| {
            self.details.push(Map::new());
            self.details.len() - 1
        });
        let block = &mut self.details[at];
        for (key, value) in piece {
            match (block.get_mut(key), value) {
                (Some(Value::String(kept)), Value::String(more))
                    if STREAMED_DETAILS.contains(&key.as_str()) =>
                {
                    self.kept_bytes += more.len();
                    kept.push_str(more);
                }
                (Some(kept), _) if value.is_null() || value == "" || kept == value => {}
                _ => {
                    self.kept_bytes += key.len() + value.to_string().len();
                    block.insert(key.clone(), value.clone());
                }
            }
        }
    }

    /// The reply, with `memo` completed by what this reply needs in order to be sent back.
    pub(crate) fn into_reply(self, model: &str, mut memo: Memo) -> Reply {
        memo.reasoning_field = self.reasoning_field.map(str::to_owned);
        memo.reasoning_details = self.details;
        let mut reply = Reply::text(self.text);
        reply.reasoning = Some(self.reasoning).filter(|text| !text.trim().is_empty());
        reply.calls = self.calls.finish();
        reply.model = model.to_owned();
        reply.usage = self.usage.map(usage::read);
        self.provenance.apply_to(&mut reply);
        reply.finish = if self.has_refusal { Some(finish::REFUSAL.into()) } else { self.finish };
        if matches!(reply.finish.as_deref(), Some(finish::CONTENT_FILTER | finish::REFUSAL)) {
            reply.calls.clear();
        }
        if !reply.calls.is_empty() || memo.has_news() {
            reply.extra = serde_json::to_value(memo).ok();
        }
        reply
    }
}

fn words(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
