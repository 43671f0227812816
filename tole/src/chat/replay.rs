//! A whole conversation, read back from its record in bounded memory.

use std::{collections::HashMap, ops::RangeInclusive};

use tole_core::{
    Branch, Call, CallId, CallReport, Direction, Entries, Payload, Record, Seq,
    payload::{Approval, Notice},
};

use super::handle::Chat;
use crate::error::Error;

/// A part of a conversation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Replayed {
    /// The person's message.
    Message {
        /// Its words.
        text: String,
        /// The names of its attachments.
        attachments: Vec<String>,
    },
    /// The model's reply.
    Reply {
        /// Its words, if any.
        text: String,
        /// Its thinking, if any.
        reasoning: String,
    },
    /// A call that has its result.
    Call(Box<CallReport>),
    /// At the end, a call that waits for a person.
    Waiting {
        /// Its tool.
        tool: String,
    },
}

struct OpenCall {
    call: Call,
    title: String,
    approval: Option<Approval>,
}

impl Chat {
    /// Gives `visit` the conversation from its start, without the branches that were left behind.
    pub fn replay(&self, mut visit: impl FnMut(Replayed)) -> Result<(), Error> {
        let record = self.session.record();
        let mut open = HashMap::<CallId, OpenCall>::new();
        let mut parked = None;
        for stretch in stretches(record)?.into_iter().rev() {
            for entry in Entries::new(record, *stretch.start(), Direction::Forward) {
                let entry = entry?;
                if !stretch.contains(&entry.seq) {
                    break;
                }
                let mut calls = Vec::new();
                match entry.read()? {
                    Payload::User(user) => {
                        let attachments =
                            user.attachments.into_iter().map(|file| file.name).collect();
                        visit(Replayed::Message { text: user.text, attachments });
                    }
                    Payload::Assistant(reply) => {
                        calls = reply.calls;
                        let reasoning = reply.reasoning.unwrap_or_default();
                        visit(Replayed::Reply { text: reply.text, reasoning });
                    }
                    Payload::HostCall(host) => calls = host.calls,
                    Payload::Approval(approval) => {
                        open.entry(approval.call.clone())
                            .and_modify(|own| own.approval = Some(approval));
                    }
                    Payload::ToolStarted(started) => {
                        open.entry(started.call).and_modify(|own| own.title = started.title);
                    }
                    Payload::ToolResult(result) => {
                        if let Some(OpenCall { call, title, approval }) = open.remove(&result.call)
                        {
                            let report = CallReport::new(&call, &title, approval.as_ref(), result);
                            visit(Replayed::Call(report.into()));
                        }
                    }
                    Payload::Notice(Notice::Parked { call, .. }) => parked = Some(call),
                    _ => {}
                }
                for call in calls {
                    open.insert(
                        call.id.clone(),
                        OpenCall { call, title: String::new(), approval: None },
                    );
                }
            }
        }
        if let Some(waiting) = parked.and_then(|call| open.remove(&call)) {
            visit(Replayed::Waiting { tool: waiting.call.tool });
        }
        Ok(())
    }
}

/// The runs of consecutive entries that make up the active branch, newest first.
fn stretches(record: &dyn Record) -> Result<Vec<RangeInclusive<Seq>>, Error> {
    let mut stretches: Vec<RangeInclusive<Seq>> = Vec::new();
    for entry in Branch::new(record) {
        let seq = entry?.seq;
        match stretches.last_mut() {
            Some(last) if *last.start() == seq + 1 => *last = seq..=*last.end(),
            _ => stretches.push(seq..=seq),
        }
    }
    Ok(stretches)
}
