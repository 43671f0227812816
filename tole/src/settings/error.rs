use std::{io, process::ExitStatus};

/// Why the settings cannot be used. No message shows a key.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// There is no folder for the settings and the record.
    #[error("cannot find a home folder")]
    NoHome,
    /// The settings file cannot be read.
    #[error("cannot read {file}: {cause}")]
    Unreadable {
        /// The file.
        file: String,
        /// Why not.
        cause: io::Error,
    },
    /// A line of the settings file is wrong.
    #[error("{file}, line {line}: {cause}")]
    Invalid {
        /// The file.
        file: String,
        /// The line, counted from 1.
        line: usize,
        /// What is wrong with it.
        cause: String,
    },
    /// The settings file has a key that means nothing.
    #[error("{file}, line {line}: there is no setting `{key}`")]
    UnknownKey {
        /// The file.
        file: String,
        /// The line, counted from 1.
        line: usize,
        /// The key.
        key: String,
        /// A setting whose name is close to it.
        nearest: Option<String>,
    },
    /// A variable has a value that cannot be used.
    #[error("{name} {cause}")]
    Variable {
        /// The variable.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
    /// No profile has this name.
    #[error("config.toml has no profile `{name}`")]
    UnknownProfile {
        /// The name.
        name: String,
        /// A profile whose name is close to it.
        nearest: Option<String>,
    },
    /// `model` is not set.
    #[error("no model is set")]
    NoModel,
    /// `base_url` is not set, and there is no key for OpenAI.
    #[error("no server for the model is set")]
    NoServer,
    /// The variable that should hold the key does not.
    #[error("the variable that `api_key_env` names is not set")]
    KeyVariableUnset,
    /// The command that should print the key did not start.
    #[error("`api_key_command` cannot be started: {0}")]
    KeyCommandFailed(io::Error),
    /// The command that should print the key did not.
    #[error("`api_key_command` gave no key ({0})")]
    NoKeyFromCommand(ExitStatus),
    /// There is a limit on cost, and no way to tell what a request costs.
    #[error("`max_daily_cost` is set, but [prices] has no price for `{0}`")]
    NoPrice(String),
    /// The server's URL, a header or a certificate cannot be used.
    #[error("{0}")]
    Provider(String),
}
