use std::path::PathBuf;

use tole_flow::Flow;
use tole_terminal::safe_line;

use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
};

/// Keep a copy of a flow, as a tool for chats and for `flow serve`
#[derive(clap::Args)]
#[command(after_help = "It prints the copy's folder. To remove the flow, delete that folder.")]
pub(super) struct Args {
    /// A pipeline.yaml, or its folder
    file: PathBuf,
    /// Replace a saved flow of the same name
    #[arg(long)]
    force: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let flow = Flow::load(&self.file)?;
        let folder = global.assistant()?.flows().folder();
        let name = flow.name();
        if folder.join(name).exists() && !self.force {
            return Err(CliError::usage(format!("a flow named `{name}` is saved already"))
                .hint("add --force to replace it"));
        }
        tole_os::create_private_dir(&folder)?;
        output::line(safe_line(&flow.save(&folder)?.to_string_lossy()))?;
        output::note(format!("A chat now has it as a tool, and `tole flow run {name}` runs it."));
        Ok(Exit::Done)
    }
}
