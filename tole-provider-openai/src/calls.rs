//! Joins the fragments of streamed tool calls, whose `index` and `id` may each be absent,
//! repeated or changed on the way.

use std::{collections::HashSet, iter};

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tole_core::Call;

/// Nine letters and digits is the one form of id that every server takes.
pub(crate) const ID_CHARS: usize = 9;

#[derive(Default)]
pub(crate) struct Calls(Vec<Partial>);

#[derive(Default)]
struct Partial {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
    /// The name came again since the last arguments, which may have announced another call.
    named_again: bool,
}

impl Calls {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds a fragment, and returns how many bytes more are kept.
    pub(crate) fn add(&mut self, fragment: &Value) -> usize {
        let index = fragment["index"].as_u64();
        let id = fragment["id"].as_str().unwrap_or_default().trim();
        let name = fragment["function"]["name"].as_str().unwrap_or_default().trim();
        let arguments = match &fragment["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            object => object.to_string(),
        };
        let extra_content = Some(&fragment["extra_content"]).filter(|extra| !extra.is_null());

        let in_slot = |call: &Partial| index.is_none() || call.index == index;
        let by_id = self.0.iter().rposition(|call| in_slot(call) && call.id == id);
        let current = by_id.filter(|_| !id.is_empty()).or_else(|| self.0.iter().rposition(in_slot));
        let at = match current {
            Some(at) if !self.0[at].is_ended_by(id, name, &arguments) => at,
            None if id.is_empty() && name.is_empty() && arguments.is_empty() => return 0,
            _ => {
                let announced = current.filter(|_| name.is_empty());
                let name = announced.map(|at| self.0[at].name.clone()).unwrap_or_default();
                self.0.push(Partial { index, name, ..Partial::default() });
                self.0.len() - 1
            }
        };

        let call = &mut self.0[at];
        let mut bytes = arguments.len();
        if arguments.is_empty() {
            call.named_again |= !name.is_empty() && !call.arguments.is_empty();
        } else {
            call.named_again = false;
        }
        for (kept, new) in [(&mut call.id, id), (&mut call.name, name)] {
            if kept.is_empty() {
                kept.push_str(new);
                bytes += new.len();
            }
        }
        call.arguments.push_str(&arguments);
        if let Some(extra) = extra_content {
            bytes += extra.to_string().len();
            call.extra_content = Some(extra.clone());
        }
        bytes
    }

    pub(crate) fn finish(self) -> Vec<Call> {
        let mut ids = HashSet::new();
        let finish = |mut partial: Partial| {
            if partial.id.is_empty() || !ids.insert(partial.id.clone()) {
                partial.id = iter::repeat_with(fastrand::alphanumeric).take(ID_CHARS).collect();
            }
            if partial.arguments.trim().is_empty() {
                partial.arguments = "{}".into();
            }
            let mut call = Call::new(partial.name, partial.arguments);
            call.wire_id = Some(partial.id);
            call.extra = partial.extra_content.map(|extra| json!({"extra_content": extra}));
            call
        };
        self.0.into_iter().map(finish).collect()
    }
}

impl Partial {
    /// Whether a fragment that lands in this call's slot begins another call.
    fn is_ended_by(&self, id: &str, name: &str, arguments: &str) -> bool {
        let differs = |kept: &str, new: &str| !kept.is_empty() && !new.is_empty() && kept != new;
        let is_named = !name.is_empty() && !self.name.is_empty();
        differs(&self.name, name)
            || (is_named && differs(&self.id, id))
            || ((is_named || self.named_again)
                && arguments.trim_start().starts_with('{')
                && is_json_object(&self.arguments))
    }
}

pub(crate) fn is_json_object(text: &str) -> bool {
    let text = text.trim();
    text.starts_with('{') && text.ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}
