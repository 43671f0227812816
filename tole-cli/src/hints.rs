//! The exit code and the next step for each error of the libraries.

use tole::{
    AttachCause, CommandError,
    sessions::SessionsError,
    settings::{Layer, SettingsError},
};
use tole_core::{ProviderError, StorageError};
use tole_tools::UndoError;

use crate::error::{CliError, Exit, io_hint};

pub(crate) const STALE_COPY_HINT: &str = "`tole move SESSION --to STORE` drops a copy that is \
    behind; `tole fork SESSION --from STORE` keeps each copy under a new id, and `tole rm SESSION` \
    then removes both";
const WINDOW_HINT: &str =
    "send a shorter message, or set TOLE_CONTEXT_WINDOW to the model's real window in tokens";
const AS_MESSAGE_HINT: &str = "to send it as a message, begin it with a space";

fn did_you_mean(nearest: &Option<String>) -> Option<String> {
    nearest.as_ref().map(|nearest| format!("did you mean `{nearest}`?"))
}

/// `what` needs a Cargo feature that this build lacks.
pub(crate) fn not_built(feature: &str, what: &str) -> CliError {
    CliError::usage(format!("{what} needs the feature `{feature}`, which this build of tole lacks"))
        .hint(format!("build it with `cargo install --path tole-cli --features {feature}`"))
}

impl From<tole::Error> for CliError {
    fn from(error: tole::Error) -> Self {
        use tole::Error;

        let failed = Self::new(&error);
        let misused = Self::usage(&error);
        match error {
            Error::Session(error) => error.into(),
            Error::Audit(error) => error.into(),
            Error::Sessions(error) => error.into(),
            Error::Settings(error) => error.into(),
            Error::Command(error) => error.into(),
            Error::Undo(error) => error.into(),
            Error::Schedule(error) => error.into(),
            Error::Flow(error) => error.into(),
            Error::Attach(error) if matches!(error.cause, AttachCause::NotAllowed) => {
                misused.hint("allow it with --allow 'read_file:PATH'")
            }
            Error::Attach(error) if matches!(error.cause, AttachCause::NotText(_)) => misused
                .hint("if it is text, name the file without attaching it, and tell the model its encoding"),
            Error::MemoryUnchanged(_) => failed.hint("`tole memory` lists the facts"),
            Error::Attach(_) | Error::Skill(_) => misused,
            Error::UnknownTool { nearest, known, .. } => misused
                .hints(did_you_mean(&nearest))
                .hint(format!("the tools are {}", known.join(", "))),
            Error::InvalidWorkspace { .. } => misused.hint("name a folder that exists"),
            Error::WorkspaceGone(_) => {
                failed.hint("put it back, or name the folder to work in with --workspace FOLDER")
            }
            Error::ServerChanged { unattended, .. } => failed
                .with_exit(if unattended { Exit::Unattended } else { Exit::Failed })
                .hint("go back to that server, agree at a terminal, or choose with --profile NAME"),
            Error::TimedOut(_) => failed.hint("--timeout SECONDS sets this limit"),
            _ => failed,
        }
    }
}

impl From<SettingsError> for CliError {
    fn from(error: SettingsError) -> Self {
        let hint = match &error {
            SettingsError::NoHome => {
                "set TOLE_HOME to a folder for tole's settings and sessions".into()
            }
            SettingsError::NoPrice(model) => {
                let example = format!("[prices] \"{model}\" = {{ input = 2.5, output = 10 }}");
                format!("give its price for a million tokens, as in {example}")
            }
            SettingsError::UnknownKey { nearest, .. } => did_you_mean(nearest)
                .unwrap_or_else(|| format!("known here: {}", Layer::KEYS.join(", "))),
            SettingsError::UnknownProfile { name, nearest } => did_you_mean(nearest)
                .unwrap_or_else(|| format!("add a table [profiles.{name}] to it")),
            SettingsError::NoModel | SettingsError::NoServer => {
                return Self::usage(error)
                    .hint(
                        "run `tole init`, or set TOLE_BASE_URL, TOLE_MODEL and (unless the server \
                         is local) TOLE_API_KEY",
                    )
                    .hint("`tole demo` needs no model");
            }
            SettingsError::KeyVariableUnset => {
                "export the key under that name, or change `api_key_env` in config.toml".into()
            }
            SettingsError::NoKeyFromCommand(_) => {
                "it must print the key on its first line; run it yourself to see why it fails"
                    .into()
            }
            SettingsError::Provider(_) => {
                "`tole doctor` shows where each setting comes from".into()
            }
            _ => return Self::usage(error),
        };
        Self::usage(error).hint(hint)
    }
}

impl From<CommandError> for CliError {
    fn from(error: CommandError) -> Self {
        let misused = Self::usage(&error);
        match error {
            CommandError::Unknown { nearest, .. } => misused
                .hint(did_you_mean(&nearest).unwrap_or("/help lists them".into()))
                .hint(AS_MESSAGE_HINT),
            CommandError::TakesNothing(_) => misused.hint(AS_MESSAGE_HINT),
            CommandError::BelongsToFlow => misused.hint("leave the chat, and run `tole resume`"),
            CommandError::NoSuchRule(_) => {
                misused.hint("/rules lists them; a saved one is removed in config.toml")
            }
            CommandError::NoSuchJob(_) => misused.hint("/jobs lists them"),
            CommandError::NotBuilt(feature) => not_built(feature, "that"),
            CommandError::Unattended => misused.with_exit(Exit::Unattended).hint("add --yes"),
            _ => misused,
        }
    }
}

impl From<UndoError> for CliError {
    fn from(error: UndoError) -> Self {
        match error {
            UndoError::Session(error) => error.into(),
            UndoError::OtherWorkspace { .. } => {
                Self::new(error).hint("go back to that folder with --workspace, or /cd in a chat")
            }
            error => Self::new(error).hint("once that is fixed, do it again to finish"),
        }
    }
}

impl From<SessionsError> for CliError {
    fn from(error: SessionsError) -> Self {
        match &error {
            SessionsError::NotFound { wanted, nearest } => {
                Self::from(StorageError::NotFound(wanted.clone())).hints(did_you_mean(nearest))
            }
            SessionsError::NoneInFolder => Self::new(error)
                .hint("leave out --last to start one; `tole sessions` lists those of all folders"),
            SessionsError::NotBuilt(kind) => not_built(kind.as_str(), &format!("the {kind} store")),
            SessionsError::NoServer => Self::usage(error)
                .hint("set TOLE_DATABASE_URL, as in postgres://USER@HOST/DATABASE"),
            SessionsError::InvalidUrl(_) => {
                Self::usage(error).hint("mend TOLE_DATABASE_URL, or `database_url` in config.toml")
            }
            _ => Self::new(error),
        }
    }
}

impl From<tole_audit::Error> for CliError {
    fn from(error: tole_audit::Error) -> Self {
        use tole_audit::Error;

        let failed = Self::new(&error);
        match error {
            Error::Core(error) => error.into(),
            Error::Output(error) => error.into(),
            Error::NoSuchEntry { .. } => {
                failed.with_exit(Exit::Usage).hint("`tole log SESSION` shows each entry's seq")
            }
            Error::Diverged(_) => failed.hint(format!("nothing was changed; {STALE_COPY_HINT}")),
            Error::NothingSound(_) => failed.hint("restore it from a backup, or `tole rm` it"),
            Error::Index { .. } => failed
                .hint("check that the folder is writable and has space; deleting it loses nothing"),
            Error::TimeLimit(_) => failed.hint("--timeout SECONDS allows a query longer"),
            Error::DamagedPage => failed.hint("run it again; `tole verify` checks the database"),
            Error::Incomplete(_) => failed.hint("`tole verify` checks every store and session"),
            _ => failed,
        }
    }
}

impl From<tole_core::Error> for CliError {
    fn from(error: tole_core::Error) -> Self {
        use tole_core::Error;

        let failed = Self::new(&error);
        let misused = Self::usage(&error);
        match error {
            Error::Storage(error) => error.into(),
            Error::Provider(error) => error.into(),
            Error::Ambiguous { matches, .. } => {
                let ids: Vec<_> = matches.iter().take(5).map(ToString::to_string).collect();
                misused.hint(format!("give more of the id: {}", ids.join(", ")))
            }
            Error::InvalidName => misused,
            Error::TooLarge { .. } => {
                misused.hint("save it as a file, which the model reads in pages")
            }
            Error::MessageExceedsWindow { .. } => failed.hint(WINDOW_HINT),
            Error::StepLimit(_) => {
                failed.hint("--max-steps, or `max_steps` in config.toml, sets this limit")
            }
            Error::TokenLimit(_) => failed.hint("`max_turn_tokens` in config.toml sets this limit"),
            Error::BadSummary | Error::EmptyAnswer(tole_core::Finish::Truncated) => {
                failed.hint("raise `max_tokens`, or use another --model")
            }
            _ => failed,
        }
    }
}

impl From<tole_flow::Error> for CliError {
    fn from(error: tole_flow::Error) -> Self {
        use tole_flow::Error;

        match error {
            Error::Session(error) => error.into(),
            Error::Serve(_) => Self::new(error),
            Error::NoPython(_) => {
                Self::usage(error).hint("install Python 3, or name it in TOLE_PYTHON")
            }
            Error::NotARun => Self::usage(error).hint(
                "`tole sessions` lists the runs; a new run needs a new name, and a copy of a run \
                 cannot be continued",
            ),
            Error::Invalid { ref path, .. } => {
                Self::usage(format!("{} cannot be run:\n{error}", path.display()))
            }
            _ => Self::usage(error),
        }
    }
}

impl From<StorageError> for CliError {
    fn from(error: StorageError) -> Self {
        let hint = match &error {
            StorageError::NotFound(_) => "`tole sessions` lists the sessions that there are",
            StorageError::NameTaken(_) => "choose another name, or `tole rename` that session",
            StorageError::InUse(_) => {
                "wait for that process to finish; `tole log SESSION --follow` shows what it does"
            }
            StorageError::Damaged { .. } | StorageError::MissingBlob(_) => {
                "`tole salvage SESSION` copies what is sound into a new session, and leaves this \
                 one as it is"
            }
            StorageError::TooNew { .. } => "upgrade tole; nothing was changed",
            StorageError::Foreign { .. } => {
                "move it away, or set TOLE_HOME to another folder; it was not changed"
            }
            StorageError::Io { cause, .. } => io_hint(cause.kind())
                .unwrap_or("mend that, then try again; `tole doctor` checks the stores"),
            _ => "run the command again",
        };
        Self::new(&error).hint(hint)
    }
}

impl From<ProviderError> for CliError {
    fn from(error: ProviderError) -> Self {
        let hint = match &error {
            ProviderError::Cancelled => {
                return Self::new(error).with_exit(Exit::Interrupted);
            }
            ProviderError::Unreachable(_) => "check that the server runs, and TOLE_BASE_URL",
            ProviderError::Unauthorized(_) => {
                "check the key in TOLE_API_KEY; `tole doctor` shows where it comes from"
            }
            ProviderError::NotFound(_) => {
                "check TOLE_MODEL and TOLE_BASE_URL; `tole doctor` lists the server's models"
            }
            ProviderError::Quota(_) => {
                "check the account's credit and limits, or use another --model"
            }
            ProviderError::DailyLimit(_) => {
                "wait for midnight UTC, or raise that limit in config.toml"
            }
            ProviderError::Overflow { .. } => WINDOW_HINT,
            ProviderError::Unavailable(_) => "try again in a while",
            _ => "`tole doctor` checks the model and its settings",
        };
        Self::new(&error).hint(hint)
    }
}

impl From<tole::schedule::ScheduleError> for CliError {
    fn from(error: tole::schedule::ScheduleError) -> Self {
        use tole::schedule::ScheduleError::{NotFound, Running, UnnamedZone};

        match error {
            NotFound(_) => Self::new(error).hint("`tole schedule list` shows them all"),
            Running(_) => Self::new(error).hint("`tole inbox` shows what waits"),
            UnnamedZone => Self::usage(error).hint("add --tz ZONE"),
            _ => Self::usage(error),
        }
    }
}
