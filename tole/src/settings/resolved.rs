//! Which source's value is in force, and which key may go to which server.

use std::{io, path::PathBuf};

use tole_core::{Limits, Policy, Rule, Secrets};

use super::{
    environment::Environment, error::SettingsError, file, folders::Folders, layer::Layer,
    model::OPENAI_URL,
};
use crate::nearest::nearest;

/// Where a [`Layer`] came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The host, as from a command line.
    Overrides,
    /// The variables that begin with `TOLE_`.
    ToleVariables,
    /// The variables that begin with `OPENAI_`.
    OpenAiVariables,
    /// The profile of this name.
    Profile(String),
    /// `config.toml`, or a program's own settings in its place.
    File,
}

/// The settings in force.
///
/// [`of_user`](Self::of_user) reads what the command line would: the host's overrides beat the
/// environment, which beats `config.toml`. [`new`](Self::new) takes a program's own, and reads
/// neither.
///
/// ```
/// use tole::{Settings, settings::Layer};
///
/// let mut layer = Layer::for_model("http://localhost:11434/v1", "qwen3");
/// layer.allow.push("write_file:notes/**".parse()?);
/// let settings = Settings::new("assistant-data", layer)?;
/// assert_eq!(settings.policy().allow.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Settings {
    folders: Folders,
    environment: Environment,
    /// What stands in place of `config.toml`.
    own: Option<Layer>,
    overrides: Layer,
    values: Layer,
    sources: Vec<(Source, Layer)>,
    secrets: Secrets,
    secret_variables: Vec<String>,
}

impl Settings {
    /// The settings and the sessions of whoever runs this process.
    pub fn of_user() -> Result<Self, SettingsError> {
        Self::load(Environment::of_process(), Layer::default())
    }

    /// Reads `environment` and the `config.toml` that it leads to, beneath `overrides`.
    pub fn load(environment: Environment, overrides: Layer) -> Result<Self, SettingsError> {
        let folders = Folders::find(&environment)?;
        Self::resolve(folders, environment, None, overrides, Secrets::new())
    }

    /// These settings alone, with the record in the folder `home`.
    pub fn new(home: impl Into<PathBuf>, layer: Layer) -> Result<Self, SettingsError> {
        let overrides = Layer { profile: layer.profile.clone(), ..Layer::default() };
        let environment = Environment::default();
        Self::resolve(Folders::at(home)?, environment, Some(layer), overrides, Secrets::new())
    }

    /// Reads the same sources again, beneath other overrides.
    pub(crate) fn reload(&self, overrides: Layer) -> Result<Self, SettingsError> {
        let Self { folders, environment, own, secrets, .. } = self.clone();
        Self::resolve(folders, environment, own, overrides, secrets)
    }

    /// The same sources with the model of `profile`. A key that names no server was given for the
    /// one that is in force now, and goes to no other.
    pub(crate) fn on_profile(&self, profile: &str) -> Result<Self, SettingsError> {
        let mut other = self.reload(Layer {
            profile: Some(profile.to_owned()),
            model: None,
            base_url: None,
            reasoning_effort: None,
            ..self.overrides.clone()
        })?;
        let server = |values: &Layer| origin(values.base_url.as_deref().unwrap_or(OPENAI_URL));
        if server(&self.values) == server(&other.values) {
            return Ok(other);
        }
        let file = self.own.clone().map_or_else(|| file::read(&self.folders.config_file()), Ok)?;
        let (_, own) = find_profile(&file, profile.to_owned())?;
        for (source, layer) in &mut other.sources {
            if matches!(source, Source::Profile(_)) {
                // It may have lost its key to a stronger one, which now goes.
                layer.api_key.clone_from(&own.api_key);
                layer.api_key_env.clone_from(&own.api_key_env);
                layer.api_key_command.clone_from(&own.api_key_command);
            } else if layer.base_url.is_none() && *source != Source::OpenAiVariables {
                layer.forget_key();
                layer.forget_additions();
            }
        }
        other.values = merged(&other.sources);
        Ok(other)
    }

    /// The settings as a process with no variables would find them.
    pub(crate) fn bare(&self, overrides: Layer) -> Result<Self, SettingsError> {
        let Self { folders, own, secrets, .. } = self.clone();
        Self::resolve(folders, Environment::default(), own, overrides, secrets)
    }

    fn resolve(
        folders: Folders,
        environment: Environment,
        own: Option<Layer>,
        overrides: Layer,
        secrets: Secrets,
    ) -> Result<Self, SettingsError> {
        let file = own.clone().map_or_else(|| file::read(&folders.config_file()), Ok)?;
        #[cfg(feature = "mcp")]
        let file = file.with_mcp_data_dir(&folders.data);
        let tole = Layer::from_tole_variables(&environment)?;
        let openai = Layer::from_model_variables(&environment, "OPENAI")?;

        // A key that is not in force is still a secret.
        let mut secret_variables = Vec::new();
        for layer in [&overrides, &tole, &openai, &file].into_iter().chain(file.profiles.values()) {
            layer.credentials(&environment).iter().for_each(|secret| secrets.add(secret));
            secret_variables.extend(layer.api_key_env.clone());
            secret_variables
                .extend(layer.web_search.iter().filter_map(|web| web.tavily_key_env.clone()));
            secret_variables.extend(layer.notify.iter().filter_map(|to| to.token_env.clone()));
            #[cfg(feature = "mcp")]
            secret_variables
                .extend(layer.mcp.values().flat_map(|server| server.secret_variables()));
        }

        let sources = rank(overrides.clone(), tole, openai, file)?;
        let values = merged(&sources);
        Ok(Self {
            folders,
            environment,
            own,
            overrides,
            values,
            sources,
            secrets,
            secret_variables,
        })
    }

    /// Where the settings and the record are.
    pub fn folders(&self) -> &Folders {
        &self.folders
    }

    /// The variables that were read.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// What is in force.
    pub fn values(&self) -> &Layer {
        &self.values
    }

    /// Each source, the strongest first.
    pub fn sources(&self) -> &[(Source, Layer)] {
        &self.sources
    }

    /// Every credential of every source, in force or not.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// What may run unasked, and what may not run at all.
    pub fn policy(&self) -> Policy {
        let mut policy = Policy::new().ask_from(self.values.ask_from.unwrap_or_default());
        policy.yes = self.values.yes.unwrap_or(false);
        policy.allow.clone_from(&self.values.allow);
        policy.deny.clone_from(&self.values.deny);
        policy
    }

    /// How far a turn may go.
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.steps_max = self.values.max_steps.map_or(limits.steps_max, Into::into);
        limits.tokens_max = self.values.max_turn_tokens.map(Into::into);
        limits.window_tokens = self.values.context_window.map(Into::into);
        limits
    }

    /// Adds allow rules to `config.toml`, for later sessions.
    pub fn save_rules(&self, rules: &[Rule]) -> io::Result<()> {
        file::save_rules(&self.folders.config_file(), rules)
    }

    pub(crate) fn overrides(&self) -> &Layer {
        &self.overrides
    }

    /// The variables that hold credentials, to be kept from children.
    pub(crate) fn secret_variables(&self) -> &[String] {
        &self.secret_variables
    }

    pub(crate) fn names_server(&self) -> bool {
        self.own.is_some() || self.overrides.profile.is_some() || self.overrides.base_url.is_some()
    }
}

/// The sources, the strongest first. A profile ranks just below the source that chose it.
fn rank(
    overrides: Layer,
    tole: Layer,
    openai: Layer,
    file: Layer,
) -> Result<Vec<(Source, Layer)>, SettingsError> {
    let chooser = [&overrides, &tole].iter().position(|layer| layer.profile.is_some());
    let name = [&overrides, &tole, &file].iter().find_map(|layer| layer.profile.clone());
    let profile = name.map(|name| find_profile(&file, name)).transpose()?;

    // The server that each source's key and headers were given for, where that can be told.
    let openai_url = || Some(OPENAI_URL.to_owned());
    let leaves_default = profile.as_ref().is_some_and(|(_, layer)| layer.base_url.is_some());
    let mut servers = vec![
        overrides.base_url.clone(),
        tole.base_url.clone(),
        openai.base_url.clone().or_else(openai_url),
        file.base_url.clone().or(openai_url().filter(|_| leaves_default && file.has_key())),
    ];
    let file_server = file.base_url.clone();
    let mut sources = vec![
        (Source::Overrides, overrides),
        (Source::ToleVariables, tole),
        (Source::OpenAiVariables, openai),
        (Source::File, file),
    ];
    if let Some((source, layer)) = profile {
        let rank = chooser.map_or(sources.len() - 1, |chooser| chooser + 1);
        servers.insert(rank, layer.base_url.clone().or(file_server));
        sources.insert(rank, (source, layer));
    }
    keep_one_key(&mut sources, &servers);
    Ok(sources)
}

fn merged(sources: &[(Source, Layer)]) -> Layer {
    let weakest_first = sources.iter().rev().map(|(_, layer)| layer.clone());
    weakest_first.fold(Layer::default(), Layer::under)
}

fn origin(url: &str) -> String {
    url.split('/').take(3).collect::<Vec<_>>().join("/").to_lowercase()
}

fn find_profile(file: &Layer, name: String) -> Result<(Source, Layer), SettingsError> {
    match file.profiles.get(&name) {
        Some(profile) => Ok((Source::Profile(name), profile.clone())),
        None => {
            let nearest = nearest(&name, file.profiles.keys().map(String::as_str));
            Err(SettingsError::UnknownProfile { name, nearest })
        }
    }
}

/// A key, like a header, goes only to the server that it was given for. Of the keys that may go,
/// the strongest stays.
fn keep_one_key(sources: &mut [(Source, Layer)], servers: &[Option<String>]) {
    let in_force = sources.iter().find_map(|(_, layer)| layer.base_url.as_deref());
    let in_force = origin(in_force.unwrap_or(OPENAI_URL));
    let mut found = false;
    for ((_, layer), own) in sources.iter_mut().zip(servers) {
        let elsewhere = own.as_deref().is_some_and(|url| origin(url) != in_force);
        if elsewhere {
            layer.forget_additions();
        }
        if elsewhere || found {
            layer.forget_key();
        }
        found |= layer.has_key();
    }
}
