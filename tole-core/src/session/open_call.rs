//! A host's calls that run side by side.

use serde_json::Value;

use super::{calls::Admitted, handle::Session, surroundings::Surroundings};
use crate::{CallReport, Error, Output, machine::Action};

/// A call that has been to the gate, from [`Session::start_call`].
#[must_use = "its outcome stays unknown until `Session::finish_call` records it"]
pub struct OpenCall(Phase);

enum Phase {
    Started(Box<(Admitted, Surroundings)>),
    Ran(Box<(Admitted, Output)>),
    /// It did not start, and its result is in the record.
    Refused(Box<CallReport>),
}

impl OpenCall {
    /// Whether it is ready to run, and no person had to be asked. The session records no result
    /// while a question is open, so a host that was asked once does well to finish that call first.
    pub fn started_unasked(&self) -> bool {
        matches!(&self.0, Phase::Started(started) if !started.0.seen_by_person())
    }

    /// Runs the tool, if the gate allowed that. It needs no session, so any thread can do it.
    pub fn run(self) -> Self {
        let Phase::Started(started) = self.0 else { return self };
        let (admitted, surroundings) = *started;
        let output = admitted.run(surroundings);
        Self(Phase::Ran(Box::new((admitted, output))))
    }
}

impl Session {
    /// The first part of [`call`](Self::call): takes the call to the gate, and records its start.
    /// [Run](OpenCall::run) it, then [finish](Self::finish_call) it.
    ///
    /// In between, the session can start and finish other calls, and write entries of the host's own
    /// kinds. Whatever [settles](Self::settle) it closes the open calls as unknown, as a crash does.
    pub fn start_call(
        &mut self,
        tool: &str,
        arguments: Value,
        label: &str,
    ) -> Result<OpenCall, Error> {
        self.begin();
        if self.open_calls == 0 {
            self.settle()?;
        }
        self.calls().skip_unstarted()?;
        self.write_host_call(tool, &arguments, label)?;
        if let Action::Decide(pending) = self.journal.state.action()
            && !self.host.cancel.is_cancelled()
            && let Some(admitted) = self.calls().admit(&pending)?
        {
            self.open_calls += 1;
            let surroundings = self.calls().surroundings(&admitted.call);
            return Ok(OpenCall(Phase::Started(Box::new((admitted, surroundings)))));
        }
        self.calls().skip_unstarted()?;
        Ok(OpenCall(Phase::Refused(Box::new(self.take_report()))))
    }

    /// Records the call's result. A call that has not been run is run first.
    pub fn finish_call(&mut self, call: OpenCall) -> Result<CallReport, Error> {
        match call.0 {
            Phase::Refused(report) => Ok(*report),
            Phase::Started(_) => self.finish_call(call.run()),
            Phase::Ran(ran) => {
                let (admitted, output) = *ran;
                self.calls().conclude(admitted, output)?;
                self.open_calls = self.open_calls.saturating_sub(1);
                Ok(self.take_report())
            }
        }
    }
}
