//! Serves a script of replies, for trying tole by hand.

use std::{
    env,
    error::Error,
    fs,
    process::ExitCode,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use serde::Deserialize;
use serde_json::Value;
use tole_mock::{Mock, Response};

const USAGE: &str = r#"usage: tole-mock SCRIPT.json [PORT]

Prints its base URL, then answers with the script's steps in order, over and over:

  [{"calls": [{"tool": "read_file", "arguments": {"path": "notes.txt"}}]},
   {"reasoning": "Let me see.", "text": "It says plum.", "delay_ms": 500, "pace_ms": 40},
   {"status": 429, "text": "Slow down.", "headers": [["retry-after", "3"]]},
   {"text": "This never ", "stall": true}]"#;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    text: String,
    reasoning: String,
    calls: Vec<Call>,
    status: Option<u16>,
    headers: Vec<(String, String)>,
    delay_ms: u64,
    pace_ms: u64,
    stall: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tool: String,
    arguments: Value,
}

impl Step {
    fn into_response(self) -> Response {
        let mut response = match self.status {
            Some(status) => Response::error(status, self.text),
            None => Response::text(self.text).reasoning(self.reasoning),
        };
        for call in self.calls {
            response = response.and_call(call.tool, call.arguments);
        }
        for (name, value) in self.headers {
            response = response.header(name, value);
        }
        if self.stall {
            response = response.then_stall();
        }
        response
            .delay(Duration::from_millis(self.delay_ms))
            .pace(Duration::from_millis(self.pace_ms))
    }
}

fn serve() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).filter(|path| !path.starts_with('-')).ok_or(USAGE)?;
    let port = env::args().nth(2).map_or(Ok(0), |port| port.parse())?;
    let script = fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let steps: Vec<Step> = serde_json::from_slice(&script)?;
    let responses: Vec<_> = steps.into_iter().map(Step::into_response).collect();
    if responses.is_empty() {
        return Err(format!("{path} has no steps").into());
    }
    let next = AtomicUsize::new(0);
    let mock = Mock::start_on(port, move |_| {
        responses[next.fetch_add(1, Ordering::Relaxed) % responses.len()].clone()
    })?;
    mock.stop_recording();
    println!("{}", mock.url());
    loop {
        thread::park();
    }
}

fn main() -> ExitCode {
    serve().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}
