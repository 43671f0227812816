//! One run of a prompt or a flow. It holds its session's lock, which is how a tick knows that it
//! is alive.

use std::{thread, time::Duration};

use tole_core::{Cancel, Facts, Session, SessionId, text::duration};

use super::{
    definition::{Schedule, Task},
    progress::Progress,
    standing::OccurrenceStatus,
};
use crate::{
    assistant::Assistant,
    attach::input::Input,
    chat::{handle::Chat, pick::Pick},
    error::Error,
};

pub(super) struct Run {
    work: Work,
    cancel: Cancel,
    limit: Duration,
}

enum Work {
    Turn(Box<Chat>, String),
    #[cfg(feature = "flows")]
    NewFlow(tole_flow::Runner, Box<Session>, Box<tole_flow::Flow>, serde_json::Value),
    #[cfg(feature = "flows")]
    BegunFlow(tole_flow::Runner, Box<Session>),
}

impl Run {
    /// Opens the session `id`, with all that the schedule's task needs. Nothing is done yet.
    pub(super) fn open(
        given: &Assistant,
        schedule: &Schedule,
        id: SessionId,
        facts: &Facts,
    ) -> Result<Self, Error> {
        let cancel = given.host.cancel.clone().unwrap_or_default().token();
        let assistant = given.for_run(schedule, facts.totals.total_tokens())?;
        let assistant = assistant.cancel_handle(cancel.clone());
        let work = match &schedule.task {
            Task::Prompt(text) | Task::Remind(text) => {
                let chat = Chat::open(&assistant, Pick::Existing(id.to_string()))?;
                Work::Turn(Box::new(chat), text.clone())
            }
            #[cfg(feature = "flows")]
            Task::Flow { .. } if facts.job.is_some() => {
                let (runner, session) = assistant.flows().open(&id.to_string())?;
                Work::BegunFlow(runner, Box::new(session))
            }
            #[cfg(feature = "flows")]
            Task::Flow { path, input } => {
                let flow = tole_flow::Flow::load(path)?;
                let (runner, builder) = assistant.flows().prepare(&flow)?;
                let store = assistant.sessions().find_id(id)?;
                let session = assistant.open_session(builder, store, id)?;
                Work::NewFlow(runner, Box::new(session), Box::new(flow), input.clone())
            }
            #[cfg(not(feature = "flows"))]
            Task::Flow { .. } => Err(crate::command::error::CommandError::NotBuilt("flows"))?,
        };
        Ok(Self { work, cancel, limit: Duration::from_secs(schedule.timeout_seconds) })
    }

    pub(super) fn session(&self) -> &Session {
        match &self.work {
            Work::Turn(chat, _) => chat.session(),
            #[cfg(feature = "flows")]
            Work::NewFlow(_, session, ..) | Work::BegunFlow(_, session) => session,
        }
    }

    pub(super) fn progress(&self) -> Result<Progress, Error> {
        Progress::read(self.session().id(), self.session().record())
    }

    /// Takes it as far as it goes. After an error it is for the next tick to resume.
    pub(super) fn work(&mut self) -> Result<Progress, Error> {
        let ended = Cancel::new();
        let cancel = self.cancel.clone();
        let limit = self.limit;
        let (worked, has_timed_out) = thread::scope(|scope| {
            let watch = || (!ended.wait(limit)).then(|| cancel.cancel_for_good());
            let timer = thread::Builder::new().spawn_scoped(scope, watch);
            let timer = timer.map_err(Error::io("start a timer"))?;
            let worked = self.carry_on();
            ended.cancel();
            Ok::<_, Error>((worked, timer.join().is_ok_and(|fired| fired.is_some())))
        })?;
        let failed = |text| Ok(Progress::Rested(OccurrenceStatus::Failed, text));
        match (self.progress()?, worked) {
            (_, Err(error)) if error.is_storage() => Err(error),
            (rested @ Progress::Rested(..), _) => Ok(rested),
            _ if has_timed_out => {
                let limit = duration(limit.as_millis() as u64);
                failed(format!("It was stopped at its time limit of {limit}."))
            }
            (_, Err(error)) if !cancel.is_cancelled() => failed(format!("It failed: {error}")),
            (progress, _) => Ok(progress),
        }
    }

    fn carry_on(&mut self) -> Result<(), Error> {
        let progress = self.progress()?;
        match (&mut self.work, progress) {
            // Another process took it there before this one had the lock.
            (_, Progress::Rested(..)) => {}
            (Work::Turn(chat, text), progress) => {
                let turn = match progress {
                    // As a paste it names no file: an `@path` would be read with no call on record.
                    Progress::Unstarted => {
                        chat.send(Input::scripted(&*text).pasted(&*text)).map(drop)
                    }
                    _ => chat.resume().map(drop),
                };
                chat.stop_jobs();
                turn?;
            }
            #[cfg(feature = "flows")]
            (Work::NewFlow(runner, session, flow, input), _) => {
                runner.start(session, flow, input.clone())?;
            }
            #[cfg(feature = "flows")]
            (Work::BegunFlow(runner, session), _) => drop(runner.resume(session)?),
        }
        Ok(())
    }
}
