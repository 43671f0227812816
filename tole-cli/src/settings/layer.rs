//! Every setting, as one source gives it: the flags, the environment, a profile or the file.

use std::{collections::BTreeMap, env, fmt::Display, num::NonZero, path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize};
use tole::sessions::StoreKind;
use tole_core::{AskFrom, Rule};

use crate::failure::{Failure, Result};

macro_rules! settings {
    (one { $($one:ident: $value:ty,)* } many { $($many:ident: $values:ty,)* }) => {
        #[derive(Clone, Default, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct Layer {
            $(pub(crate) $one: Option<$value>,)*
            $(pub(crate) $many: $values,)*
        }

        impl Layer {
            /// Lets `higher` override single values, and add to lists and tables.
            pub(super) fn under(mut self, higher: Self) -> Self {
                $(self.$one = higher.$one.or(self.$one);)*
                $(self.$many.extend(higher.$many);)*
                self
            }
        }
    };
}

settings! {
    one {
        base_url: String,
        model: String,
        api_key: String,
        api_key_env: String,
        api_key_command: String,
        auth_header: String,
        ca_file: PathBuf,
        temperature: f64,
        max_tokens: NonZero<u64>,
        context_window: NonZero<u64>,
        idle_timeout_seconds: NonZero<u32>,
        retries: u32,
        profile: String,
        store: StoreKind,
        database_url: String,
        system: String,
        tools: Vec<String>,
        yes: bool,
        ask_from: AskFrom,
        max_steps: NonZero<u32>,
        max_turn_tokens: NonZero<u64>,
    }
    many {
        allow: Vec<Rule>,
        deny: Vec<Rule>,
        sandbox_writable: Vec<PathBuf>,
        headers: BTreeMap<String, String>,
        mcp: BTreeMap<String, tole_tools::McpServer>,
        prices: BTreeMap<String, Price>,
        profiles: BTreeMap<String, Layer>,
    }
}

/// What a million tokens of a model cost.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Price {
    pub(crate) input: f64,
    pub(crate) output: f64,
    /// Defaults to the price of other input.
    pub(crate) cached: Option<f64>,
}

impl Layer {
    pub(super) fn from_tole_variables() -> Result<Self> {
        Ok(Self {
            temperature: variable("TOLE_TEMPERATURE")?,
            max_tokens: variable("TOLE_MAX_TOKENS")?,
            context_window: variable("TOLE_CONTEXT_WINDOW")?,
            profile: variable("TOLE_PROFILE")?,
            store: variable("TOLE_STORE")?,
            database_url: variable("TOLE_DATABASE_URL")?,
            ..Self::from_model_variables("TOLE")?
        })
    }

    pub(super) fn from_model_variables(prefix: &str) -> Result<Self> {
        Ok(Self {
            base_url: variable(&format!("{prefix}_BASE_URL"))?,
            model: variable(&format!("{prefix}_MODEL"))?,
            api_key: variable(&format!("{prefix}_API_KEY"))?,
            ..Self::default()
        })
    }

    pub(super) fn has_key(&self) -> bool {
        self.api_key.is_some() || self.api_key_env.is_some() || self.api_key_command.is_some()
    }

    pub(super) fn forget_key(&mut self) {
        (self.api_key, self.api_key_env, self.api_key_command) = (None, None, None);
    }
}

/// A variable that is blank counts as unset.
pub(crate) fn variable<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    let Some(value) = env::var_os(name) else { return Ok(None) };
    let text = value.to_str().ok_or_else(|| Failure::usage(format!("{name} is not UTF-8")))?.trim();
    let parsed = Some(text).filter(|text| !text.is_empty()).map(str::parse).transpose();
    parsed.map_err(|error| Failure::usage(format!("{name} cannot be `{text}`: {error}")))
}
