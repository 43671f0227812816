//! Unattended means stricter: the assistant that a scheduled run gets.

use std::sync::Arc;

use tole_core::{Answer, Approver, Cancel, Event, Facts, Question};

use super::{
    definition::{Schedule, ScheduledRun},
    standing::{SESSION_PREFIX, Standing},
};
use crate::{assistant::Assistant, error::Error, settings::Layer};

impl Assistant {
    /// For a tick. It has none of the host's rules, and asks nobody.
    pub(super) fn for_run(&self, schedule: &Schedule, tokens_used: u64) -> Result<Self, Error> {
        let own = Layer { allow: Vec::new(), yes: None, ..self.settings().overrides().clone() };
        let host = self.host.clone();
        let name = schedule.name.clone();
        let mut bound = self.bound_to(schedule, own.under(choices(schedule)), tokens_used)?;
        bound.host.on_event = Arc::new(move |event| {
            if let Event::Warning { text } = event {
                host.warn(format!("{name}: {text}"));
            }
        });
        bound.timeout = None;
        bound.mode = Arc::default();
        Ok(bound
            .approver(Away { schedule: schedule.name.clone() })
            .park()
            .confirm(|_| None)
            .ask(|_| None)
            .on_note(|_| {})
            .workspace(&schedule.workspace))
    }

    /// Whoever carries on a run that a schedule waits for does so within the schedule's rights, and
    /// those that they name themselves.
    pub(crate) fn bound_if_scheduled(&self, facts: &Facts) -> Result<Self, Error> {
        let name = facts.name.as_deref().filter(|_| self.scheduled.is_none());
        let Some((schedule, due)) = name.and_then(|name| name.split_once('@')) else {
            return Ok(self.clone());
        };
        let found = self.sessions().try_find(&format!("{SESSION_PREFIX}{schedule}"))?;
        let Some((store, id)) = found else { return Ok(self.clone()) };
        let is_awaited = |standing: &Standing| {
            standing.state.open.as_ref().is_some_and(|open| open.due.to_string() == due)
        };
        let Some(standing) = Standing::read(&*store.read(id)?)?.filter(is_awaited) else {
            return Ok(self.clone());
        };
        let overrides = choices(&standing.schedule).under(self.settings().overrides().clone());
        self.bound_to(&standing.schedule, overrides, facts.totals.total_tokens())
    }

    fn bound_to(&self, schedule: &Schedule, overrides: Layer, tokens: u64) -> Result<Self, Error> {
        let run = ScheduledRun { schedule: schedule.clone(), tokens_used: tokens.into() };
        let mut bound = self.reloaded(overrides)?;
        bound.scheduled = Some(Arc::new(run));
        Ok(bound)
    }
}

fn choices(schedule: &Schedule) -> Layer {
    Layer {
        profile: schedule.profile.clone(),
        model: schedule.model.clone(),
        tools: schedule.tools.clone(),
        ..Layer::default()
    }
}

struct Away {
    schedule: String,
}

impl Approver for Away {
    fn ask(&mut self, _: &Question, _: &Cancel) -> Answer {
        Answer::Unattended
    }

    fn via(&self) -> Option<String> {
        Some(format!("schedule:{}", self.schedule))
    }
}
