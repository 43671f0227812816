//! A session stays with its model: it never goes to another server in silence, or off this machine
//! unasked.

use tole_core::{
    Durability, Facts, Provider, Session,
    payload::{ModelChoice, Notice},
};
use tole_provider_openai::OpenAi;

use crate::{assistant::Assistant, error::Error, settings::Layer};

impl Assistant {
    /// This assistant with the profile that a session has used, unless the host has named one. For
    /// a run that a schedule waits for, it also has that schedule's rights and limits.
    pub fn for_session(&self, facts: &Facts) -> Result<Self, Error> {
        self.bound_if_scheduled(facts)?.with_profile_of(facts)
    }

    fn with_profile_of(&self, facts: &Facts) -> Result<Self, Error> {
        let values = self.settings.values();
        let overrides = self.settings.overrides();
        let used = facts.model.as_ref().and_then(|used| used.profile.as_ref());
        let name = used.filter(|_| overrides.profile.is_none());
        let Some((name, profile)) = name.and_then(|name| values.profiles.get_key_value(name))
        else {
            return Ok(self.clone());
        };
        // A profile that config.toml chose ranks below a server in the environment.
        let has_its_server = profile.base_url.is_none() || profile.base_url == values.base_url;
        if values.profile.as_ref() == Some(name) && has_its_server {
            return Ok(self.clone());
        }
        let mut kept = self.reloaded(Layer { profile: Some(name.clone()), ..overrides.clone() })?;
        kept.is_server_chosen = self.is_server_chosen;
        Ok(kept)
    }

    pub(super) fn model_choice(&self, client: &OpenAi) -> ModelChoice {
        let profile = self.settings.values().profile.clone();
        ModelChoice::new(profile, client.model().into(), client.server(), client.is_local())
    }

    /// Records that `session` goes to this model from now on. If that changes its server, the person
    /// is told, or [asked](Self::confirm) where it would leave this machine. Call it before any
    /// request.
    pub fn record_model(&self, session: &mut Session, now: ModelChoice) -> Result<(), Error> {
        let facts = session.facts();
        if facts.model.as_ref() == Some(&now) {
            return Ok(());
        }
        let has_content = facts.title.is_some() || facts.job.is_some();
        let used = facts.model.as_ref().filter(|used| has_content && used.server != now.server);
        if let Some(used) = used {
            let from = used.server.clone();
            let to = now.server.clone();
            if used.local && !now.local && !self.is_server_chosen {
                let question =
                    format!("This session has talked to {from}, on this machine. Send it to {to}?");
                let answer = self.host.confirm(question);
                if answer != Some(true) {
                    return Err(Error::ServerChanged { from, to, unattended: answer.is_none() });
                }
            } else {
                self.host.warn(format!("this session has talked to {from}, and now goes to {to}"));
            }
        }
        Ok(session.write(Notice::ModelChosen(now), Durability::Written)?)
    }
}
