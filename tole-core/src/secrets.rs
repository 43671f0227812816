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

    /// `bytes` without them, whether or not all of it is text.
    pub fn redact_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.is_empty() || !bytes.utf8_chunks().any(|chunk| self.found_in(chunk.valid())) {
            return bytes.into();
        }
        let mut redacted = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            redacted.extend(self.redact(chunk.valid()).as_bytes());
            redacted.extend(chunk.invalid());
        }
        redacted.into()
    }

    /// Redacts text that arrives in pieces. Returns what of `held` and `piece` is safe to show,
    /// and leaves in `held` an ending that may turn out to be the start of a secret. When the text
    /// ends, [`redact`](Self::redact) what is still held.
    pub fn redact_piece(&self, held: &mut String, piece: &str) -> String {
        held.push_str(piece);
        let undecided = held.split_off(self.decided_bytes(held));
        self.redact(&mem::replace(held, undecided)).into_owned()
    }

    /// How much of `text` is redacted in the same way whatever follows it.
    fn decided_bytes(&self, text: &str) -> usize {
        let known = self.0.read();
        let may_grow = |end: &str| {
            known.iter().any(|secret| secret.len() > end.len() && secret.starts_with(end))
        };
        let earliest = text.len().saturating_sub(known.first().map_or(0, String::len));
        let Some(at) = (earliest..text.len()).find(|&at| text.get(at..).is_some_and(may_grow))
        else {
            return text.len();
        };
        // One secret may end as another begins, and must not be parted there.
        let found = known.iter().flat_map(|secret| text.match_indices(secret));
        let across = found.filter(|(start, secret)| (*start..start + secret.len()).contains(&at));
        across.map(|(start, _)| start).min().unwrap_or(at)
    }

    /// Each secret by itself, the longest first.
    pub(crate) fn each(&self) -> Vec<Self> {
        self.0.read().iter().map(|secret| Self(Arc::new(vec![secret.clone()].into()))).collect()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// Hiding a placeholder would garble files that mention it, and block writes to them.
fn is_placeholder(secret: &str) -> bool {
    secret.split(['-', '_', '.', ' ', '<', '>']).all(|word| {
        let is_filler = word.chars().all(|c| word.starts_with(c));
        is_filler || PLACEHOLDER_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word))
    })
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
