//! Taking a turn.

use std::{sync::atomic::Ordering, thread};

use tole_core::{Cancel, Outcome, Prompt, Session, Status, Turn};

use super::handle::Chat;
use crate::{
    attach::{composer::Composer, input::Input},
    command::error::CommandError,
    error::Error,
};

impl Chat {
    /// Takes one turn. The message is durable before the model is asked. An unfinished turn is
    /// given up first.
    pub fn send(&mut self, input: impl Into<Input>) -> Result<Turn, Error> {
        let prompt = self.compose(&input.into())?;
        self.send_prompt(prompt)
    }

    /// As [`send`](Self::send), for a message that is ready.
    pub fn send_prompt(&mut self, prompt: Prompt) -> Result<Turn, Error> {
        self.turn(|session| session.send(prompt))
    }

    /// Finishes an interrupted, parked, cancelled or failed turn. Returns `None` if there is none.
    /// A parked question that still has nobody to answer it stays parked.
    pub fn resume(&mut self) -> Result<Option<Turn>, Error> {
        if self.session.facts().has_unfinished_job() {
            return Err(CommandError::BelongsToFlow.into());
        }
        if self.session.status() == Status::Idle {
            return Ok(None);
        }
        let is_parked = self.session.status() == Status::Waiting;
        self.setup.parks.store(is_parked, Ordering::Relaxed);
        self.turn(Session::resume)
    }

    /// Answers the last message again, on a new branch. What the old answer's calls did stays done.
    pub fn retry(&mut self) -> Result<Turn, Error> {
        self.turn(Session::retry)
    }

    /// Folds the conversation into a summary now. Returns `false` if there is nothing to fold.
    pub fn summarize(&mut self) -> Result<bool, Error> {
        self.turn(Session::summarize)
    }

    pub(crate) fn compose(&self, input: &Input) -> Result<Prompt, Error> {
        Ok(Composer::new(self.assistant().clone(), &self.session).compose(input)?)
    }

    /// Everything that sends the conversation to a model passes here.
    fn turn<T>(
        &mut self,
        work: impl FnOnce(&mut Session) -> Result<T, tole_core::Error>,
    ) -> Result<T, Error> {
        self.setup.parks.fetch_or(self.given.parks, Ordering::Relaxed);
        let done =
            self.record_model().and_then(|()| self.record_mode()).and_then(|()| self.timed(work));
        self.setup.parks.store(false, Ordering::Relaxed);
        done
    }

    fn timed<T>(
        &mut self,
        work: impl FnOnce(&mut Session) -> Result<T, tole_core::Error>,
    ) -> Result<T, Error> {
        let Some(limit) = self.given.timeout else { return Ok(work(&mut self.session)?) };
        let token = self.cancel.token();
        let ended = Cancel::new();
        let timer = {
            let token = token.clone();
            let ended = ended.clone();
            thread::Builder::new().spawn(move || (!ended.wait(limit)).then(|| token.cancel()))
        };
        let timer = timer.map_err(Error::io("start a timer"))?;
        let done = self.with_token(token, |chat| work(&mut chat.session));
        ended.cancel();
        let has_fired = timer.join().is_ok_and(|fired| fired.is_some());
        if has_fired && self.session.last_turn().outcome == Outcome::Cancelled && done.is_ok() {
            return Err(Error::TimedOut(limit));
        }
        Ok(done?)
    }

    pub(super) fn record_mode(&mut self) -> Result<(), Error> {
        let mode = self.given.mode.lock().filter(|_| self.owes_mode);
        mode.map_or(Ok(()), |mode| self.set_mode(mode))
    }

    fn record_model(&mut self) -> Result<(), Error> {
        let Some(model) = self.setup.model.clone() else { return Ok(()) };
        self.setup.assistant.record_model(&mut self.session, model)
    }
}
