//! The scripted model. It does what the last message asks, and remembers what it was shown.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use crate::marker::{Marker, markers_in};

/// The API key, which the soak also puts into messages, files and imports.
pub(crate) const SECRET: &str = "sk-soak-7Qw3Zr9Lp2Vx5Tb8Nc4Hy6Jd";
/// A file of the workspace that holds [`SECRET`].
pub(crate) const SECRET_FILE: &str = "notes.txt";
/// A script of the workspace that adds its argument to the ledger.
pub(crate) const PAY_SCRIPT: &str = "pay.sh";
/// A word of every message that a person sends, and of nothing else.
pub(crate) const COMMON_WORD: &str = "kumquat";

/// What a message asks the model to do.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Task {
    Talk,
    /// Run a command with an effect outside the workspace. If its outcome is unknown, try again.
    Pay,
    /// Write a new file.
    Write,
    /// Read the file with the secret.
    Read,
    /// Print the file with the secret, by a command.
    Print,
}

impl Task {
    pub(crate) const ALL: [Self; 5] = [Self::Talk, Self::Pay, Self::Write, Self::Read, Self::Print];

    /// The message that asks for it.
    pub(crate) fn message(self, marker: &str) -> String {
        format!("{COMMON_WORD} {marker} {}", self.word())
    }

    fn word(self) -> String {
        format!("Please{self:?}")
    }
}

/// The answer that ends the turn of a message.
pub(crate) fn answer_to(marker: &str) -> String {
    format!("Answered {marker}.")
}

/// What the model has been sent.
#[derive(Default)]
pub(crate) struct Received {
    /// For each message that it was asked to answer, the markers in the first such request.
    pub(crate) contexts: BTreeMap<Marker, BTreeSet<Marker>>,
    pub(crate) secret: bool,
    calls: u32,
}

pub(crate) struct Server {
    mock: Mock,
    received: Arc<Mutex<Received>>,
}

impl Server {
    pub(crate) fn start() -> Self {
        let received = Arc::new(Mutex::new(Received::default()));
        let shared = Arc::clone(&received);
        let mock = Mock::start(move |request| respond(request, &mut shared.lock()));
        mock.stop_recording();
        Self { mock, received }
    }

    pub(crate) fn url(&self) -> String {
        self.mock.url()
    }

    pub(crate) fn received(&self) -> MutexGuard<'_, Received> {
        self.received.lock()
    }

    /// What was wrong with each request that a strict server would refuse.
    pub(crate) fn rejections(&self) -> Vec<String> {
        self.mock.rejections()
    }
}

fn respond(request: &Value, received: &mut Received) -> Response {
    let whole = request.to_string();
    let shown = markers_in(&whole);
    received.secret |= whole.contains(SECRET);
    if request["tools"].is_null() {
        return Response::text(format!("Summary: {}", Vec::from_iter(shown).join(", ")));
    }

    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let last = messages.iter().rposition(|message| message["role"] == "user");
    let Some((marker, task)) = last.and_then(|last| last_task(&messages[last].to_string())) else {
        return Response::text("Going on.");
    };
    received.contexts.entry(marker.clone()).or_insert(shown);

    // Each call gets a word of its own, so a word that is in the ledger twice ran twice.
    received.calls += 1;
    let unique = format!("call{}x", received.calls);
    let command = |line: String| Response::call("run_command", json!({"command": line}));
    let pay = || command(format!("./{PAY_SCRIPT} {unique}"));
    let results: Vec<_> = messages.iter().rev().take_while(|m| m["role"] != "user").collect();
    match (task, results.as_slice()) {
        (Task::Pay, []) => pay(),
        (Task::Pay, [result, _call]) if result.to_string().contains("unknown") => pay(),
        (Task::Write, []) => {
            Response::call("write_file", json!({"path": format!("{unique}.txt"), "content": "new"}))
        }
        (Task::Read, []) => Response::call("read_file", json!({"path": SECRET_FILE})),
        (Task::Print, []) => command(format!("cat {SECRET_FILE}")),
        _ => Response::text(answer_to(&marker)),
    }
}

/// The last task in a text. Messages that got no answer reach the model joined into one.
fn last_task(text: &str) -> Option<(Marker, Task)> {
    let place = |task: Task| Some((text.rfind(&task.word())?, task));
    let (end, task) = Task::ALL.into_iter().filter_map(place).max_by_key(|(end, _)| *end)?;
    let start = text[..end].rfind(COMMON_WORD)?;
    Some((markers_in(&text[start..end]).pop_first()?, task))
}
