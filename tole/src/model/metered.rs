//! Pricing each request, and keeping a home and a scheduled run within their limits.

use std::{
    mem,
    sync::{Arc, atomic::Ordering},
};

use tole_audit::Price;
use tole_core::{Cancel, Delta, Provider, ProviderError, Reply, Request, Usage};

use super::ledger::{Ledger, Spent};
use crate::{
    schedule::definition::ScheduledRun,
    settings::{Settings, SettingsError},
};

/// For a server that reports no tokens.
const BYTES_PER_TOKEN: usize = 4;

pub(super) struct Metered {
    inner: Arc<dyn Provider>,
    price: Option<Price>,
    daily: DailyLimits,
    run: Option<Arc<ScheduledRun>>,
}

pub(super) struct DailyLimits {
    ledger: Ledger,
    tokens_max: Option<u64>,
    cost_max: Option<f64>,
}

impl DailyLimits {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            ledger: Ledger::new(&settings.folders().data),
            tokens_max: settings.values().max_daily_tokens,
            cost_max: settings.values().max_daily_cost,
        }
    }

    fn is_limited(&self) -> bool {
        self.tokens_max.is_some() || self.cost_max.is_some()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if !self.is_limited() {
            return Ok(());
        }
        let Spent { tokens, cost } = self
            .ledger
            .today()
            .map_err(|error| format!("today's spending cannot be read: {error}"))?;
        match (self.tokens_max, self.cost_max) {
            (Some(limit), _) if tokens >= limit => Err(format!(
                "today's {tokens} tokens have reached `max_daily_tokens`, which is {limit}"
            )),
            (_, Some(limit)) if cost >= limit || limit.is_nan() => Err(format!(
                "today's cost of {cost:.4} has reached `max_daily_cost`, which is {limit}"
            )),
            _ => Ok(()),
        }
    }
}

impl Metered {
    /// `reports_cost` says that the server is known to give each request's cost itself.
    pub(super) fn new(
        inner: Arc<dyn Provider>,
        settings: &Settings,
        run: Option<Arc<ScheduledRun>>,
        reports_cost: bool,
    ) -> Result<Self, SettingsError> {
        let values = settings.values();
        let price = values.prices.get(inner.model()).copied();
        if values.max_daily_cost.is_some() && price.is_none() && !reports_cost {
            return Err(SettingsError::NoPrice(inner.model().to_owned()));
        }
        Ok(Self { inner, price, daily: DailyLimits::new(settings), run })
    }

    fn check_limits(&self) -> Result<(), String> {
        match &self.run {
            Some(run) if run.tokens_used.load(Ordering::Relaxed) >= run.schedule.tokens_max => {
                Err(format!("the run has reached its limit of {} tokens", run.schedule.tokens_max))
            }
            _ => self.daily.check(),
        }
    }

    /// Gives `usage` its cost, and counts it for the day.
    fn count(&self, mut usage: Usage, on_delta: &mut dyn FnMut(Delta<'_>)) -> Usage {
        usage.cost = usage.cost.or_else(|| self.price.map(|price| price.of(&usage)));
        let spent = Spent { tokens: usage.total_tokens(), cost: usage.cost.unwrap_or(0.0) };
        if let Some(run) = &self.run {
            run.tokens_used.fetch_add(spent.tokens, Ordering::Relaxed);
        }
        if let Err(error) = self.daily.ledger.add(spent)
            && self.daily.is_limited()
        {
            on_delta(Delta::Warning(&format!(
                "this request is not counted for the daily limits: {error}"
            )));
        }
        usage
    }
}

impl Provider for Metered {
    fn model(&self) -> &str {
        self.inner.model()
    }

    fn complete(
        &self,
        request: &Request<'_>,
        on_delta: &mut dyn FnMut(Delta<'_>),
        cancel: &Cancel,
    ) -> Result<Reply, ProviderError> {
        self.check_limits().map_err(ProviderError::DailyLimit)?;
        // Most servers report the tokens last, so a reply that breaks off has to be estimated.
        let mut uncounted_bytes = 0;
        let mut pass_on = |delta: Delta<'_>| {
            match delta {
                Delta::Spent(usage) => {
                    uncounted_bytes = 0;
                    let usage = self.count(usage.clone(), on_delta);
                    return on_delta(Delta::Spent(&usage));
                }
                Delta::Text(text) | Delta::Reasoning(text) => uncounted_bytes += text.len(),
                Delta::Retry { .. } if uncounted_bytes > 0 => {
                    self.count(estimate(request, mem::take(&mut uncounted_bytes)), on_delta);
                }
                _ => {}
            }
            on_delta(delta);
        };
        let completed = self.inner.complete(request, &mut pass_on, cancel);
        if completed.is_err() && uncounted_bytes > 0 {
            self.count(estimate(request, uncounted_bytes), on_delta);
        }
        let mut reply = completed?;
        match reply.usage.take() {
            Some(usage) => reply.usage = Some(self.count(usage, on_delta)),
            None => {
                let arguments: usize = reply.calls.iter().map(|call| call.arguments.len()).sum();
                self.count(estimate(request, reply.text.len() + arguments), on_delta);
            }
        }
        Ok(reply)
    }

    fn context_window(&self, cancel: &Cancel) -> Option<u64> {
        self.inner.context_window(cancel)
    }
}

fn estimate(request: &Request<'_>, received: usize) -> Usage {
    let sent = request.system.len()
        + request.messages.iter().map(|message| message.text().len()).sum::<usize>();
    Usage::new((sent / BYTES_PER_TOKEN) as u64, (received / BYTES_PER_TOKEN) as u64)
}
