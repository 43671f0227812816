use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use tole_core::Nobody;
use tole_terminal::{Replies, Screen};

use super::flags::RunFlags;
use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
    signals::Signals,
    wiring,
};

/// Offer flows to an MCP client, on standard input and output
#[derive(clap::Args)]
#[command(after_help = "\
Nobody is asked: a call that no flag or rule allows stops its run, which `tole resume` continues.")]
pub(super) struct Args {
    /// Pipelines, their folders, or names of saved flows [default: all saved flows]
    files: Vec<PathBuf>,
    /// How long a call waits for its run, before it returns the run's name for `flow_status`
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    wait: u32,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = self.flags.assistant(global)?;
        let mut flows = if self.files.is_empty() { assistant.flows().saved() } else { Vec::new() };
        for file in &self.files {
            flows.push(assistant.flows().load(file)?);
        }
        if flows.is_empty() {
            return Err(CliError::usage("there is no flow to serve")
                .hint("name a pipeline.yaml, or save one with `tole flow save FILE`"));
        }
        let screen = Screen::new(Replies::Hidden);
        let signals = Signals::watch()?;
        // The terminal, if there is one, belongs to the client.
        let assistant = wiring::at_terminal(assistant, &screen, &signals).approver(Nobody);
        let mut tools = BTreeMap::new();
        for flow in flows {
            let name = flow.name().to_owned();
            let tool = assistant.flows().tool(flow)?;
            if tools.insert(name.clone(), tool).is_some() {
                return Err(CliError::usage(format!("two of the flows are named `{name}`"))
                    .hint("change the `name` of one"));
            }
        }
        let names: Vec<_> = tools.keys().map(String::as_str).collect();
        output::note(format!("Serving {} over MCP on standard input.", names.join(", ")));
        let wait = Duration::from_secs(self.wait.into());
        tole_flow::serve_waiting(tools.into_values().collect(), &assistant.new_workspace()?, wait)?;
        Ok(Exit::Done)
    }
}
