use tole_terminal::{Style, safe_line};
use tole_tools::Fact;

use super::undo;
use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
};

/// List the facts that every session is told, or change them
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:\n  tole memory\n  tole memory forget Elm Street\n  tole memory edit"
)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print an array of {text, date, session}
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Drop the one fact that holds this text
    Forget {
        /// A part of the fact
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Open the facts in $EDITOR
    Edit,
    /// Take back your last forget or edit; `tole undo` takes back the model's
    Undo,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = global.assistant()?;
        let memory = assistant.memory();
        match self.action {
            None if self.json => output::json(&memory.facts().map_err(tole::Error::from)?)?,
            None => show(&memory.facts().map_err(tole::Error::from)?)?,
            Some(Action::Forget { text }) => {
                output::line(safe_line(&assistant.forget(&text.join(" "))?))?;
            }
            Some(Action::Edit) => {
                let before = memory.text().map_err(tole::Error::from)?;
                let after = tole_terminal::edit_text(&before).map_err(editor_failed)?;
                output::line(assistant.edit_memory(&before, &after)?)?;
            }
            Some(Action::Undo) => undo::show(&assistant.undo_memory_edit()?.unwrap_or_default())?,
        }
        Ok(Exit::Done)
    }
}

pub(super) fn editor_failed(error: std::io::Error) -> CliError {
    CliError::new(format!("{error}; nothing was changed")).hint("EDITOR names the editor to use")
}

pub(super) fn show(facts: &[Fact]) -> Result<()> {
    if facts.is_empty() {
        output::note("Nothing is remembered yet. Ask the assistant to remember something.");
    }
    let style = Style::stdout();
    for Fact { text, date, session, .. } in facts {
        let source = date.as_ref().zip(session.as_ref());
        let source = source.map(|(date, session)| format!("  ({date}, session {session})"));
        output::line(format!(
            "{}{}",
            safe_line(text),
            style.dim(&safe_line(&source.unwrap_or_default()))
        ))?;
    }
    Ok(())
}
