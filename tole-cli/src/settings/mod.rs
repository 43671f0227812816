//! Layered settings: a flag beats the environment, which beats `config.toml`.

pub(crate) mod file;
mod layer;
mod model;

use std::{env, path::PathBuf};

use etcetera::BaseStrategy;
pub(crate) use layer::{Layer, variable};
use tole_core::{Limits, Policy};

use crate::{
    failure::{Failure, Result},
    output::suggestion,
};

const OPENAI_URL: &str = "https://api.openai.com/v1";

/// Where tole keeps its settings and its record. `TOLE_HOME` is both.
#[derive(Clone, Debug)]
pub(crate) struct Folders {
    pub(crate) config: PathBuf,
    pub(crate) data: PathBuf,
}

impl Folders {
    pub(crate) fn find() -> Result<Self> {
        if let Some(home) = env::var_os("TOLE_HOME").filter(|home| !home.is_empty()) {
            let home = std::path::absolute(home)?;
            return Ok(Self { config: home.clone(), data: home });
        }
        let base = etcetera::base_strategy::choose_native_strategy().map_err(|error| {
            Failure::usage(error).hint("set TOLE_HOME to a folder for tole's settings and sessions")
        })?;
        // The platform's own config folder is, on macOS, only for property lists.
        let config = if cfg!(target_os = "macos") { base.data_dir() } else { base.config_dir() };
        Ok(Self { config: config.join("tole"), data: base.data_dir().join("tole") })
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) folders: Folders,
    /// What is in force.
    pub(crate) values: Layer,
    /// Each source with its name, the strongest first.
    pub(crate) sources: Vec<(String, Layer)>,
    /// Every key that any source holds, in force or not, to be kept out of the record.
    pub(crate) secrets: Vec<String>,
    /// The variables that hold such keys, to be kept from children.
    pub(crate) secret_variables: Vec<String>,
}

impl Settings {
    pub(crate) fn load(flags: Layer) -> Result<Self> {
        let folders = Folders::find()?;
        let file = file::read(&folders.config_file())?;
        let (tole, openai) =
            (Layer::from_tole_variables()?, Layer::from_model_variables("OPENAI")?);

        let every = || [&tole, &openai, &file].into_iter().chain(file.profiles.values());
        let secret_variables: Vec<_> = every().filter_map(|l| l.api_key_env.clone()).collect();
        let named = secret_variables.iter().filter_map(|name| env::var(name).ok());
        let secrets = every().filter_map(|l| l.api_key.clone()).chain(named);
        #[cfg(feature = "postgres")]
        let secrets = secrets.chain(
            every()
                .filter_map(|l| {
                    tole_store_postgres::PostgresStore::new(l.database_url.as_ref()?).ok()
                })
                .flat_map(|server| server.secrets().to_vec()),
        );
        let secrets = secrets.collect();

        // A profile ranks just below the source that chose it.
        let chosen = [&flags, &tole].iter().position(|layer| layer.profile.is_some());
        let profile = [&flags, &tole, &file].iter().find_map(|layer| layer.profile.clone());
        let profile = profile.map(|name| find_profile(&file, &name)).transpose()?;
        let mut sources = vec![
            ("a flag".to_owned(), flags),
            ("TOLE_* variable".to_owned(), tole),
            ("OPENAI_* variable".to_owned(), openai),
            ("config.toml".to_owned(), file),
        ];
        // The server that each source's key and headers were given for, where that can be told.
        let mut servers: Vec<_> = sources.iter().map(|(_, layer)| layer.base_url.clone()).collect();
        servers[2].get_or_insert(OPENAI_URL.into());
        if let Some(profile) = profile {
            let server = profile.1.base_url.clone().or(servers[3].clone());
            if profile.1.base_url.is_some() && sources[3].1.has_key() {
                servers[3].get_or_insert(OPENAI_URL.into());
            }
            let rank = chosen.map_or(3, |chooser| chooser + 1);
            sources.insert(rank, profile);
            servers.insert(rank, server);
        }
        keep_one_key(&mut sources, &servers);
        let layers = sources.iter().rev().map(|(_, layer)| layer.clone());
        let values = layers.fold(Layer::default(), Layer::under);
        Ok(Self { folders, values, sources, secrets, secret_variables })
    }

    pub(crate) fn policy(&self) -> Policy {
        let mut policy = Policy::new().ask_from(self.values.ask_from.unwrap_or_default());
        policy.yes = self.values.yes.unwrap_or(false);
        policy.allow.clone_from(&self.values.allow);
        policy.deny.clone_from(&self.values.deny);
        policy
    }

    pub(crate) fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.steps_max = self.values.max_steps.map_or(limits.steps_max, Into::into);
        limits.tokens_max = self.values.max_turn_tokens.map(Into::into);
        limits.window_tokens = self.values.context_window.map(Into::into);
        limits
    }
}

fn find_profile(file: &Layer, name: &str) -> Result<(String, Layer)> {
    let profile = file.profiles.get(name).ok_or_else(|| {
        let hint = suggestion(name, file.profiles.keys().map(String::as_str));
        Failure::usage(format!("config.toml has no profile `{name}`"))
            .hint(hint.unwrap_or_else(|| format!("add a table [profiles.{name}] to it")))
    })?;
    Ok((format!("profile {name}"), profile.clone()))
}

/// A key, like a header, goes only to the server that it was given for. Of the keys that may go,
/// the strongest stays.
fn keep_one_key(sources: &mut [(String, Layer)], servers: &[Option<String>]) {
    let server = |url: &str| url.split('/').take(3).collect::<Vec<_>>().join("/").to_lowercase();
    let in_force = sources.iter().find_map(|(_, layer)| layer.base_url.as_deref());
    let in_force = server(in_force.unwrap_or(OPENAI_URL));
    let mut found = false;
    for ((_, layer), own) in sources.iter_mut().zip(servers) {
        let elsewhere = own.as_deref().is_some_and(|url| server(url) != in_force);
        if elsewhere {
            (layer.auth_header, layer.headers) = Default::default();
        }
        if elsewhere || found {
            layer.forget_key();
        }
        found |= layer.has_key();
    }
}
