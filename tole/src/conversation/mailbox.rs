//! Where the chat's thread and the host's threads meet.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, mpsc},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use tole_core::{Answer, Approver, Cancel, Event, Output, Question};

use super::update::Update;
use crate::error::Error;

/// A command can print faster than a host reads, so only this much of its newest output waits.
const PROGRESS_BYTES_MAX: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Mailbox {
    updates: Mutex<VecDeque<Update>>,
    posted: Condvar,
    waiting: Mutex<Option<Waiting>>,
}

struct Waiting {
    id: String,
    kind: mem::Discriminant<Reply>,
    sender: mpsc::Sender<Reply>,
}

/// What the host says to an update that asks for something.
pub(super) enum Reply {
    Answer(Answer),
    Confirmed(bool),
    Output(Box<Output>),
}

impl Mailbox {
    pub(super) fn post(&self, update: Update) {
        let mut updates = self.updates.lock();
        match (updates.back_mut(), &update) {
            (
                Some(Update::Event(Event::ToolProgress { call, text, .. })),
                Update::Event(Event::ToolProgress { call: same, text: more, .. }),
            ) if call == same => {
                text.push_str(more);
                text.drain(
                    ..text.ceil_char_boundary(text.len().saturating_sub(PROGRESS_BYTES_MAX)),
                );
            }
            _ => updates.push_back(update),
        }
        self.posted.notify_all();
    }

    pub(super) fn next(&self, timeout: Duration) -> Option<Update> {
        let mut updates = self.updates.lock();
        self.posted.wait_while_for(&mut updates, |updates| updates.is_empty(), timeout);
        updates.pop_front()
    }

    /// Posts `update`, and waits for a reply to `id` or for `cancel`. A cancellation gives
    /// `otherwise`, which is also the kind of reply that is wanted.
    pub(super) fn request(
        self: &Arc<Self>,
        id: String,
        update: Update,
        otherwise: Reply,
        cancel: &Cancel,
    ) -> Reply {
        let (sender, replies) = mpsc::channel();
        *self.waiting.lock() = Some(Waiting { id, kind: mem::discriminant(&otherwise), sender });
        let mailbox = self.clone();
        let _guard = cancel.on_cancel(move || *mailbox.waiting.lock() = None);
        if !cancel.is_cancelled() {
            self.post(update);
        }
        replies.recv().unwrap_or(otherwise)
    }

    /// A reply counts only for the very request that is open, so a late yes approves nothing.
    pub(super) fn reply(&self, id: &str, reply: Reply) -> Result<(), Error> {
        let kind = mem::discriminant(&reply);
        let waiting = self.waiting.lock().take_if(|open| open.id == id && open.kind == kind);
        let sent = waiting.and_then(|waiting| waiting.sender.send(reply).ok());
        sent.ok_or_else(|| Error::NotWaiting(id.to_owned()))
    }
}

/// Puts the gate's questions to the host.
pub(super) struct MailboxApprover(pub(super) Arc<Mailbox>);

impl Approver for MailboxApprover {
    fn ask(&mut self, question: &Question, cancel: &Cancel) -> Answer {
        let update = Update::Question(question.clone());
        let unanswered = Reply::Answer(Answer::Unattended);
        match self.0.request(question.call.to_string(), update, unanswered, cancel) {
            Reply::Answer(answer) => answer,
            _ => Answer::Unattended,
        }
    }
}
