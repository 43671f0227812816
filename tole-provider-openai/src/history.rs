//! Reshapes a conversation into the order and the ids that the strictest servers demand.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json};
use tole_core::{Call, CallId, Digest, Image, Message, Reply};

use crate::{
    calls::{ID_CHARS, is_json_object},
    quirks::{Quirk, Quirks},
    reply::REASONING_FIELDS,
};

const TOOL_NAME_CHARS_MAX: usize = 64;
/// Stands between a tool's result and the person's next message.
const BRIDGE: &str = "(Stopped here.)";
/// Stands before a conversation that begins with a reply, and after one that ends in a reply.
const NUDGE: &str = "(Go on.)";

/// Who a conversation is sent to. Ids, reasoning and signatures go back only to their maker.
#[derive(Clone, Copy)]
pub(crate) struct Audience<'a> {
    pub(crate) server: &'a str,
    pub(crate) model: &'a str,
}

impl Audience<'_> {
    /// The reply's [`Memo`](crate::reply::Memo), if this audience made the reply.
    fn memo(self, reply: &Reply) -> Option<&Value> {
        let memo = reply.extra.as_ref()?;
        (reply.model == self.model && memo["server"] == self.server).then_some(memo)
    }

    /// The quirks that were in force at this audience's latest reply.
    pub(crate) fn quirks_in(self, messages: &[Message]) -> Quirks {
        let latest = messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => self.memo(reply),
            _ => None,
        });
        latest.and_then(|memo| Quirks::deserialize(memo.get("quirks")?).ok()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    System,
    #[default]
    User,
    Assistant,
    Tool,
}

/// A message on the wire. It borrows all that it can, because a long history is sent at each step.
#[derive(Default)]
pub(crate) struct Wire<'a> {
    role: Role,
    text: Cow<'a, str>,
    images: Vec<&'a Image>,
    calls: Vec<WireCall<'a>>,
    answers: Option<Cow<'a, str>>,
    reasoning: Option<(&'a str, &'a str)>,
    details: Option<&'a Value>,
    /// The server is asked to cache the request up to here.
    ends_cache: bool,
}

#[derive(Serialize)]
struct WireCall<'a> {
    #[serde(skip)]
    own_id: &'a CallId,
    id: Cow<'a, str>,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

pub(crate) fn reshape<'a>(
    system: Cow<'a, str>,
    messages: &'a [Message],
    audience: Audience<'_>,
    quirks: &Quirks,
) -> Vec<Wire<'a>> {
    let mut wire = Vec::with_capacity(messages.len() + 1);
    if !system.is_empty() {
        wire.push(Wire::new(Role::System, system));
    }
    for message in messages {
        let next = match message {
            Message::User { text, images, .. } => user(text, images, quirks),
            Message::Assistant(reply) => assistant(reply, audience.memo(reply), quirks),
            Message::Tool { call, text, .. } => result(call, text, &wire),
        };
        if next.role != Role::Assistant || !next.text.trim().is_empty() || !next.calls.is_empty() {
            push(&mut wire, next);
        }
    }
    if wire.last().is_none_or(|last| matches!(last.role, Role::System | Role::Assistant)) {
        wire.push(Wire::new(Role::User, NUDGE));
    }
    if quirks.contains(&Quirk::AlwaysReasoning) {
        for message in wire.iter_mut().filter(|message| message.role == Role::Assistant) {
            message.reasoning.get_or_insert((REASONING_FIELDS[0], ""));
        }
    }
    wire
}

/// Asks for the system prompt to be cached, and the whole conversation. A server looks only a little
/// way back from a mark, so the end of the previous request is marked again.
pub(crate) fn mark_for_caching(wire: &mut [Wire<'_>]) {
    let previous_end = wire.iter().rposition(|message| message.role == Role::Assistant);
    let system = wire.first().is_some_and(|first| first.role == Role::System).then_some(0);
    let ends = previous_end.into_iter().chain([wire.len()]).filter_map(|end| end.checked_sub(1));
    for at in system.into_iter().chain(ends) {
        wire[at].ends_cache = !wire[at].text.is_empty();
    }
}

/// Adds a message so that the person and the model still take turns.
fn push<'a>(wire: &mut Vec<Wire<'a>>, mut next: Wire<'a>) {
    let last = wire.last().map_or(Role::System, |last| last.role);
    match (last, next.role) {
        (Role::Tool, Role::User) => wire.push(Wire::new(Role::Assistant, BRIDGE)),
        (Role::System, Role::Assistant) => wire.push(Wire::new(Role::User, NUDGE)),
        (Role::User, Role::User) | (Role::Assistant, Role::Assistant) => {
            let mut earlier = wire.pop().unwrap_or_default();
            earlier.add_paragraph(&next.text);
            earlier.images.append(&mut next.images);
            next.text = earlier.text;
            next.images = earlier.images;
        }
        _ => {}
    }
    wire.push(next);
}

fn user<'a>(text: &'a str, images: &'a [Image], quirks: &Quirks) -> Wire<'a> {
    let mut wire = Wire::new(Role::User, text);
    if !quirks.contains(&Quirk::NoImages) {
        wire.images.extend(images);
    } else if !images.is_empty() {
        wire.add_paragraph("[An image was attached here, but you cannot see it.]");
    }
    wire
}

fn assistant<'a>(reply: &'a Reply, memo: Option<&'a Value>, quirks: &Quirks) -> Wire<'a> {
    let mut wire = Wire::new(Role::Assistant, reply.text.as_str());
    wire.calls = reply.calls.iter().map(|call| wire_call(call, memo.is_some())).collect();
    let is_signed = wire.calls.iter().any(|call| call.extra_content.is_some());
    if quirks.contains(&Quirk::NarrateCalls) && !is_signed {
        wire.calls.clear();
        for call in &reply.calls {
            wire.add_paragraph(&format!("[I called {} with {}]", call.tool, call.arguments));
        }
    }
    if let Some(memo) = memo.filter(|_| !quirks.contains(&Quirk::NoReasoning)) {
        let field = REASONING_FIELDS.into_iter().find(|field| memo["reasoning_field"] == *field);
        wire.reasoning = field.zip(reply.reasoning.as_deref());
        wire.details = memo.get("reasoning_details");
    }
    wire
}

fn wire_call(call: &Call, is_own: bool) -> WireCall<'_> {
    let id = match call.wire_id.as_deref().filter(|_| is_own) {
        Some(id) => id.into(),
        // Derived, not random, so that the request's prefix stays the same from step to step.
        None => Digest::of(call.id.as_str()).to_string().chars().take(ID_CHARS).collect(),
    };
    // A name or arguments that the model garbled would get every later request refused.
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let name = match call.tool.as_str() {
        "" => "unnamed".into(),
        name if name.len() <= TOOL_NAME_CHARS_MAX && name.chars().all(is_legal) => name.into(),
        name => {
            let legal = name.chars().map(|c| if is_legal(c) { c } else { '_' });
            legal.take(TOOL_NAME_CHARS_MAX).collect()
        }
    };
    let arguments = if is_json_object(&call.arguments) { &call.arguments } else { "{}" };
    WireCall {
        own_id: &call.id,
        id,
        r#type: "function",
        function: Function { name, arguments },
        extra_content: call.extra.as_ref().filter(|_| is_own).and_then(|e| e.get("extra_content")),
    }
}

/// The result of a call that is not on the wire is told in words.
fn result<'a>(call: &CallId, text: &'a str, earlier: &[Wire<'a>]) -> Wire<'a> {
    let asker = earlier.iter().rfind(|message| message.role != Role::Tool);
    match asker.and_then(|asker| asker.calls.iter().find(|each| each.own_id == call)) {
        Some(call) => Wire { answers: Some(call.id.clone()), ..Wire::new(Role::Tool, text) },
        None => Wire::new(Role::User, format!("[The call returned]\n{text}")),
    }
}

impl<'a> Wire<'a> {
    fn new(role: Role, text: impl Into<Cow<'a, str>>) -> Self {
        Self { role, text: text.into(), ..Self::default() }
    }

    fn add_paragraph(&mut self, paragraph: &str) {
        let text = self.text.to_mut();
        if !text.is_empty() && !paragraph.is_empty() {
            text.push_str("\n\n");
        }
        text.push_str(paragraph);
    }

    fn parts(&self) -> Vec<Value> {
        let text = (!self.text.is_empty()).then(|| json!({"type": "text", "text": self.text}));
        let images = self.images.iter().map(|image| {
            let mut url = format!("data:{};base64,", image.media_type);
            BASE64_STANDARD.encode_string(&image.bytes, &mut url);
            json!({"type": "image_url", "image_url": {"url": url}})
        });
        let mut parts: Vec<_> = text.into_iter().chain(images).collect();
        if let Some(last) = parts.last_mut().filter(|_| self.ends_cache) {
            last["cache_control"] = json!({"type": "ephemeral"});
        }
        parts
    }
}

impl Serialize for Wire<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("role", &self.role)?;
        if !self.images.is_empty() || self.ends_cache {
            map.serialize_entry("content", &self.parts())?;
        } else if self.calls.is_empty() || !self.text.trim().is_empty() {
            map.serialize_entry("content", &self.text)?;
        } else {
            // The one form that OpenAI's own replies have, and so the one that all servers take.
            map.serialize_entry("content", &Value::Null)?;
        }
        if let Some((field, text)) = self.reasoning {
            map.serialize_entry(field, text)?;
        }
        if let Some(details) = self.details {
            map.serialize_entry("reasoning_details", details)?;
        }
        if !self.calls.is_empty() {
            map.serialize_entry("tool_calls", &self.calls)?;
        }
        if let Some(id) = &self.answers {
            map.serialize_entry("tool_call_id", id)?;
        }
        map.end()
    }
}
