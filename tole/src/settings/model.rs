//! From the settings to a provider, and to the credentials that they hold.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use tole_provider_openai::{OpenAi, OpenAiBuilder};

use super::{environment::Environment, error::SettingsError, layer::Layer};

pub(super) const OPENAI_URL: &str = "https://api.openai.com/v1";

impl Layer {
    /// The server and the model. OpenAI is assumed only where there is a key to send it.
    pub fn server_and_model(&self) -> Result<(&str, &str), SettingsError> {
        let model = self.model.as_deref().ok_or(SettingsError::NoModel)?;
        let base_url = self.base_url.as_deref().or(self.has_key().then_some(OPENAI_URL));
        Ok((base_url.ok_or(SettingsError::NoServer)?, model))
    }

    /// The client for that model. It runs `api_key_command`, and makes no request.
    pub fn provider(&self, environment: &Environment) -> Result<OpenAi, SettingsError> {
        let (base_url, model) = self.server_and_model()?;
        let mut builder = self.with_additions(OpenAi::builder(base_url, model));
        if environment.is_process() {
            builder = builder.proxy_from_env();
        }
        if let Some(key) = self.key(environment)? {
            builder = builder.api_key(key);
        }
        if let Some(name) = &self.auth_header {
            builder = builder.auth_header(name);
        }
        if let Some(path) = &self.ca_file {
            builder = builder.ca_file(path);
        }
        if let Some(temperature) = self.temperature {
            builder = builder.temperature(temperature);
        }
        if let Some(tokens) = self.max_tokens {
            builder = builder.max_tokens(tokens.get());
        }
        if let Some(effort) = &self.reasoning_effort {
            builder = builder.reasoning_effort(effort.to_lowercase());
        }
        if let Some(seconds) = self.idle_timeout_seconds {
            builder = builder.idle_timeout(Duration::from_secs(seconds.get().into()));
        }
        if let Some(retries) = self.retries {
            builder = builder.retries(retries);
        }
        builder.build().map_err(|error| SettingsError::Provider(error.to_string()))
    }

    /// Every key, token and password that can be had without running a command.
    pub(super) fn credentials(&self, environment: &Environment) -> Vec<String> {
        let base_url = self.base_url.as_deref().unwrap_or(OPENAI_URL);
        let mut found = self.with_additions(OpenAi::builder(base_url, "")).secrets();
        found.extend(self.api_key.clone());
        found.extend(self.api_key_env.iter().filter_map(|name| environment.get(name).ok()?));
        found.extend(self.web_search.iter().flat_map(tole_tools::WebSearch::credentials));
        found.extend(self.notify.iter().flat_map(tole_tools::Notify::credentials));
        #[cfg(feature = "mcp")]
        found.extend(self.mcp.values().flat_map(|server| server.credentials()));
        #[cfg(feature = "postgres")]
        for server in
            self.database_url.iter().flat_map(|url| tole_store_postgres::PostgresStore::new(url))
        {
            found.extend_from_slice(server.secrets());
        }
        found
    }

    fn with_additions(&self, builder: OpenAiBuilder) -> OpenAiBuilder {
        let fields = self.extra_body.iter();
        let builder =
            fields.fold(builder, |builder, (name, value)| builder.extra_field(name, value.clone()));
        self.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value))
    }

    fn key(&self, environment: &Environment) -> Result<Option<String>, SettingsError> {
        match (&self.api_key_env, &self.api_key_command) {
            (Some(name), _) => {
                environment.get(name)?.map(Some).ok_or(SettingsError::KeyVariableUnset)
            }
            (None, Some(command)) => key_from(command).map(Some),
            (None, None) => Ok(self.api_key.clone()),
        }
    }
}

/// The user's own command keeps the terminal for its messages, since it may ask for a passphrase.
fn key_from(command: &str) -> Result<String, SettingsError> {
    let shell = if cfg!(windows) { ["cmd", "/C"] } else { ["sh", "-c"] };
    let output = Command::new(shell[0])
        .args([shell[1], command])
        .env_remove("TOLE_DATABASE_URL")
        .stderr(Stdio::inherit())
        .output()
        .map_err(SettingsError::KeyCommandFailed)?;
    let text = tole_os::decode_text(&output.stdout).unwrap_or_default();
    match text.lines().next().map(str::trim) {
        Some(key) if output.status.success() && !key.is_empty() => Ok(key.to_owned()),
        _ => Err(SettingsError::NoKeyFromCommand(output.status)),
    }
}
