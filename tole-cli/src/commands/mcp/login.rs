use std::{
    env,
    process::{Command, Stdio},
};

use tole::Assistant;
use tole_core::Cancel;
use tole_tools::McpError;

use crate::{
    commands::flow,
    error::{CliError, Exit, Result},
    output,
};

/// Sign in to a server in your browser, and let the flows that wait for it go on
///
/// The address is printed, and opened with $BROWSER if that is set.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The server's name
    name: String,
}

impl Args {
    pub(super) fn run(self, assistant: Assistant) -> Result {
        let name = &self.name;
        let server = super::server::find(&assistant, name)?;
        let failed = |error| CliError::new(format!("cannot sign in to `{name}`: {error}"));
        server.client().log_in(&open, &Cancel::new()).map_err(failed)?;
        let mut listed = server.refresh(&Cancel::new());
        // Only with a token in hand does a server say that it wants a wider scope.
        if matches!(listed, Err(McpError::Unauthorized(_))) {
            output::note("The server asks for more, so there is one more step.");
            server.client().log_in(&open, &Cancel::new()).map_err(failed)?;
            listed = server.refresh(&Cancel::new());
        }
        match listed {
            Ok(listing) => output::note(format!(
                "Signed in to {name}, which has {} tools.",
                listing.tools.len()
            )),
            Err(error) => {
                return Err(CliError::new(format!("signed in, but {}", server.explain(&error))));
            }
        }
        for run in assistant.flows().waiting_for_sign_in(name) {
            output::note(format!("The run {} goes on.", run.short()));
            flow::resume(assistant.clone(), run, "flow", false)?;
        }
        Ok(Exit::Done)
    }
}

fn open(url: &str) {
    output::note("To sign in, open this address in a browser on this machine:");
    let _ = output::line(url);
    let Some(browser) = env::var("BROWSER").ok().filter(|browser| !browser.trim().is_empty())
    else {
        return;
    };
    // The variable may hold arguments, so a shell reads it. The address stays one argument.
    let mut command = Command::new(if cfg!(windows) { &browser } else { "sh" });
    if !cfg!(windows) {
        let line = match browser.contains("%s") {
            true => browser.replace("%s", "\"$1\""),
            false => format!("{browser} \"$1\""),
        };
        command.args(["-c", &line, "sh"]);
    }
    if let Err(error) = command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).spawn() {
        output::warn(format!("cannot start $BROWSER: {error}"));
    }
}
