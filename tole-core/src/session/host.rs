//! The session's ties to its host: events go out, and cancellation and steering come in.

use std::{sync::Arc, thread};

use parking_lot::Mutex;

use super::journal::Journal;
use crate::{Cancel, Error, Event, Steering};

pub(super) type EventSink = Box<dyn FnMut(&Event) + Send>;

pub(super) struct Host {
    pub(super) on_event: Arc<Mutex<EventSink>>,
    /// What the host holds. Each operation takes its token from it.
    pub(super) handle: Cancel,
    /// The token of the operation in progress.
    pub(super) cancel: Cancel,
    pub(super) steering: Steering,
    /// The host has the steering handle, so a message may arrive at any time.
    pub(super) steerable: bool,
}

impl Host {
    pub(super) fn emit(&self, event: Event) {
        self.on_event.lock()(&event);
    }

    pub(super) fn warn(&self, text: String) {
        self.emit(Event::Warning { text });
    }

    /// Records the messages that have arrived, and returns whether any waits to steer the turn.
    pub(super) fn is_steered(&self, journal: &mut Journal) -> Result<bool, Error> {
        if !journal.state.in_turn() {
            return Ok(false);
        }
        while let Some(prompt) = self.steering.take_unsent() {
            journal.queue(prompt)?;
        }
        Ok(!journal.state.op.queued.is_empty())
    }

    /// Does `work`, which may take long. Meanwhile a second thread records each message that
    /// arrives, so that it is as durable as any other. A failed write cancels the work.
    pub(super) fn while_listening<T>(
        &self,
        journal: &mut Journal,
        work: impl FnOnce(&Mutex<&mut Journal>) -> T,
    ) -> Result<T, Error> {
        self.listen(journal, None, work)
    }

    /// As [`while_listening`](Self::while_listening), for work that a message makes pointless. The
    /// token that it is given also fires when one has been recorded.
    pub(super) fn until_steered<T>(
        &self,
        journal: &mut Journal,
        work: impl FnOnce(&Cancel) -> T,
    ) -> Result<T, Error> {
        let token = self.cancel.token();
        self.listen(journal, Some(&token), |_| work(&token))
    }

    fn listen<T>(
        &self,
        journal: &mut Journal,
        on_message: Option<&Cancel>,
        work: impl FnOnce(&Mutex<&mut Journal>) -> T,
    ) -> Result<T, Error> {
        let listens = self.steerable && journal.state.in_turn();
        let journal = Mutex::new(journal);
        if !listens {
            return Ok(work(&journal));
        }
        let recorded = Mutex::new(Ok(()));
        let record = || {
            while let Some(prompt) = self.steering.wait_for_message() {
                if let Err(error) = journal.lock().queue(prompt) {
                    *recorded.lock() = Err(error);
                    return self.cancel.cancel();
                }
                on_message.into_iter().for_each(Cancel::cancel);
            }
        };
        let done = thread::scope(|scope| {
            let _listening = self.steering.listen();
            // Without the thread, messages are still recorded when the work is done.
            let _ = thread::Builder::new().spawn_scoped(scope, record);
            work(&journal)
        });
        recorded.into_inner().map(|()| done)
    }
}
