//! The loop of a turn. Resuming is the same loop, started from the registers.

use serde_json::Value;

use super::{
    answer, calls::STEERED, handle::Session, limits::repeated_failure, model::ModelOutcome,
};
use crate::{
    Error, Event, Finish, Outcome, Payload, ProviderError, Reply, Turn, Usage,
    machine::Action,
    payload::{Notice, TurnEnd, User},
};

impl Session {
    pub(super) fn drive(&mut self) -> Result<Turn, Error> {
        if !self.journal.state.in_turn() {
            // A host's call has no turn to end it.
            self.turn.outcome = Outcome::Done;
        }
        loop {
            match self.journal.state.action() {
                Action::Idle => return Ok(self.turn.clone()),
                _ if self.host.cancel.is_cancelled() => self.abandon("interrupted", false)?,
                Action::Decide(_) if self.host.is_steered(&mut self.journal)? => {
                    self.calls().skip_rest(Some(STEERED))?;
                }
                Action::Decide(pending) => self.calls().decide(&pending)?,
                Action::Recover { pending, risk, started } => {
                    self.calls().recover(&pending, risk, started)?;
                }
                Action::Generate => match self.generate() {
                    Ok(()) => {}
                    // The next round ends the turn.
                    Err(Error::Provider(ProviderError::Cancelled))
                        if self.host.cancel.is_cancelled() => {}
                    Err(error @ Error::Storage(_)) => return Err(error),
                    Err(error) => return Err(self.fail(error)?),
                },
            }
        }
    }

    /// Closes what an earlier writer left open, without running anything: each open call gets its
    /// result, and the turn ends as cancelled. It also records the background jobs that have ended,
    /// and those that were lost with that writer.
    pub fn settle(&mut self) -> Result<(), Error> {
        if !self.journal.state.is_idle() {
            let turn = self.turn.clone();
            self.abandon("the session went on without it", true)?;
            self.turn = turn;
        }
        self.record_ended_jobs()
    }

    /// `orphaned` says that whoever sent the turn is no longer there to learn how it ended.
    fn abandon(&mut self, cause: &str, orphaned: bool) -> Result<(), Error> {
        self.open_calls = 0;
        if !self.journal.state.in_turn() {
            self.calls().skip_unstarted()?;
        }
        while let Action::Recover { pending, risk, started } = self.journal.state.action() {
            self.calls().reconcile(&pending, risk, started)?;
        }
        self.calls().skip_rest(None)?;
        self.turn.outcome = Outcome::Cancelled;
        if self.journal.state.is_idle() {
            return Ok(());
        }
        self.deliver_steers()?;
        let unreported = orphaned && self.journal.state.op.cautious;
        self.end(
            None,
            TurnEnd { unreported, ..TurnEnd::new(Outcome::Cancelled, Some(cause.into())) },
        )
    }

    /// Ends the turn as failed, and gives `error` back.
    fn fail(&mut self, error: Error) -> Result<Error, Error> {
        let refused = self.model_parts()?.refused_message(&error)?;
        self.deliver_steers()?;
        self.end(
            None,
            TurnEnd { refused, ..TurnEnd::new(Outcome::Failed, Some(error.to_string())) },
        )?;
        Ok(error)
    }

    fn end(&mut self, answer: Option<Reply>, end: TurnEnd) -> Result<(), Error> {
        let outcome = end.outcome;
        self.journal.commit(answer.into_iter().map(Payload::from).chain([end.into()]).collect())?;
        self.turn.outcome = outcome;
        self.host.emit(Event::TurnEnded { outcome });
        Ok(())
    }

    /// Puts the messages that arrived in mid-turn into the conversation.
    fn deliver_steers(&mut self) -> Result<(), Error> {
        while self.host.is_steered(&mut self.journal)? {
            let queued = self.journal.payload(self.journal.state.op.queued[0])?;
            let message = match queued {
                Payload::Notice(Notice::Queued { message }) => message,
                _ => User::default(),
            };
            let text = message.text.clone();
            self.journal.commit(vec![message.into_steer().into()])?;
            self.host.emit(Event::Steered { text });
        }
        Ok(())
    }

    fn record_ended_jobs(&mut self) -> Result<(), Error> {
        let lost = std::mem::take(&mut self.lost_jobs).into_iter().map(|(call, title)| {
            (call, format!("The background job `{title}` was lost, and is no longer running"))
        });
        for (call, text) in lost.chain(self.host.steering.take_ended_jobs()) {
            let text = self.journal.redact(&text);
            let notice = Notice::BackgroundEnded { call: call.clone(), text: text.clone() };
            self.journal.commit(vec![notice.into()])?;
            self.host.emit(Event::BackgroundEnded { call, text });
        }
        Ok(())
    }

    fn generate(&mut self) -> Result<(), Error> {
        self.record_ended_jobs()?;
        self.deliver_steers()?;
        self.check_limits()?;
        if let Some(tools) = (self.prefix.watch_tools)() {
            self.prefix.tools = tools;
            self.prefix.built = None;
        }
        let schema = self.schema()?;
        match self.model_parts()?.reply(schema.as_ref())? {
            ModelOutcome::Failed(error) => Err(error.into()),
            ModelOutcome::Cancelled(partial) => {
                self.turn.answer = self.journal.redact(&partial.text);
                if !partial.text.is_empty() || partial.reasoning.is_some() {
                    self.journal.commit(vec![partial.into()])?;
                }
                self.abandon("interrupted", false)
            }
            ModelOutcome::Replied(mut reply) => {
                self.turn.answer = self.journal.redact(&reply.text);
                self.turn.finish = reply.completion();
                if reply.calls.is_empty() {
                    return self.conclude(reply, schema.as_ref());
                }
                for call in &mut reply.calls {
                    call.id = self.journal.call_id();
                }
                self.calls_per_reply.push(reply.calls.len());
                self.journal.commit(vec![reply.into()])
            }
        }
    }

    /// Ends the turn with a reply that asks for no call, unless it is no answer yet.
    fn conclude(&mut self, reply: Reply, schema: Option<&Value>) -> Result<(), Error> {
        if self.host.is_steered(&mut self.journal)? {
            return self.journal.commit(vec![reply.into()]);
        }
        // After its calls, a model may have nothing to add.
        let may_be_silent = self.turn.finish == Finish::Complete && self.journal.state.op.steps > 0;
        if reply.text.trim().is_empty() && !may_be_silent {
            self.journal.commit(vec![reply.into()])?;
            return Err(Error::EmptyAnswer(self.turn.finish));
        }
        match schema.map(|schema| answer::parse(&self.turn.answer, schema)) {
            Some(Err(problem)) => {
                let was_repair = self.journal.state.op.repairing;
                let rejected = Notice::AnswerRejected { problem: problem.clone() };
                self.journal.commit(vec![reply.into(), rejected.into()])?;
                return if was_repair { Err(Error::AnswerDoesNotFit(problem)) } else { Ok(()) };
            }
            Some(Ok(value)) => {
                self.turn.answer = value.to_string();
                self.turn.value = Some(value);
            }
            None => {}
        }
        self.end(Some(reply), TurnEnd::new(Outcome::Done, None))
    }

    /// The schema of the open turn, from the record, so that it holds across a resume.
    fn schema(&self) -> Result<Option<Value>, Error> {
        let message = self.journal.state.op.schema.map(|seq| self.journal.payload(seq));
        Ok(match message.transpose()? {
            Some(Payload::User(user)) => user.schema,
            _ => None,
        })
    }

    fn check_limits(&self) -> Result<(), Error> {
        if self.journal.state.op.steps >= self.limits.steps_max {
            return Err(Error::StepLimit(self.limits.steps_max));
        }
        let spent = self.turn.usage.as_ref().map_or(0, Usage::total_tokens);
        if let Some(limit) = self.limits.tokens_max.filter(|limit| spent >= *limit) {
            return Err(Error::TokenLimit(limit));
        }
        match repeated_failure(&self.turn.tool_calls, &self.calls_per_reply) {
            Some(call) => Err(Error::Stuck(call.tool.clone())),
            None => Ok(()),
        }
    }
}
