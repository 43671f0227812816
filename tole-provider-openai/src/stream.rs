//! Reads the body of a successful response into a reply.

use std::time::Instant;

use serde_json::Value;
use tole_core::Delta;

use crate::{
    attempt::AttemptError,
    classify::is_error,
    connection::{Exchange, TransportError},
    json::parse,
    reply::{REPLY_BYTES_MAX, ReplyBuilder},
    sse::{Parser, TooLong},
};

/// One event may carry a whole reply, escaped.
pub(crate) const EVENT_BYTES_MAX: usize = 2 * REPLY_BYTES_MAX;
/// How many idle timeouts a server may fill with signs of life alone.
const PATIENCE: u32 = 6;
/// How much a server may send in a row that adds nothing to the reply. Some send an empty event
/// for each token of hidden reasoning.
const IDLE_BYTES_MAX: usize = 2 * EVENT_BYTES_MAX;
const DONE: &[u8] = b"[DONE]";

pub(crate) fn read(
    mut exchange: Exchange<'_>,
    reply: &mut ReplyBuilder,
    on_delta: &mut dyn FnMut(Delta<'_>),
) -> Result<(), AttemptError> {
    let patience = exchange.timeout.saturating_mul(PATIENCE);
    let mut progressed = Instant::now();
    let mut kept_bytes = 0;
    let mut idle_bytes = 0;
    let mut parser = Parser::new(EVENT_BYTES_MAX);
    let mut is_first = true;
    while let Some(mut piece) = exchange.read()? {
        // Content types are unreliable, but no field of an event begins like JSON or HTML.
        if is_first && let Some(first) = piece.trim_ascii_start().first() {
            is_first = false;
            if matches!(first, b'{' | b'[' | b'<' | b'A'..=b'Z') {
                exchange.read_rest(&mut piece, EVENT_BYTES_MAX)?;
                return read_whole(piece, reply, on_delta);
            }
        }
        let mut bytes = piece.as_slice();
        while let Some(data) = parser.next(&mut bytes).map_err(|TooLong| AttemptError::TooLarge)? {
            if data.trim_ascii() == DONE {
                exchange.release();
                return reply.is_begun().then_some(()).ok_or(AttemptError::Unfinished);
            }
            match parse(&data) {
                Some(chunk) => add(&chunk, data, reply, on_delta)?,
                None => return Err(AttemptError::Garbled(data)),
            }
        }
        idle_bytes += piece.len();
        if reply.kept_bytes() > kept_bytes {
            progressed = Instant::now();
            kept_bytes = reply.kept_bytes();
            idle_bytes = 0;
        } else if idle_bytes > IDLE_BYTES_MAX {
            return Err(AttemptError::Endless);
        } else if progressed.elapsed() > patience {
            return Err(TransportError::TimedOut(patience).into());
        }
    }
    exchange.release();
    let last = parser.finish().unwrap_or_default();
    let is_done = last.trim_ascii() == DONE && reply.is_begun();
    if let Some(chunk) = parse(&last) {
        add(&chunk, last, reply, on_delta)?;
    }
    (is_done || reply.is_finished()).then_some(()).ok_or(AttemptError::Unfinished)
}

/// A server that ignores `stream` sends one completion; a wrong path sends anything at all.
fn read_whole(
    body: Vec<u8>,
    reply: &mut ReplyBuilder,
    on_delta: &mut dyn FnMut(Delta<'_>),
) -> Result<(), AttemptError> {
    match parse(&body) {
        _ if body.len() > EVENT_BYTES_MAX => Err(AttemptError::TooLarge),
        Some(whole) if is_error(&whole) || whole["choices"][0]["message"].is_object() => {
            add(&whole, body, reply, on_delta)
        }
        _ => Err(AttemptError::Foreign(body)),
    }
}

fn add(
    chunk: &Value,
    data: Vec<u8>,
    reply: &mut ReplyBuilder,
    on_delta: &mut dyn FnMut(Delta<'_>),
) -> Result<(), AttemptError> {
    if is_error(chunk) {
        return Err(AttemptError::Refused { head: None, body: data });
    }
    reply.add(chunk, on_delta)
}
