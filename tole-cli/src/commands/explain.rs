use std::path::PathBuf;

use serde_json::json;
use tole_core::{DecidedBy, Risk, Verdict};
use tole_shell::{SandboxStatus, sandbox_status};
use tole_terminal::{Style, safe_line};

use crate::{
    error::{CliError, Exit, Result},
    flags::{ApprovalFlags, Global, TurnFlags},
    output,
};

const TOOL: &str = "run_command";

/// Say how the gate judges a command, without running it
///
/// It goes by config.toml and the flags given here, but not by the rules of any one session.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tole explain 'git log | head'\n  \
    tole explain --allow 'run_command:cargo test *' 'cargo test && git push'")]
pub(super) struct Args {
    /// The command, in quotes
    command: String,
    /// Judge it in this folder, in place of the current one
    #[arg(long, value_name = "FOLDER")]
    workspace: Option<PathBuf>,
    /// A named group of settings from config.toml
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Print {tier, reason, verdict, why, rule, always, sandboxed}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    approval: ApprovalFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let mut flags = TurnFlags::from(self.approval);
        flags.workspace = self.workspace;
        flags.profile = self.profile;
        let assistant = flags.assistant(global)?;
        let plan = assistant.toolbox().judge_command(&assistant.new_workspace()?, &self.command);
        let plan = plan.map_err(CliError::usage)?;
        let policy = assistant.settings().policy();
        let mut always = Vec::new();
        let (verdict, why, rule) = match policy.judge(TOOL, &plan, &[]) {
            Verdict::Allow { by: DecidedBy::Rule, reason } => {
                ("runs", "a rule allows it".to_owned(), Some(reason))
            }
            Verdict::Allow { reason, .. } => ("runs", reason, None),
            Verdict::Deny { rule } => {
                ("denied", "a rule refuses it".to_owned(), Some(rule.to_string()))
            }
            Verdict::DenyByMode { reason } => ("denied", reason, None),
            Verdict::Ask { why } => {
                always.extend(policy.suggestions(TOOL, &plan, &[]).iter().map(ToString::to_string));
                ("asks", why, None)
            }
        };
        let sandboxed = verdict == "runs" && sandbox_status() != SandboxStatus::Unavailable;
        if self.json {
            output::json(&json!({
                "tier": plan.risk,
                "reason": plan.reason,
                "verdict": verdict,
                "why": why,
                "rule": rule,
                "always": always,
                "sandboxed": sandboxed,
            }))?;
            return Ok(Exit::Done);
        }

        let row = |name: &str, text: &str| output::line(format!("{name:<8} {}", safe_line(text)));
        output::line(format!("{:<8} {}", "tier", Style::stdout().risk(plan.risk)))?;
        row("reason", &plan.reason)?;
        match plan.risk {
            Risk::Destructive if verdict == "asks" => row("verdict", "asks, whatever the flags")?,
            _ if why == plan.reason => row("verdict", verdict)?,
            _ => row("verdict", &format!("{verdict}: {why}"))?,
        }
        row("rule", rule.as_deref().unwrap_or("none"))?;
        if !always.is_empty() {
            row("always", &always.join(", "))?;
        }
        match plan.risk {
            _ if verdict != "runs" => {}
            _ if !sandboxed => row("sandbox", &sandbox_status().to_string())?,
            Risk::ReadOnly => row("sandbox", "it can write nothing")?,
            _ => row("sandbox", "it can write the workspace, temporary files and listed paths")?,
        }
        Ok(Exit::Done)
    }
}
