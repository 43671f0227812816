//! JSON-RPC, one message to a line.

use std::{
    collections::HashMap,
    io::{self, BufRead, Read, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tole::Cancel;
use tole_core::StorageError;

use crate::error::CliError;

/// Above the most that a message can attach, in base64.
const MESSAGE_BYTES_MAX: u64 = 64 << 20;

pub(super) type Answered<T = Value> = Result<T, Fault>;

/// A JSON-RPC error.
pub(super) struct Fault {
    code: i32,
    message: String,
}

pub(super) enum Incoming {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// It needs nothing more.
    Handled,
}

#[derive(Clone, Default)]
pub(super) struct Wire {
    waiting: Arc<Mutex<HashMap<u64, mpsc::Sender<Value>>>>,
    last_id: Arc<AtomicU64>,
}

impl Fault {
    pub(super) fn invalid_request(message: impl ToString) -> Self {
        Self { code: -32600, message: message.to_string() }
    }

    pub(super) fn no_method(method: &str) -> Self {
        let method = tole_core::text::headline(method, 100);
        Self { code: -32601, message: format!("there is no method `{method}`") }
    }

    pub(super) fn invalid_params(message: impl ToString) -> Self {
        Self { code: -32602, message: tole_core::text::clip(&message.to_string(), 1000).into() }
    }

    pub(super) fn not_found(message: impl ToString) -> Self {
        Self { code: -32002, message: message.to_string() }
    }
}

impl From<CliError> for Fault {
    fn from(error: CliError) -> Self {
        Self { code: -32603, message: [vec![error.message], error.hints].concat().join("; ") }
    }
}

impl From<tole::Error> for Fault {
    fn from(error: tole::Error) -> Self {
        use tole::{Error, sessions::SessionsError};

        match error {
            Error::Sessions(SessionsError::NotFound { .. })
            | Error::Session(tole_core::Error::Storage(StorageError::NotFound(_))) => {
                Self::not_found(error)
            }
            error => CliError::from(error).into(),
        }
    }
}

pub(super) fn parse<T: DeserializeOwned>(params: Value) -> Answered<T> {
    let params = if params.is_null() { json!({}) } else { params };
    serde_json::from_value(params).map_err(Fault::invalid_params)
}

impl Wire {
    /// The next message, or `None` at the end of the input. One that is malformed is answered here.
    pub(super) fn receive(&self, input: &mut impl BufRead) -> io::Result<Option<Incoming>> {
        let mut line = Vec::new();
        if input.take(MESSAGE_BYTES_MAX + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let refuse = |id: &Value, fault| {
            self.respond(id, Err(fault));
            Ok(Some(Incoming::Handled))
        };
        if line.len() as u64 > MESSAGE_BYTES_MAX && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            return refuse(
                &Value::Null,
                Fault::invalid_request("a message can have at most 64 MiB"),
            );
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let mut message = match serde_json::from_slice(text) {
            _ if text.is_empty() => return Ok(Some(Incoming::Handled)),
            Ok(Value::Object(message)) => message,
            Ok(_) => return refuse(&Value::Null, Fault::invalid_request("a message is an object")),
            Err(error) => {
                return refuse(&Value::Null, Fault { code: -32700, message: error.to_string() });
            }
        };
        let params = message.remove("params").unwrap_or_default();
        let is_response = message.contains_key("result") || message.contains_key("error");
        Ok(Some(match (message.remove("id"), message.remove("method")) {
            (Some(Value::Array(_) | Value::Object(_) | Value::Bool(_)), _) => {
                return refuse(
                    &Value::Null,
                    Fault::invalid_request("an id is a number or a string"),
                );
            }
            (Some(id), Some(Value::String(method))) => Incoming::Request { id, method, params },
            (None, Some(Value::String(method))) => Incoming::Notification { method, params },
            (Some(id), None) if is_response => {
                // An answer to a question that has been withdrawn finds nobody waiting.
                if let Some(asker) = id.as_u64().and_then(|id| self.waiting.lock().remove(&id)) {
                    let _ = asker.send(message.remove("result").unwrap_or_default());
                }
                Incoming::Handled
            }
            (id, _) => {
                return refuse(&id.unwrap_or_default(), Fault::invalid_request("it has no method"));
            }
        }))
    }

    pub(super) fn respond(&self, id: &Value, answer: Answered) {
        send(match answer {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(Fault { code, message }) => {
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
            }
        });
    }

    pub(super) fn notify(&self, method: &str, params: Value) {
        send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Waits for the result. It is null if the client answers with an error, or `cancel` fires.
    pub(super) fn request(&self, method: &str, params: Value, cancel: &Cancel) -> Value {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, results) = mpsc::channel();
        self.waiting.lock().insert(id, sender);
        let waiting = self.waiting.clone();
        let _guard = cancel.on_cancel(move || drop(waiting.lock().remove(&id)));
        if !cancel.is_cancelled() {
            send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        }
        results.recv().unwrap_or_default()
    }
}

/// If the client is gone, the input ends too, and that stops the work.
fn send(message: Value) {
    let _ = io::stdout().lock().write_all(format!("{message}\n").as_bytes());
}
