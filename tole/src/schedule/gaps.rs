//! What a timer would lack. It starts with none of the variables of the shell that added a schedule.

use std::time::Duration;

use super::{definition::Schedule, handle::Schedules};
use crate::settings::Layer;

/// A timer ticks each minute.
const TICK_AGE_MAX: Duration = Duration::from_secs(10 * 60);

impl Schedules<'_> {
    /// Whether something has ticked in the last minutes, and so is likely to again.
    pub fn is_ticking(self) -> bool {
        self.last_tick().is_some_and(|last| last > self.now() - TICK_AGE_MAX)
    }

    /// A sentence for each thing that would keep a timer from running `schedule` as it would run here.
    pub fn gaps(self, schedule: &Schedule) -> Vec<String> {
        let settings = self.assistant.settings();
        let choices = Layer {
            profile: schedule.profile.clone(),
            model: schedule.model.clone(),
            ..Layer::default()
        };
        let (Ok(here), Ok(bare)) = (settings.reload(choices.clone()), settings.bare(choices))
        else {
            return Vec::new();
        };
        let here = here.values();
        let bare = bare.values();
        let mut gaps = Vec::new();
        if !schedule.is_reminder() {
            if bare.server_and_model().is_err() {
                gaps.push("a timer will find no model: `tole init` puts one in config.toml".into());
            } else if (&here.base_url, &here.model) != (&bare.base_url, &bare.model) {
                gaps.push(
                    "a timer will use the model in config.toml, and not that of this shell".into(),
                );
            }
            if let Some(name) = &bare.api_key_env {
                gaps.push(format!(
                    "a timer will not have ${name}: use `api_key_command` in config.toml"
                ));
            } else if here.has_key() && !bare.has_key() {
                gaps.push("a timer will find no key: put `api_key_command` in config.toml".into());
            }
        }
        if here.database_url != bare.database_url {
            gaps.push(
                "a timer will not find this database: put `database_url` in config.toml".into(),
            );
        }
        if let Some(name) = bare.notify.as_ref().and_then(|notify| notify.token_env.as_ref()) {
            gaps.push(format!("a timer will not have ${name}, unless you give it that variable"));
        }
        gaps.extend((self.assistant.timer_gap)());
        gaps
    }
}
