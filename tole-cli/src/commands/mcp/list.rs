use tole::{Assistant, ServerState, ServerStatus};
use tole_core::text::headline;
use tole_terminal::{Style, safe_line};

use crate::{
    error::{Exit, Result},
    output,
};

/// Connect to each server, and show its state and its tools
#[derive(clap::Args)]
pub(super) struct Args {
    /// Print an array of {name, state, error, signed_in, tools, prompts}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, assistant: &Assistant) -> Result {
        let servers = assistant.mcp_statuses();
        if self.json {
            output::json(&servers)?;
        } else if servers.is_empty() {
            output::note("There are no MCP servers. `tole mcp add` adds one.");
        } else {
            servers.iter().try_for_each(show)?;
        }
        Ok(Exit::Done)
    }
}

fn show(server: &ServerStatus) -> std::io::Result<()> {
    let style = Style::stdout();
    let state = server.state.to_string();
    let state = match server.state {
        ServerState::Ready if server.signed_in => style.green("ready, signed in"),
        ServerState::Ready => style.green(&state),
        ServerState::Failed => style.red(&state),
        _ => style.yellow(&state),
    };
    output::line(format!("{}  {state}", style.bold(&safe_line(&server.name))))?;
    server.error.iter().try_for_each(|error| output::line(format!("  {}", safe_line(error))))?;
    let width = server.tools.iter().map(|tool| tool.name.len()).max().unwrap_or(0);
    let room = style.width().unwrap_or(160).saturating_sub(width + 18).max(20);
    for tool in &server.tools {
        let about = match tool.changed {
            true => format!("{} {}", style.yellow("changed:"), safe_line(&tool.description)),
            false => style.dim(&safe_line(&headline(&tool.description, room))),
        };
        output::line(format!("  {:<width$}  {:<11}  {about}", tool.name, tool.risk.as_str()))?;
    }
    if !server.prompts.is_empty() {
        output::line(format!("  prompts: {}", safe_line(&server.prompts.join(", "))))?;
    }
    Ok(())
}
