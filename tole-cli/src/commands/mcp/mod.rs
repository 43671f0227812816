//! `tole mcp`.

mod add;
mod list;
mod login;
mod server;

use tole_core::Cancel;

use self::server::{config_unchanged, find};
use crate::{
    error::{CliError, Exit, Result},
    flags::{Global, TurnFlags},
    output,
};

/// Add MCP servers, see how they are doing, and sign in to them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tole mcp add notes -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  tole mcp add tracker https://mcp.example.com/mcp
  tole mcp login tracker
  tole mcp import claude_desktop_config.json")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Use the servers of this profile too
    #[arg(long, value_name = "NAME", global = true)]
    profile: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    Add(add::Add),
    Import(add::Import),
    List(list::Args),
    Login(login::Args),
    /// Delete the tokens of a sign-in
    Logout(Named),
    /// Let your rules cover a server's changed tools again
    Accept(Named),
    /// Remove a server, and its tokens
    Rm(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The server's name
    name: String,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let mut flags = TurnFlags::default();
        flags.profile = self.profile;
        let assistant = flags.assistant(global)?;
        match self.command {
            Command::Add(args) => return args.run(&assistant),
            Command::Import(args) => return args.run(&assistant),
            Command::List(args) => return args.run(&assistant),
            Command::Login(args) => return args.run(assistant),
            Command::Logout(Named { name }) => {
                let had_tokens = find(&assistant, &name)?.client().log_out()?;
                output::note(if had_tokens { "Signed out." } else { "There was no sign-in." });
            }
            Command::Accept(Named { name }) => {
                let server = find(&assistant, &name)?;
                server
                    .refresh(&Cancel::new())
                    .map_err(|error| CliError::new(server.explain(&error)))?;
                let changed = server.changed_tools();
                server.accept(&changed);
                output::note(match changed.is_empty() {
                    true => "No tool has changed.".to_owned(),
                    false => format!("Accepted {}.", changed.join(", ")),
                });
            }
            Command::Rm(Named { name }) => {
                let server = find(&assistant, &name)?;
                assistant.settings().remove_mcp_server(&name).map_err(config_unchanged)?;
                server.forget()?;
                output::note(format!("Removed {name}."));
            }
        }
        Ok(Exit::Done)
    }
}
