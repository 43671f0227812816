//! A session with a scripted model, and tools that note what they did.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use tole_core::*;

type Shared<T> = Arc<Mutex<T>>;

#[derive(Clone, Default)]
pub(crate) struct Rig {
    pub(crate) store: MemoryStore,
    replies: Shared<VecDeque<Result<Reply, ProviderError>>>,
    requests: Shared<Vec<Vec<Message>>>,
    ran: Shared<Vec<String>>,
}

/// A call to `look`, `change` or `erase`, which have the three tiers.
pub(crate) fn call(tool: &str, subject: &str) -> Reply {
    Reply::call(tool, on(subject))
}

pub(crate) fn on(subject: &str) -> Value {
    json!({"on": subject})
}

/// JSON that can be read alone, but not as a field of something else.
pub(crate) fn deep() -> Value {
    (0..127).fold(Value::Null, |inner, _| json!([inner]))
}

impl Rig {
    pub(crate) fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let rig = Self::default();
        rig.script(replies.into_iter().map(Ok));
        rig
    }

    pub(crate) fn script(&self, more: impl IntoIterator<Item = Result<Reply, ProviderError>>) {
        self.replies.lock().unwrap().extend(more);
    }

    /// Once the script is used up, the model says "done".
    pub(crate) fn builder(&self) -> SessionBuilder {
        let rig = self.clone();
        let model = ScriptedProvider::from_fn(move |request| {
            assert_results_follow_calls(request.messages);
            rig.requests.lock().unwrap().push(request.messages.to_vec());
            rig.replies.lock().unwrap().pop_front().unwrap_or_else(|| Ok(Reply::text("done")))
        });
        let tiers =
            [("look", Risk::ReadOnly), ("change", Risk::Write), ("erase", Risk::Destructive)];
        tiers.into_iter().fold(Session::builder().provider(model), |builder, (name, risk)| {
            let spec = ToolSpec::new(name, "", json!({"type": "object"}));
            builder.tool(Probe { spec, risk, ran: self.ran.clone() })
        })
    }

    pub(crate) fn session(&self, policy: Policy) -> Session {
        self.builder().policy(policy).create(&self.store).unwrap()
    }

    pub(crate) fn ran(&self) -> Vec<String> {
        self.ran.lock().unwrap().clone()
    }

    pub(crate) fn requests(&self) -> Vec<Vec<String>> {
        let texts = |request: &Vec<Message>| request.iter().map(|m| m.text().to_owned()).collect();
        self.requests.lock().unwrap().iter().map(texts).collect()
    }

    pub(crate) fn last_request(&self) -> Vec<String> {
        self.requests().pop().unwrap()
    }

    /// The session's entries, once it has verified.
    pub(crate) fn entries(&self, id: SessionId) -> Vec<Entry> {
        assert_eq!(verify(&self.store, id, None).unwrap().fault, None);
        let record = self.store.read(id).unwrap();
        Entries::new(&*record, 0, Direction::Forward).map(Result::unwrap).collect()
    }

    pub(crate) fn kinds(&self, id: SessionId) -> String {
        self.entries(id).iter().map(|entry| &*entry.kind).collect::<Vec<_>>().join(" ")
    }

    /// A copy of the session as a crash would have left it after its `nth` entry of `kind`.
    pub(crate) fn crashed(&self, id: SessionId, kind: &str, nth: usize) -> SessionId {
        let entries = self.entries(id);
        let last = entries.iter().filter(|entry| entry.kind == kind).nth(nth).unwrap().seq;
        let copy = SessionId::generate();
        let mut scribe = Scribe::new(&self.store, copy).unwrap();
        for entry in entries.into_iter().take_while(|entry| entry.seq <= last) {
            for digest in scribe.copy(entry).unwrap().blobs() {
                scribe.put_blob(&self.store.blob(id, &digest).unwrap()).unwrap();
            }
        }
        scribe.finish().unwrap();
        self.ran.lock().unwrap().clear();
        copy
    }
}

pub(crate) fn statuses(turn: &Turn) -> String {
    turn.tool_calls.iter().map(|call| call.status.as_str()).collect::<Vec<_>>().join(" ")
}

fn assert_results_follow_calls(messages: &[Message]) {
    let mut open = VecDeque::new();
    for message in messages {
        match message {
            Message::Tool { call, .. } => assert_eq!(open.pop_front(), Some(call)),
            _ => assert!(open.is_empty(), "a call has no result"),
        }
        if let Message::Assistant(reply) = message {
            open.extend(reply.calls.iter().map(|call| &call.id));
        }
    }
    assert!(open.is_empty(), "a call has no result");
}

/// Its subject says how it behaves.
struct Probe {
    spec: ToolSpec,
    risk: Risk,
    ran: Shared<Vec<String>>,
}

#[derive(serde::Deserialize)]
struct Arguments {
    on: String,
}

impl Tool for Probe {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { on } = self.spec.parse(arguments)?;
        let cover = if self.risk == Risk::ReadOnly { Cover::Free } else { Cover::Yes };
        let plan = Plan::new(self.risk, &on, "its tier").part(Part::path(&on, cover));
        let plan = plan.suggest(Rule::exact(&self.spec.name, &on));
        Ok(match &*on {
            "deep memo" => plan.memo(deep()),
            "saved" => plan.save(b"before".into()),
            _ => plan.memo(on.into()),
        })
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { on } = self.spec.parse(permit.arguments())?;
        self.ran.lock().unwrap().push(format!("{} {on}", self.spec.name));
        Ok(match &*on {
            "panic" => panic!("on purpose"),
            "fail" => Output::error("it failed"),
            "huge" => Output::ok("日本語🦀".repeat(100_000)),
            "20000 bytes" => Output::ok("line\n".repeat(4_000)),
            "48000 bytes" => Output::ok("line\n".repeat(9_600)),
            "skill" => Output::ok("Read the diff twice.").pin("review"),
            "deep details" => Output::ok("did it").details(deep()),
            "seen" => Output::ok(permit.seen_by_person().to_string()),
            "mark" => Output::ok(context.mark("seen").unwrap_or("new")).mark("seen", "old"),
            "cancel" => {
                context.cancel().cancel();
                Output::unknown("interrupted")
            }
            _ => Output::ok(format!("did {on}")),
        })
    }

    fn recover(&self, memo: Option<&Value>, _: &ToolContext<'_>) -> Recovery {
        match memo.and_then(Value::as_str) {
            Some("landed") => Recovery::Done(Output::ok("it had landed")),
            Some("untouched") => Recovery::NotRun,
            _ => Recovery::Unknown,
        }
    }
}
