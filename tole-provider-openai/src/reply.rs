//! Builds a reply from chunks in which any field may be absent, null or of another type.

use serde_json::{Map, Value};
use tole_core::{Delta, Reply, Usage};

use crate::{calls::Calls, failure::Failure, history::Memo};

pub(crate) const REPLY_BYTES_MAX: usize = 8 << 20;
/// The most calls in a reply, and the most blocks of reasoning details.
pub(crate) const PARTS_MAX: usize = 1024;
pub(crate) const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];
/// The fields of a reasoning detail that arrive in pieces.
const STREAMED_DETAILS: [&str; 2] = ["text", "summary"];

#[derive(Default)]
pub(crate) struct Assembly {
    text: String,
    reasoning: String,
    reasoning_field: Option<&'static str>,
    details: Vec<Map<String, Value>>,
    calls: Calls,
    finish: Option<String>,
    usage: Option<Value>,
    kept_bytes: usize,
}

impl Assembly {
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
    ) -> Result<(), Failure> {
        let choice = &chunk["choices"][0];
        let usages = [&chunk["usage"], &choice["usage"]];
        if let Some(usage) = usages.into_iter().find(|usage| usage["prompt_tokens"].is_u64()) {
            self.usage = Some(usage.clone());
        }
        if let Some(reason) = words(&choice["finish_reason"]) {
            self.finish = Some(reason.to_owned());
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
        for text in [&delta["content"], &delta["refusal"]].into_iter().filter_map(words) {
            self.say(Delta::Text(text), on_delta);
        }
        for part in items(&delta["content"]) {
            let nested = items(&part["thinking"]).map(|inner| &inner["text"]);
            for text in nested.chain([&part["thinking"]]).filter_map(words) {
                self.say(Delta::Reasoning(text), on_delta);
            }
            if let Some(text) = words(&part["text"]) {
                self.say(Delta::Text(text), on_delta);
            }
        }
        for piece in items(&delta["reasoning_details"]) {
            self.add_detail(piece);
            self.check_size()?;
        }
        for fragment in items(&delta["tool_calls"]) {
            self.kept_bytes += self.calls.add(fragment);
            self.check_size()?;
        }
        if delta["function_call"].is_object() && delta["tool_calls"].is_null() {
            let fragment = serde_json::json!({"function": delta["function_call"]});
            self.kept_bytes += self.calls.add(&fragment);
        }
        self.check_size()
    }

    fn check_size(&self) -> Result<(), Failure> {
        let parts = self.calls.len().max(self.details.len());
        if self.kept_bytes > REPLY_BYTES_MAX || parts > PARTS_MAX {
            return Err(Failure::TooLarge);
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
        reply.reasoning = Some(self.reasoning).filter(|text| !text.is_empty());
        reply.calls = self.calls.finish();
        reply.model = model.to_owned();
        reply.usage = self.usage.map(usage);
        reply.finish = self.finish.map(|reason| {
            let is_limit =
                ["length", "max_tokens", "model_length"].contains(&&*reason.to_lowercase());
            if is_limit { "length".into() } else { reason }
        });
        if !reply.calls.is_empty() || memo.has_news() {
            reply.extra = serde_json::to_value(memo).ok();
        }
        reply
    }
}

fn usage(raw: Value) -> Usage {
    let count = |pointers: &[&str]| {
        pointers.iter().filter_map(|pointer| raw.pointer(pointer)?.as_u64()).max().unwrap_or(0)
    };
    let mut usage = Usage::new(count(&["/prompt_tokens"]), count(&["/completion_tokens"]));
    usage.cached_tokens = count(&[
        "/prompt_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
    ]);
    usage.cost = raw["cost"].as_f64();
    usage.raw = Some(raw);
    usage
}

fn words(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
