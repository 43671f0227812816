//! The model that an assistant asks: which one, what it may cost, and what stands in for it.

mod choice;
mod fallback;
mod ledger;
mod metered;
mod renewing;

use std::sync::Arc;

use tole_core::{Provider, payload::ModelChoice};

use self::{
    fallback::WithFallback,
    metered::{DailyLimits, Metered},
    renewing::Renewing,
};
use crate::{assistant::Assistant, error::Error};

impl Assistant {
    /// The model to ask, with the daily limits and the fallback of the settings, and what a session
    /// records of it unless it is the program's own. `name` is another model of the same server.
    pub fn model(
        &self,
        name: Option<&str>,
    ) -> Result<(Arc<dyn Provider>, Option<ModelChoice>), Error> {
        let (first, choice) = self.metered_model(name)?;
        let values = self.settings.values();
        let fallback = values.fallback.clone().filter(|name| Some(name) != values.profile.as_ref());
        let Some(profile) = fallback else { return Ok((first, choice)) };
        let second = self.on_profile(&profile)?;
        Ok((Arc::new(WithFallback::new(first, profile, second)), choice))
    }

    /// This assistant with the model of `profile`, whichever model it was given itself.
    pub(crate) fn on_profile(&self, profile: &str) -> Result<Self, Error> {
        let mut other = self.clone();
        other.settings = Arc::new(self.settings.on_profile(profile)?);
        other.is_server_chosen = true;
        other.own_provider = None;
        Ok(other)
    }

    pub(crate) fn is_past_daily_limit(&self) -> bool {
        DailyLimits::new(&self.settings).check().is_err()
    }

    fn metered_model(
        &self,
        name: Option<&str>,
    ) -> Result<(Arc<dyn Provider>, Option<ModelChoice>), Error> {
        if let Some(own) = &self.own_provider {
            return Ok((
                Arc::new(Metered::new(own.clone(), &self.settings, self.scheduled.clone(), false)?),
                None,
            ));
        }
        let client = self.client(name)?;
        let choice = self.model_choice(&client);
        let reports_cost = choice.server == "openrouter.ai";
        let client: Arc<dyn Provider> = match self.settings.values().api_key_command {
            Some(_) => Arc::new(Renewing::new(client, self.clone())),
            None => Arc::new(client),
        };
        Ok((
            Arc::new(Metered::new(client, &self.settings, self.scheduled.clone(), reports_cost)?),
            Some(choice),
        ))
    }
}
