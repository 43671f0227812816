//! The loop of a turn. Resuming is the same loop, started from the registers.

use super::{Prefix, Session};
use crate::{
    CallReport, CallStatus, Delta, Digest, Error, Event, Outcome, Payload, Provider, ProviderError,
    Reply, Request, Turn, Usage,
    machine::Action,
    payload::{Context, Notice, TurnEnd},
    window::tokens_in,
};

/// How many replies in a row may make the same failing calls.
const REPEATS_MAX: usize = 3;

/// How a request to the model ended.
pub(super) enum Asked {
    Replied(Reply),
    /// With as much of the reply as had arrived.
    Cancelled(Reply),
    Failed(ProviderError),
}

impl Session {
    pub(super) fn drive(&mut self) -> Result<Turn, Error> {
        if self.journal.state.op.ended.is_some() {
            // A host's call has no turn to end it.
            self.turn.outcome = Outcome::Done;
        }
        loop {
            match self.journal.state.action() {
                Action::Idle => return Ok(self.turn.clone()),
                _ if self.cancel.is_cancelled() => self.abandon("interrupted")?,
                Action::Decide(pending) => self.decide(&pending)?,
                Action::Recover { pending, risk, started } => {
                    self.recover(&pending, risk, started)?
                }
                Action::Generate => match self.generate() {
                    Ok(()) => {}
                    // The next round ends the turn.
                    Err(Error::Provider(ProviderError::Cancelled))
                        if self.cancel.is_cancelled() => {}
                    Err(error @ Error::Storage(_)) => return Err(error),
                    Err(error) => {
                        self.end(Vec::new(), Outcome::Failed, Some(error.to_string()))?;
                        return Err(error);
                    }
                },
            }
        }
    }

    /// Closes what an earlier writer left open, without running anything: each open call gets its
    /// result, and the turn ends as cancelled.
    pub fn settle(&mut self) -> Result<(), Error> {
        if self.journal.state.is_idle() {
            return Ok(());
        }
        let turn = self.turn.clone();
        self.abandon("the session went on without it")?;
        self.turn = turn;
        Ok(())
    }

    fn abandon(&mut self, cause: &str) -> Result<(), Error> {
        if let Action::Recover { pending, risk, started } = self.journal.state.action() {
            self.look_into(&pending, risk, started)?;
        }
        self.skip_rest()?;
        self.turn.outcome = Outcome::Cancelled;
        if self.journal.state.is_idle() {
            return Ok(());
        }
        self.end(Vec::new(), Outcome::Cancelled, Some(cause.to_owned()))
    }

    fn end(
        &mut self,
        mut last: Vec<Payload>,
        outcome: Outcome,
        cause: Option<String>,
    ) -> Result<(), Error> {
        last.push(TurnEnd { outcome, cause }.into());
        self.journal.commit(last)?;
        self.turn.outcome = outcome;
        self.emit(Event::TurnEnded { outcome });
        Ok(())
    }

    fn generate(&mut self) -> Result<(), Error> {
        self.check_limits()?;
        let provider = self.provider()?;
        self.fit_window(&*provider)?;
        let mut asked = self.ask_for_reply(&*provider)?;
        if let Asked::Failed(ProviderError::Overflow { window_tokens, .. }) = asked {
            self.shrink_window(&*provider, window_tokens)?;
            asked = self.ask_for_reply(&*provider)?;
        }
        match asked {
            Asked::Failed(error) => Err(error.into()),
            Asked::Cancelled(partial) => {
                self.turn.answer = self.journal.redact(partial.text.clone());
                let said = !partial.text.is_empty() || partial.reasoning.is_some();
                let last = said.then(|| partial.into()).into_iter().collect();
                self.end(last, Outcome::Cancelled, Some("interrupted".into()))
            }
            Asked::Replied(mut reply) => {
                self.turn.answer = self.journal.redact(reply.text.clone());
                if reply.calls.is_empty() {
                    return self.end(vec![reply.into()], Outcome::Done, None);
                }
                for call in &mut reply.calls {
                    call.id = self.journal.call_id();
                }
                self.calls_per_reply.push(reply.calls.len());
                self.journal.commit(vec![reply.into()])
            }
        }
    }

    fn check_limits(&self) -> Result<(), Error> {
        if self.journal.state.op.steps >= self.limits.steps_max {
            return Err(Error::StepLimit(self.limits.steps_max));
        }
        let spent = self.turn.usage.as_ref().map_or(0, Usage::total_tokens);
        if let Some(limit) = self.limits.tokens_max.filter(|limit| spent >= *limit) {
            return Err(Error::TokenLimit(limit));
        }
        self.repeated_failure().map_or(Ok(()), |call| Err(Error::Stuck(call.tool.clone())))
    }

    /// The first call of the last reply, if the last few replies made the same calls and all of
    /// them failed. Within one reply the model has seen no failure yet, so replies are counted.
    fn repeated_failure(&self) -> Option<&CallReport> {
        let mut calls = &self.turn.tool_calls[..];
        let mut replies = self.calls_per_reply.last_chunk::<REPEATS_MAX>()?.iter().rev();
        let last = calls.split_off(calls.len().checked_sub(*replies.next()?)?..)?;
        let failed =
            |call: &CallReport| matches!(call.status, CallStatus::Error | CallStatus::Denied);
        let same = |(a, b): (&CallReport, &CallReport)| {
            a.tool == b.tool && a.arguments == b.arguments && failed(a) && failed(b)
        };
        let mut earlier = calls.rchunks(last.len());
        let repeats = |count: &usize| {
            *count == last.len() && earlier.next().is_some_and(|c| c.iter().zip(last).all(same))
        };
        replies.all(repeats).then(|| last.first()).flatten()
    }

    /// The system prompt and the tools, recorded if they differ from those last sent.
    pub(super) fn prefix(&mut self) -> Result<&Prefix, Error> {
        let prefix = self.context.take().unwrap_or_else(|| {
            let workspace = self.workspace().to_owned();
            let system = self.journal.redact((self.instructions)(&workspace));
            let context = Context { system, tools: self.tools().cloned().collect() };
            let (_, json) = self.journal.without_secrets(context.clone().into());
            Prefix {
                context,
                digest: Digest::of(json.as_str()),
                tokens: tokens_in(json.as_str().len()),
            }
        });
        if self.facts().context != prefix.digest {
            self.journal.commit(vec![prefix.context.clone().into()])?;
        }
        Ok(self.context.insert(prefix))
    }

    fn ask_for_reply(&mut self, provider: &dyn Provider) -> Result<Asked, Error> {
        let Context { system, tools } = self.prefix()?.context.clone();
        let window = self.journal.take_window(self.capacity_tokens())?;
        let request = Request { tools: &tools, ..Request::new(&system, &window.messages) };
        self.emit(Event::Generating);
        let asked = self.ask(provider, &request, Self::emit);
        self.journal.return_window(window);
        asked
    }

    /// Makes one request, records its failed attempts, and passes its pieces to `show`.
    pub(super) fn ask(
        &mut self,
        provider: &dyn Provider,
        request: &Request<'_>,
        show: fn(&mut Self, Event),
    ) -> Result<Asked, Error> {
        let cancel = self.cancel.clone();
        let (mut partial, mut recorded) = (Reply::default(), Ok(()));
        let mut on_delta = |delta: Delta<'_>| match delta {
            Delta::Text(text) => {
                partial.text += text;
                show(self, Event::Text { text: text.into() });
            }
            Delta::Reasoning(text) => {
                partial.reasoning.get_or_insert_default().push_str(text);
                show(self, Event::Reasoning { text: text.into() });
            }
            Delta::Warning(text) => self.emit(Event::Warning { text: text.into() }),
            Delta::Retry { cause, wait } => {
                partial = Reply::default();
                let cause = self.journal.redact(cause.into());
                let notice = Notice::AttemptFailed { cause: cause.clone() };
                match self.journal.commit(vec![notice.into()]) {
                    Ok(()) => {
                        self.emit(Event::Retrying { cause, wait_ms: wait.as_millis() as u64 })
                    }
                    Err(error) => {
                        recorded = Err(error);
                        cancel.cancel();
                    }
                }
            }
        };
        let completed = provider.complete(request, &mut on_delta, &cancel);
        recorded?;
        let model = provider.model().to_owned();
        Ok(match completed {
            Ok(mut reply) => {
                if let Some(usage) = &reply.usage {
                    self.turn.usage.get_or_insert_default().add(usage);
                }
                if reply.model.is_empty() {
                    reply.model = model;
                }
                Asked::Replied(reply)
            }
            Err(_) if cancel.is_cancelled() => {
                Asked::Cancelled(Reply { model, interrupted: true, ..partial })
            }
            Err(error) => Asked::Failed(error),
        })
    }
}
