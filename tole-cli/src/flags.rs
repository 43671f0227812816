//! The flags that several commands share.

use std::{env, num::NonZero, path::PathBuf};

use clap::Args;
use tole::{Assistant, Pick, sessions::StoreKind, settings::Layer};
use tole_audit::Period;
use tole_core::{AskFrom, Policy, Rule, SessionId, Store};

use crate::{
    error::{CliError, Result},
    home,
};

/// Which conversation to continue.
#[derive(Args, Clone, Debug, Default)]
pub(crate) struct PickFlags {
    /// Continue this session (a name, an id or a part of one); a new name creates it
    #[arg(long, short, value_name = "SESSION")]
    session: Option<String>,
    /// Continue the newest session of this folder
    #[arg(long, conflicts_with = "session")]
    last: bool,
}

impl PickFlags {
    /// `last` says what `--last` means in a folder.
    pub(crate) fn pick(&self, last: fn(PathBuf) -> Pick) -> Result<Pick> {
        Ok(match &self.session {
            _ if self.last => last(env::current_dir()?),
            Some(wanted) => Pick::Named(wanted.clone()),
            None => Pick::New(None),
        })
    }
}

/// The session that was named, or else the one of this folder that was used last.
pub(crate) fn find_or_last<'a>(
    assistant: &'a Assistant,
    wanted: Option<&str>,
) -> Result<(&'a dyn Store, SessionId)> {
    Ok(match wanted {
        Some(wanted) => assistant.sessions().find(wanted)?,
        None => assistant.sessions().last(&env::current_dir()?)?,
    })
}

/// The time that a listing covers.
#[derive(Args, Clone, Debug, Default)]
pub(crate) struct PeriodFlags {
    /// From this day or month on (2026-11-03, 2026-11), or for this long back (12h, 7d)
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Up to the end of this day or month, or until this long ago
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
}

impl PeriodFlags {
    pub(crate) fn local(&self) -> Result<Period> {
        Period::parse(self.since.as_deref(), self.until.as_deref()).map_err(CliError::usage)
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn utc(&self) -> Result<Period> {
        Period::parse_utc(self.since.as_deref(), self.until.as_deref()).map_err(CliError::usage)
    }
}

/// The flags of every command that asks a model or runs tools.
#[derive(Args, Clone, Debug, Default)]
pub(crate) struct TurnFlags {
    /// Work in this folder from now on, in place of the session's own
    #[arg(long, value_name = "FOLDER")]
    pub(crate) workspace: Option<PathBuf>,
    /// The model to ask
    #[arg(long, short, help_heading = "Model")]
    pub(crate) model: Option<String>,
    /// A named group of settings from config.toml
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    pub(crate) profile: Option<String>,
    /// How hard the model thinks, in its server's word: none, low, medium, high
    #[arg(long, value_name = "LEVEL", help_heading = "Model")]
    effort: Option<String>,
    /// Instructions to add to the system prompt
    #[arg(long, value_name = "TEXT", help_heading = "Model")]
    system: Option<String>,
    /// A skill to follow, such as fix-gh-issue
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    pub(crate) skill: Option<String>,
    /// The only tools to offer, separated by commas ('' for none)
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Model")]
    tools: Option<Vec<String>>,
    /// The most replies of the model in one turn
    #[arg(long, value_name = "N", help_heading = "Model")]
    max_steps: Option<NonZero<u32>>,
    #[command(flatten)]
    pub(crate) approval: ApprovalFlags,
}

/// What may run unasked. None of it covers a Destructive call.
#[derive(Args, Clone, Debug, Default)]
pub(crate) struct ApprovalFlags {
    /// Let matching Write calls run: 'write_file:docs/**', 'run_command:cargo test *'
    #[arg(long, value_name = "TOOL[:PATTERN]", help_heading = "Approval")]
    allow: Vec<Rule>,
    /// Refuse matching calls at any tier; beats every allow
    #[arg(long, value_name = "TOOL[:PATTERN]", help_heading = "Approval")]
    deny: Vec<Rule>,
    /// Allow every Write call that tole can classify; never a Destructive one
    #[arg(long, short, help_heading = "Approval")]
    yes: bool,
    /// The lowest tier that needs approval: read_only or write [default: write]
    #[arg(long, value_name = "TIER", value_parser = ask_from, help_heading = "Approval")]
    ask_from: Option<AskFrom>,
}

impl ApprovalFlags {
    /// These flags alone, without the settings.
    pub(crate) fn policy(self) -> Policy {
        let mut policy = Policy::new().ask_from(self.ask_from.unwrap_or_default());
        policy.yes = self.yes;
        policy.allow = self.allow;
        policy.deny = self.deny;
        policy
    }
}

fn ask_from(word: &str) -> std::result::Result<AskFrom, &'static str> {
    serde_json::from_value(word.to_lowercase().replace('-', "_").into())
        .map_err(|_| "use read_only or write; a Destructive call always needs a person")
}

/// The flags that go with any command.
#[derive(Args, Clone, Debug, Default)]
pub(crate) struct Global {
    /// Where new sessions go [default: jsonl]; an existing one is found in any store
    #[arg(long, global = true, value_parser = home::store_kind(), ignore_case = true)]
    pub(crate) store: Option<StoreKind>,
}

impl From<ApprovalFlags> for TurnFlags {
    fn from(approval: ApprovalFlags) -> Self {
        Self { approval, ..Self::default() }
    }
}

impl Global {
    /// The settings that these flags give.
    pub(crate) fn layer(&self) -> Layer {
        let mut layer = Layer::default();
        layer.store = self.store;
        layer
    }
}

impl TurnFlags {
    /// The settings that these flags give.
    pub(crate) fn layer(&self, global: &Global) -> Layer {
        let flags = self.clone();
        let mut layer = global.layer();
        layer.model = flags.model;
        layer.profile = flags.profile;
        layer.reasoning_effort = flags.effort;
        layer.system = flags.system;
        layer.tools = flags.tools;
        layer.max_steps = flags.max_steps;
        layer.allow = flags.approval.allow;
        layer.deny = flags.approval.deny;
        layer.yes = flags.approval.yes.then_some(true);
        layer.ask_from = flags.approval.ask_from;
        layer
    }
}
