//! Whatever leaves the window has been read by a summary request, or the person is told.
//!
//! Every text holds numbered markers, and the model's summaries keep each marker that they are
//! shown. So a marker that a request lacks is one that no summary request read.

use std::{
    collections::{BTreeSet, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    time::SystemTime,
};

use parking_lot::Mutex;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};
use tole_core::{payload::Unread, *};

/// How a session comes to know the model's window.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Told {
    BySettings,
    ByList,
    ByError,
    Never,
}

#[derive(Clone, Copy, Debug)]
struct Server {
    window_tokens: u64,
    bytes_per_token: u64,
    told: Told,
}

/// Sizes are in hundredths of the window in force.
#[derive(Clone, Debug)]
enum Step {
    Say { text: u64, attached: Option<u64>, batches: Vec<Vec<u64>>, kill_after: Option<u32> },
    Summarize,
    Switch(Server),
}

fn servers() -> impl Strategy<Value = Server> {
    let told = select(vec![Told::BySettings, Told::ByList, Told::ByError, Told::Never]);
    (select(vec![2_000, 3_000, 6_000, 16_000]), 3..=4_u64, told).prop_map(
        |(window_tokens, bytes_per_token, told)| Server { window_tokens, bytes_per_token, told },
    )
}

fn says() -> impl Strategy<Value = Step> {
    let size = || prop_oneof![6 => 0..3_u64, 4 => 3..30_u64, 1 => 30..140_u64];
    let batches = prop::collection::vec(prop::collection::vec(size(), 1..4), 0..3);
    (size(), prop::option::weighted(0.25, size()), batches, prop::option::weighted(0.25, 0..12_u32))
        .prop_map(|(text, attached, batches, kill_after)| Step::Say {
            text,
            attached,
            batches,
            kill_after,
        })
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![12 => says(), 1 => Just(Step::Summarize), 3 => servers().prop_map(Step::Switch)]
}

fn markers_in(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('<').filter_map(|(at, _)| {
        let digits = text[at + 1..].bytes().take_while(u8::is_ascii_digit).count();
        text.get(at..at + digits + 2).filter(|marker| marker.ends_with('>'))
    })
}

/// What the model, the tool and the person share across kills.
#[derive(Default)]
struct Shared {
    markers: u32,
    batches: VecDeque<Vec<usize>>,
    last_request: Vec<Message>,
    warnings: Vec<String>,
    commits_left: Option<u32>,
}

impl Shared {
    /// Text with a marker at its start, and if it is long, in its middle and at its end too.
    fn marked(&mut self, bytes: usize) -> String {
        let count = if bytes < 500 { 1 } else { 3 };
        let markers = (self.markers..self.markers + count).map(|number| format!("<{number}>"));
        self.markers += count;
        let filler = if self.markers.is_multiple_of(5) { "日本" } else { " word " };
        markers.collect::<Vec<_>>().join(&filler.repeat(bytes / 12))
    }
}

struct Model {
    server: Server,
    name: String,
    shared: Arc<Mutex<Shared>>,
}

impl Provider for Model {
    fn model(&self) -> &str {
        &self.name
    }

    fn complete(
        &self,
        request: &Request<'_>,
        _: &mut dyn FnMut(Delta<'_>),
        _: &Cancel,
    ) -> Result<Reply, ProviderError> {
        let Server { window_tokens, bytes_per_token, told } = self.server;
        let text: String = request.messages.iter().map(Message::text).collect();
        let tokens = (request.system.len() + text.len()) as u64 / bytes_per_token;
        if tokens > window_tokens {
            let window_tokens = (told != Told::Never).then_some(window_tokens);
            return Err(ProviderError::Overflow { message: "too long".into(), window_tokens });
        }
        if request.tools.is_empty() {
            let kept: BTreeSet<_> = markers_in(&text).collect();
            return Ok(Reply::text(format!("Kept: {}", kept.into_iter().collect::<String>())));
        }
        let mut shared = self.shared.lock();
        shared.last_request = request.messages.to_vec();
        let mut reply = Reply::text(shared.marked(0));
        for bytes in shared.batches.pop_front().unwrap_or_default() {
            reply = reply.and_call("read", json!({"bytes": bytes}));
        }
        reply.usage = Some(Usage::new(tokens, 2));
        Ok(reply)
    }

    fn context_window(&self, _: &Cancel) -> Option<u64> {
        (self.server.told == Told::ByList).then_some(self.server.window_tokens)
    }
}

struct Read(ToolSpec, Arc<Mutex<Shared>>);

impl Tool for Read {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn plan(&self, _: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        Ok(Plan::new(Risk::ReadOnly, "read", "it reads"))
    }

    fn run(&self, permit: &Permit<'_>, _: &ToolContext<'_>) -> Result<Output, ToolError> {
        Ok(self.1.lock().marked(permit.arguments()["bytes"].as_u64().unwrap() as usize).into())
    }
}

struct Killed;

/// Each commit begins by asking for the time, so that is where a process is killed.
struct Doom(Arc<Mutex<Shared>>);

impl Clock for Doom {
    fn now(&mut self) -> SystemTime {
        match &mut self.0.lock().commits_left {
            Some(0) => resume_unwind(Box::new(Killed)),
            Some(left) => *left -= 1,
            None => {}
        }
        SystemTime::now()
    }

    fn uuid(&mut self) -> u128 {
        SystemClock.uuid()
    }
}

struct Conversation {
    store: MemoryStore,
    server: Server,
    shared: Arc<Mutex<Shared>>,
}

impl Conversation {
    fn open(&self) -> Session {
        let Server { window_tokens, told, .. } = self.server;
        let mut limits = Limits::default();
        limits.window_tokens = (told == Told::BySettings).then_some(window_tokens);
        let name = format!("{:?}", self.server);
        let heard = self.shared.clone();
        let builder = Session::builder()
            .provider(Model { server: self.server, name, shared: self.shared.clone() })
            .tool(Read(ToolSpec::new("read", "", json!({})), self.shared.clone()))
            .limits(limits)
            .clock(Doom(self.shared.clone()))
            .on_event(move |event| {
                if let Event::Warning { text } = event {
                    heard.lock().warnings.push(text.clone());
                }
            });
        builder.open_or_create(&self.store, "s").unwrap()
    }

    /// Takes the steps, checks each answered request, and returns what was counted as unread.
    fn run(server: Server, steps: Vec<Step>) -> Unread {
        let mut this = Self { store: MemoryStore::new(), server, shared: Arc::default() };
        let mut session = this.open();
        let last = Step::Say { text: 0, attached: None, batches: Vec::new(), kill_after: None };
        for step in steps.into_iter().chain([last]) {
            match step {
                Step::Summarize => drop(session.summarize().unwrap()),
                Step::Switch(server) => {
                    drop(session);
                    this.server = server;
                    session = this.open();
                }
                Step::Say { text, attached, batches, kill_after } => {
                    let prompt = this.prepare(text, attached, batches);
                    this.shared.lock().commits_left = kill_after;
                    let sent = catch_unwind(AssertUnwindSafe(|| session.send(prompt).map(Some)));
                    this.shared.lock().commits_left = None;
                    let ended = match sent {
                        Ok(ended) => ended,
                        Err(panic) => {
                            assert!(panic.is::<Killed>());
                            drop(session);
                            session = this.open();
                            let resumes = session.status() == Status::Interrupted && text % 3 > 0;
                            if resumes { session.resume() } else { Ok(None) }
                        }
                    };
                    match ended {
                        Ok(Some(_)) => this.check(session.record()),
                        Ok(None) => {}
                        Err(error) => assert!(text + attached.unwrap_or(0) > 50, "{error}"),
                    }
                }
            }
        }
        assert_eq!(verify(&this.store, session.id(), None).unwrap().fault, None);
        unread(session.record())
    }

    fn prepare(&self, text: u64, attached: Option<u64>, batches: Vec<Vec<u64>>) -> Prompt {
        let window_bytes = self.server.window_tokens * self.server.bytes_per_token;
        let bytes = |hundredths: u64| (window_bytes * hundredths / 100) as usize;
        let mut shared = self.shared.lock();
        let in_bytes = |batch: Vec<u64>| batch.into_iter().map(bytes).collect();
        shared.batches = batches.into_iter().map(in_bytes).collect();
        let prompt = Prompt::new(shared.marked(bytes(text)));
        match attached {
            Some(size) => prompt.attach_text("notes", shared.marked(bytes(size))),
            None => prompt,
        }
    }

    /// Each message, reply and result has all its markers in the last request, or is counted.
    fn check(&self, record: &dyn Record) {
        let shared = self.shared.lock();
        let request: String = shared.last_request.iter().map(Message::text).collect();
        let sent: BTreeSet<_> = markers_in(&request).collect();
        let is_clipped_in_request = |id: &CallId| {
            shared.last_request.iter().any(|message| {
                matches!(message, Message::Tool { call, text, .. }
                    if call == id && text.contains("bytes left out"))
            })
        };
        let mut refused = Vec::new();
        let mut missing = 0;
        let mut clipped = 0;
        // The newest two entries are the answer to that request, and the turn's end.
        for entry in Branch::new(record).skip(2).map(Result::unwrap) {
            let (text, may_be_clipped) = match entry.read().unwrap() {
                Payload::TurnEnd(end) => {
                    refused.extend(end.refused);
                    continue;
                }
                Payload::User(user) if !refused.contains(&entry.id) => {
                    let blobs = user.attachments.iter().map(|file| record.blob(&file.blob));
                    let files = blobs.map(|bytes| String::from_utf8(bytes.unwrap()).unwrap());
                    (user.text + &files.collect::<String>(), false)
                }
                Payload::Assistant(reply) => (reply.text, false),
                Payload::ToolResult(result) if !is_clipped_in_request(&result.call) => {
                    (result.output, true)
                }
                _ => continue,
            };
            let kept: Vec<_> = markers_in(&text).map(|marker| sent.contains(marker)).collect();
            if may_be_clipped && kept == [true, false, true] {
                clipped += 1;
            } else if kept.contains(&false) {
                missing += 1;
            }
        }

        let counted = unread(record);
        assert!(missing <= counted.messages, "{missing} are gone, and {counted:?}");
        assert!(clipped <= counted.clipped, "{clipped} are clipped, and {counted:?}");
        assert!(count_in(&shared.warnings, " older message") >= counted.messages);
        assert!(count_in(&shared.warnings, " long tool output") >= counted.clipped);
        assert!(request.contains(&counted.describe().unwrap_or_default()));
    }
}

/// What the latest summary says that it, and those before it, did not read.
fn unread(record: &dyn Record) -> Unread {
    let latest = Branch::new(record).map(Result::unwrap).find(|entry| entry.kind == "summary");
    match latest.map(|entry| entry.read().unwrap()) {
        Some(Payload::Summary(summary)) => summary.unread,
        _ => Unread::default(),
    }
}

/// The sum of the numbers that stand before `noun`.
fn count_in(warnings: &[String], noun: &str) -> u64 {
    let before = warnings.iter().filter_map(|warning| Some(warning.split_once(noun)?.0));
    before.map(|text| text.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 300,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_marker_is_in_the_next_request_or_counted_in_what_the_person_was_told(
        server in servers(),
        steps in prop::collection::vec(steps(), 1..20),
    ) {
        Conversation::run(server, steps);
    }

    #[test]
    fn on_one_model_no_message_goes_unread(
        server in servers(),
        steps in prop::collection::vec(says(), 1..16),
    ) {
        prop_assert_eq!(Conversation::run(server, steps).messages, 0);
    }
}

#[test]
fn what_eight_passes_cannot_read_is_counted() {
    let server = |window_tokens| Server { window_tokens, bytes_per_token: 4, told: Told::ByList };
    let say = Step::Say { text: 2, attached: None, batches: vec![vec![1]], kill_after: None };
    let mut steps = vec![say; 20];
    steps.push(Step::Switch(server(2_000)));
    let unread = Conversation::run(server(40_000), steps);
    assert!((1..80).contains(&unread.messages), "{unread:?}");
}
