//! Keys and other credentials, which are kept out of the record and so out of every request.

use std::{borrow::Cow, cmp::Reverse, fmt, mem, sync::Arc};

use parking_lot::RwLock;
use serde_json::Value;

/// Hiding a shorter value would garble ordinary text.
const SECRET_BYTES_MIN: usize = 8;
/// The words of what people give a local server for a key, as in `sk-no-key-required`.
const PLACEHOLDER_WORDS: &str = "123 1234 12345 12345678 abc123 any anything api apikey blank \
    change changeme cpp default dummy empty example fake foo here ignored insert is key llama llm \
    lm lmstudio local localai localhost me my need needed no none not null ollama openai optional \
    password placeholder postgres proj required secret sk studio test token unused used value \
    vllm whatever your";

/// The secrets that are known so far. Clones share them, so one that a tool comes across is kept
/// out of everything that follows.
///
/// ```
/// let secrets = tole_core::Secrets::new();
/// secrets.add("sk-4f9a1c77e2");
/// secrets.add("sk-no-key-required"); // A placeholder, and no secret.
/// assert_eq!(secrets.redact("sk-4f9a1c77e2 sk-no-key-required"), "[redacted] sk-no-key-required");
/// ```
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

impl Secrets {
    /// What takes a secret's place.
    pub const REDACTED: &str = "[redacted]";

    /// No secrets yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a secret, unless it is under eight bytes or a common placeholder.
    pub fn add(&self, secret: impl AsRef<str>) {
        let secret = secret.as_ref().trim();
        if secret.len() < SECRET_BYTES_MIN || is_placeholder(secret) {
            return;
        }
        let mut known = self.0.write();
        // A call's arguments are JSON text inside JSON, so a secret can be escaped twice.
        let escaped = json_escaped(secret);
        for form in [json_escaped(&escaped), escaped, secret.to_owned()] {
            if !known.contains(&form) {
                known.push(form);
            }
        }
        // One secret may hold another, and must go whole.
        known.sort_by_key(|secret| Reverse(secret.len()));
    }

    /// Adds all of `other`'s secrets.
    pub fn extend(&self, other: &Self) {
        let secrets = other.0.read().clone();
        secrets.iter().for_each(|secret| self.add(secret));
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    /// The size of the longest.
    pub fn longest_bytes(&self) -> usize {
        self.0.read().first().map_or(0, String::len)
    }

    /// Whether `text` holds any.
    pub fn found_in(&self, text: &str) -> bool {
        self.0.read().iter().any(|secret| text.contains(secret))
    }

    /// `text` without them.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        for secret in self.0.read().iter() {
            if text.contains(secret) {
                text = text.replace(secret, Self::REDACTED).into();
            }
        }
        text
    }

    /// Takes them out of every string and every key in `value`.
    pub fn redact_value(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.found_in(text) => *text = self.redact(text).into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_value(item)),
            Value::Object(map) => {
                if map.keys().any(|key| self.found_in(key)) {
                    let fields = mem::take(map).into_iter();
                    map.extend(fields.map(|(key, item)| (self.redact(&key).into(), item)));
                }
                map.values_mut().for_each(|item| self.redact_value(item));
            }
            _ => {}
        }
    }

    /// Redacts text that arrives in pieces. Returns what of `held` and `piece` is safe to show,
    /// and leaves in `held` an ending that may turn out to be the start of a secret.
    pub fn redact_piece(&self, held: &mut String, piece: &str) -> String {
        held.push_str(piece);
        let mut text = self.redact(held).into_owned();
        let known = self.0.read();
        let earliest = text.len().saturating_sub(known.first().map_or(0, String::len));
        let undecided = (earliest..text.len()).find(|&at| {
            text.get(at..).is_some_and(|end| known.iter().any(|secret| secret.starts_with(end)))
        });
        *held = text.split_off(undecided.unwrap_or(text.len()));
        text
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// Hiding a placeholder would garble files that mention it, and block writes to them.
fn is_placeholder(secret: &str) -> bool {
    secret.split(|c: char| !c.is_alphanumeric()).all(|word| {
        let is_filler = word.chars().all(|c| word.starts_with(c));
        is_filler || PLACEHOLDER_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word))
    })
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
