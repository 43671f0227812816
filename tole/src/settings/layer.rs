//! Every setting, as one source gives it.

use std::{collections::BTreeMap, num::NonZero, path::PathBuf};

use serde::{Deserialize, Serialize};
use tole_audit::Price;
use tole_core::{AskFrom, Risk, Rule};
use tole_tools::{Notify, WebSearch};

use super::{environment::Environment, error::SettingsError};
use crate::sessions::StoreKind;

#[cfg(feature = "mcp")]
use tole_tools::McpServer;

/// A build without the MCP client still reads a file that names servers.
#[cfg(not(feature = "mcp"))]
type McpServer = serde_json::Value;

macro_rules! settings {
    (one { $($one:ident: $value:ty,)* } many { $($many:ident: $values:ty,)* }) => {
        /// The settings of one source. Each field is the key of that name in `config.toml`, and
        /// `docs/settings.md` describes them.
        #[derive(Clone, Default, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct Layer {
            $(#[doc = concat!("`", stringify!($one), "`.")] pub $one: Option<$value>,)*
            $(#[doc = concat!("`", stringify!($many), "`.")] pub $many: $values,)*
        }

        impl Layer {
            /// The name of each setting.
            pub const KEYS: &[&str] = &[$(stringify!($one),)* $(stringify!($many),)*];

            /// Lets `higher` override single values, and add to lists and tables.
            #[must_use]
            pub fn under(mut self, higher: Self) -> Self {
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
        reasoning_effort: String,
        context_window: NonZero<u64>,
        idle_timeout_seconds: NonZero<u32>,
        retries: u32,
        profile: String,
        fallback: String,
        store: StoreKind,
        database_url: String,
        system: String,
        tools: Vec<String>,
        yes: bool,
        ask_from: AskFrom,
        max_steps: NonZero<u32>,
        max_turn_tokens: NonZero<u64>,
        max_daily_tokens: u64,
        max_daily_cost: f64,
        web_search: WebSearch,
        notify: Notify,
    }
    many {
        allow: Vec<Rule>,
        deny: Vec<Rule>,
        acp_clients: Vec<String>,
        sandbox_writable: Vec<PathBuf>,
        headers: BTreeMap<String, String>,
        extra_body: BTreeMap<String, serde_json::Value>,
        mcp: BTreeMap<String, McpServer>,
        flows: BTreeMap<String, BTreeMap<String, NodeSettings>>,
        prices: BTreeMap<String, Price>,
        profiles: BTreeMap<String, Layer>,
    }
}

/// What the user says about one node of one pipeline, as `[flows.PIPELINE.NODE]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NodeSettings {
    /// The model of a judge or a loop.
    pub model: Option<String>,
    /// The profile whose server, key and model it uses.
    pub profile: Option<String>,
    /// The tier of an external call.
    pub risk: Option<Risk>,
}

impl Layer {
    /// This model on this server, and nothing else.
    pub fn for_model(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self { base_url: Some(base_url.into()), model: Some(model.into()), ..Self::default() }
    }

    pub(super) fn from_tole_variables(environment: &Environment) -> Result<Self, SettingsError> {
        Ok(Self {
            temperature: environment.get("TOLE_TEMPERATURE")?,
            max_tokens: environment.get("TOLE_MAX_TOKENS")?,
            context_window: environment.get("TOLE_CONTEXT_WINDOW")?,
            profile: environment.get("TOLE_PROFILE")?,
            store: environment.get("TOLE_STORE")?,
            database_url: environment.get("TOLE_DATABASE_URL")?,
            ..Self::from_model_variables(environment, "TOLE")?
        })
    }

    pub(super) fn from_model_variables(
        environment: &Environment,
        prefix: &str,
    ) -> Result<Self, SettingsError> {
        Ok(Self {
            base_url: environment.get(&format!("{prefix}_BASE_URL"))?,
            model: environment.get(&format!("{prefix}_MODEL"))?,
            api_key: environment.get(&format!("{prefix}_API_KEY"))?,
            ..Self::default()
        })
    }

    /// Tells each MCP server where its tokens are.
    #[cfg(feature = "mcp")]
    pub(super) fn with_mcp_data_dir(mut self, folder: &std::path::Path) -> Self {
        let of_profiles = self.profiles.values_mut().flat_map(|profile| &mut profile.mcp);
        for (name, server) in self.mcp.iter_mut().chain(of_profiles) {
            server.account.clone_from(name);
            server.data_dir = Some(folder.to_owned());
        }
        self
    }

    pub(crate) fn has_key(&self) -> bool {
        self.api_key.is_some() || self.api_key_env.is_some() || self.api_key_command.is_some()
    }

    /// Drops what is sent to a server beside the key.
    pub(super) fn forget_additions(&mut self) {
        self.auth_header = None;
        self.headers.clear();
        self.extra_body.clear();
    }

    pub(super) fn forget_key(&mut self) {
        self.api_key = None;
        self.api_key_env = None;
        self.api_key_command = None;
    }
}
