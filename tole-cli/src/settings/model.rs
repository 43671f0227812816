//! From the settings to a provider.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use tole_provider_openai::OpenAi;

use super::{Layer, OPENAI_URL, layer::variable};
use crate::failure::{Failure, Result};

impl Layer {
    /// The server and the model. OpenAI is assumed only where there is a key to send it.
    pub(crate) fn server_and_model(&self) -> Result<(&str, &str)> {
        let base_url = self.base_url.as_deref().or(self.has_key().then_some(OPENAI_URL));
        base_url.zip(self.model.as_deref()).ok_or_else(|| {
            let missing = if self.model.is_none() { "model" } else { "server for the model" };
            Failure::usage(format!("no {missing} is set"))
                .hint(
                    "run `tole init`, or set TOLE_BASE_URL, TOLE_MODEL and (unless the server is \
                     local) TOLE_API_KEY",
                )
                .hint("`tole demo` needs no model")
        })
    }

    pub(crate) fn provider(&self) -> Result<OpenAi> {
        let (base_url, model) = self.server_and_model()?;
        let mut builder = OpenAi::builder(base_url, model).proxy_from_env();
        if let Some(key) = self.key()? {
            builder = builder.api_key(key);
        }
        if let Some(name) = &self.auth_header {
            builder = builder.auth_header(name);
        }
        for (name, value) in &self.headers {
            builder = builder.header(name, value);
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
        if let Some(seconds) = self.idle_timeout_seconds {
            builder = builder.idle_timeout(Duration::from_secs(seconds.get().into()));
        }
        if let Some(retries) = self.retries {
            builder = builder.retries(retries);
        }
        builder.build().map_err(|error| {
            Failure::usage(error).hint("`tole doctor` shows where each setting comes from")
        })
    }

    fn key(&self) -> Result<Option<String>> {
        if let Some(name) = &self.api_key_env {
            return variable(name)?.map(Some).ok_or_else(|| {
                Failure::usage("the variable that `api_key_env` names is not set")
                    .hint("export the key under that name, or change `api_key_env` in config.toml")
            });
        }
        self.api_key_command.as_deref().map_or(Ok(self.api_key.clone()), |c| key_from(c).map(Some))
    }
}

/// The user's own command keeps the terminal for its messages, since it may ask for a passphrase.
fn key_from(command: &str) -> Result<String> {
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let output = Command::new(shell)
        .args([flag, command])
        .env_remove("TOLE_DATABASE_URL")
        .stderr(Stdio::inherit())
        .output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    match text.lines().next().map(str::trim) {
        Some(key) if output.status.success() && !key.is_empty() => Ok(key.to_owned()),
        _ => Err(Failure::usage(format!("`api_key_command` gave no key ({})", output.status))
            .hint("it must print the key on its first line; run it yourself to see why it fails")),
    }
}
