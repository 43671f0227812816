use std::{collections::BTreeMap, path::PathBuf};

use tole_core::Nobody;
use tole_flow::Flow;
use tole_terminal::{Replies, Screen};

use super::wiring::{self, RunFlags};
use crate::{
    failure::{Exit, Failure, Result},
    flags::Global,
    output,
    signals::Signals,
};

/// Offer flows to an MCP client, on standard input and output
#[derive(clap::Args)]
#[command(after_help = "\
Nobody is asked: a call that no flag or rule allows stops its run, which `tole resume` continues.")]
pub(super) struct Args {
    /// Pipelines, their folders, or names of saved flows [default: all saved flows]
    files: Vec<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let host = self.flags.host(global)?;
        let mut flows = if self.files.is_empty() { wiring::saved(&host) } else { Vec::new() };
        for file in &self.files {
            flows.push(Flow::load(wiring::locate(&host, file))?);
        }
        if flows.is_empty() {
            return Err(Failure::usage("there is no flow to serve")
                .hint("name a pipeline.yaml, or save one with `tole flow save FILE`"));
        }
        let screen = Screen::new(Replies::Hidden);
        let signals = Signals::watch()?;
        let mut tools = BTreeMap::new();
        for flow in flows {
            let name = flow.name().to_owned();
            // The terminal, if there is one, belongs to the client.
            let tool = wiring::tool(&host, flow, &screen, &signals, |b| b.approver(Nobody))?;
            if tools.insert(name.clone(), tool).is_some() {
                return Err(Failure::usage(format!("two of the flows are named `{name}`"))
                    .hint("change the `name` of one"));
            }
        }
        let names: Vec<_> = tools.keys().map(String::as_str).collect();
        output::note(format!("Serving {} over MCP on standard input.", names.join(", ")));
        tole_flow::serve(tools.into_values().collect(), &host.workspace()?)?;
        Ok(Exit::Done)
    }
}
