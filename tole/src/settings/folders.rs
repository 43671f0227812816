use std::path::{self, PathBuf};

use etcetera::BaseStrategy;

use super::{environment::Environment, error::SettingsError};

/// Where tole keeps its settings and its record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Folders {
    /// Holds `config.toml`, the personal `AGENTS.md`, skills and saved flows.
    pub config: PathBuf,
    /// Holds the record, `memory.md` and the copies for undo.
    pub data: PathBuf,
}

impl Folders {
    /// One folder for both.
    pub fn at(home: impl Into<PathBuf>) -> Result<Self, SettingsError> {
        let home = path::absolute(home.into()).map_err(|_| SettingsError::NoHome)?;
        Ok(Self { config: home.clone(), data: home })
    }

    /// `TOLE_HOME`, or else the platform's usual folders if `environment` is the process's.
    pub fn find(environment: &Environment) -> Result<Self, SettingsError> {
        if let Some(home) = environment.raw("TOLE_HOME").filter(|home| !home.is_empty()) {
            return Self::at(home);
        }
        let base = environment.is_process().then(etcetera::base_strategy::choose_native_strategy);
        let base = base.and_then(Result::ok).ok_or(SettingsError::NoHome)?;
        // The platform's own config folder is, on macOS, only for property lists.
        let config = if cfg!(target_os = "macos") { base.data_dir() } else { base.config_dir() };
        Ok(Self { config: config.join("tole"), data: base.data_dir().join("tole") })
    }

    /// The settings file.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }
}
