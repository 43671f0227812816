//! The end of a conversation, read back from its record.

use std::{collections::HashSet, mem};

use serde::Serialize;
use tole_core::{Branch, CallStatus, Payload, Record, Risk};

use crate::error::Error;

/// However long the session, no more entries than this are read.
const ENTRIES_MAX: usize = 400;

/// A message and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exchange {
    /// The message, unless it lies too far back.
    pub message: Option<String>,
    /// The last reply that had words.
    pub reply: Option<String>,
    /// How many calls the model made.
    pub calls: usize,
    /// The tools of the calls whose outcome is unknown.
    pub unknown: Vec<String>,
}

/// The last `count` exchanges, oldest first.
pub(crate) fn exchanges(record: &dyn Record, count: usize) -> Result<Vec<Exchange>, Error> {
    let mut found = Vec::new();
    let mut exchange = Exchange::default();
    let mut answered = HashSet::new();
    for entry in Branch::new(record).take(ENTRIES_MAX) {
        if found.len() == count {
            break;
        }
        match entry?.read()? {
            Payload::User(user) => {
                found.push(Exchange { message: Some(user.text), ..mem::take(&mut exchange) });
            }
            Payload::Assistant(reply) => {
                exchange.calls += reply.calls.len();
                if exchange.reply.is_none() && !reply.text.trim().is_empty() {
                    exchange.reply = Some(reply.text);
                }
            }
            Payload::ToolResult(result) => {
                answered.insert(result.call);
                if result.status == CallStatus::Unknown {
                    exchange.unknown.push(result.tool);
                }
            }
            Payload::ToolStarted(started)
                if started.risk > Risk::ReadOnly && !answered.contains(&started.call) =>
            {
                exchange.unknown.push(started.tool);
            }
            _ => {}
        }
    }
    if found.is_empty() && (exchange.reply.is_some() || exchange.calls > 0) {
        found.push(exchange);
    }
    found.reverse();
    Ok(found)
}
