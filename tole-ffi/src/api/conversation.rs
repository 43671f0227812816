use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use tole_core::{Cancel, Outcome, Output, Session, Turn};

use super::{Answer, Config, ErrorKind, Event, ToleError};
use crate::{
    mailbox::{Mailbox, Response},
    wiring,
};

/// An open session. Every method may be called from any thread.
pub struct Conversation {
    id: String,
    mailbox: Arc<Mailbox>,
    cancel: Cancel,
    /// `None` once closed.
    worker: Mutex<Option<Worker>>,
}

struct Worker {
    /// A message to send, or `None` to resume.
    turns: mpsc::Sender<Option<String>>,
    thread: JoinHandle<()>,
}

impl Conversation {
    /// Opens or creates the session. Nothing runs until `send` or `resume`.
    pub fn open(config: Config) -> Result<Conversation, ToleError> {
        let mailbox = Arc::new(Mailbox::default());
        let mut session = wiring::open(config, &mailbox)?;
        let (id, cancel) = (session.id().to_string(), session.cancel_handle());
        let ((turns, asked), posts) = (mpsc::channel(), mailbox.clone());
        let thread = thread::Builder::new()
            .spawn(move || {
                asked.iter().for_each(|text| posts.end_turn(take_turn(&mut session, text)))
            })
            .map_err(|error| ToleError::new(ErrorKind::Busy, error))?;
        Ok(Self { id, mailbox, cancel, worker: Mutex::new(Some(Worker { turns, thread })) })
    }

    /// The session's id.
    pub fn id(&self) -> String {
        self.id.clone()
    }

    /// Starts a turn and returns at once. The message is safe from [`Event::Accepted`] on.
    pub fn send(&self, text: String) -> Result<(), ToleError> {
        self.start(Some(text))
    }

    /// Starts to finish an interrupted or failed turn. If there is none, it ends at once as done.
    pub fn resume(&self) -> Result<(), ToleError> {
        self.start(None)
    }

    /// The next event, or `None` if there is none within the time.
    pub fn next_event(&self, timeout_ms: u32) -> Option<Event> {
        self.mailbox.next(Duration::from_millis(timeout_ms.into()))
    }

    /// Passes on a person's answer to [`Event::Approval`]. A `reason` for a no goes to the model.
    pub fn answer(
        &self,
        call: String,
        answer: Answer,
        reason: Option<String>,
    ) -> Result<(), ToleError> {
        let answer = match answer {
            Answer::Yes => tole_core::Answer::Yes,
            Answer::Always => tole_core::Answer::Always,
            Answer::No => tole_core::Answer::No { reason },
        };
        self.mailbox.respond(&call, Response::Answer(answer))
    }

    /// Passes on the result of [`Event::RunTool`].
    pub fn tool_result(&self, call: String, ok: bool, output: String) -> Result<(), ToleError> {
        let output = if ok { Output::ok(output) } else { Output::error(output) };
        self.mailbox.respond(&call, Response::Output(output))
    }

    /// Stops the turn in progress.
    pub fn cancel(&self) {
        self.mailbox.note_cancel();
        self.cancel.cancel();
    }

    /// Stops any turn and releases the session. Dropping does the same.
    pub fn close(&self) {
        self.cancel.cancel_for_good();
        let worker = self.worker.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(Worker { turns, thread }) = worker {
            drop(turns);
            let _ = thread.join();
        }
    }

    fn start(&self, text: Option<String>) -> Result<(), ToleError> {
        let closed = || ToleError::new(ErrorKind::Invalid, "the conversation is closed");
        let worker = self.worker.lock().unwrap_or_else(PoisonError::into_inner);
        let worker = worker.as_ref().ok_or_else(closed)?;
        self.mailbox.begin_turn()?;
        worker.turns.send(text).map_err(|_| closed())
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        self.close();
    }
}

fn take_turn(session: &mut Session, text: Option<String>) -> Event {
    let ended = catch_unwind(AssertUnwindSafe(|| match text {
        Some(text) => Ok(session.send(text)?),
        None => Ok(session.resume()?.unwrap_or_default()),
    }));
    let (outcome, answer, error) = match ended.unwrap_or_else(|_| Err(ToleError::panic())) {
        Ok(Turn { outcome, answer, .. }) => (outcome, answer, None),
        Err(error) => (Outcome::Failed, String::new(), Some(error)),
    };
    Event::TurnEnded { outcome: outcome.to_string(), answer, error }
}
