//! Where the turn's thread and the host's threads meet.

use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc},
    time::Duration,
};

use tole_core::{Answer, Cancel, Output};

use crate::api::{ErrorKind, Event, ToleError};

#[derive(Default)]
pub(crate) struct Mailbox {
    inner: Mutex<Inner>,
    posted: Condvar,
}

#[derive(Default)]
struct Inner {
    events: VecDeque<Event>,
    in_turn: bool,
    cancelled: bool,
    waiting: Option<Waiting>,
}

struct Waiting {
    call: String,
    for_answer: bool,
    reply: mpsc::Sender<Response>,
}

#[expect(clippy::large_enum_variant)]
pub(crate) enum Response {
    Answer(Answer),
    Output(Output),
}

impl Mailbox {
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn begin_turn(&self) -> Result<(), ToleError> {
        let mut inner = self.lock();
        if inner.in_turn {
            return Err(ToleError::new(
                ErrorKind::Busy,
                "a turn is running; wait for it or cancel it",
            ));
        }
        (inner.in_turn, inner.cancelled) = (true, false);
        Ok(())
    }

    /// A host that sees `last` may begin the next turn at once.
    pub(crate) fn end_turn(&self, last: Event) {
        let mut inner = self.lock();
        inner.in_turn = false;
        inner.events.push_back(last);
        self.posted.notify_all();
    }

    /// The session forgets a cancel that comes before its thread has begun the turn. This does not.
    pub(crate) fn note_cancel(&self) {
        self.lock().cancelled = true;
    }

    pub(crate) fn was_cancelled(&self) -> bool {
        self.lock().cancelled
    }

    pub(crate) fn post(&self, event: Event) {
        self.lock().events.push_back(event);
        self.posted.notify_all();
    }

    pub(crate) fn next(&self, timeout: Duration) -> Option<Event> {
        let waited = self.posted.wait_timeout_while(self.lock(), timeout, |i| i.events.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).0.events.pop_front()
    }

    /// Posts `event` and waits for the host's response, or for `cancel`.
    pub(crate) fn request(
        self: &Arc<Self>,
        call: String,
        event: Event,
        cancel: &Cancel,
    ) -> Option<Response> {
        let (reply, response) = mpsc::channel();
        let for_answer = matches!(event, Event::Approval { .. });
        self.lock().waiting = Some(Waiting { call, for_answer, reply });
        let mailbox = self.clone();
        let _guard = cancel.on_cancel(move || mailbox.lock().waiting = None);
        if !cancel.is_cancelled() {
            self.post(event);
        }
        response.recv().ok()
    }

    /// A response counts only for the very request that is open, so a late yes approves nothing.
    pub(crate) fn respond(&self, call: &str, response: Response) -> Result<(), ToleError> {
        let is_answer = matches!(response, Response::Answer(_));
        let waiting = self.lock().waiting.take_if(|w| w.call == call && w.for_answer == is_answer);
        waiting.and_then(|waiting| waiting.reply.send(response).ok()).ok_or_else(|| {
            ToleError::new(ErrorKind::NotFound, format!("call `{call}` is not waiting for that"))
        })
    }
}
