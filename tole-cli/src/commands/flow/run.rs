use std::path::PathBuf;

use super::{driver::Driver, flags::RunFlags, values};
use crate::{error::Result, flags::Global};

/// Run a pipeline, and print its result
#[derive(clap::Args)]
#[command(after_help = "\
The same command with the same --session goes on with that run, and never starts a second one.

Examples:
  tole flow run pipeline.yaml --input '{\"site\": \"north\"}'
  tole flow run pipeline.yaml --input @input.json --session order --allow 'external_call:stock.*'")]
pub(super) struct Args {
    /// A pipeline.yaml, its folder, or the name of a saved flow
    file: PathBuf,
    /// The run's input: a JSON object, @FILE, or - for standard input
    #[arg(long, short, value_name = "JSON", default_value = "{}")]
    input: String,
    /// A name for the run
    #[arg(long, short, value_name = "SESSION")]
    session: Option<String>,
    /// Answer the gates with this signal ahead of time; JSON may be @FILE
    #[arg(long = "signal", value_name = "NAME=JSON")]
    signals: Vec<String>,
    /// Start although a function has no body yet; the run fails if it gets there
    #[arg(long)]
    allow_stubs: bool,
    /// Print {session, outcome, result, stop}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = self.flags.assistant(global)?;
        let flow = assistant.flows().load(&self.file)?;
        let input = values::read("--input", &self.input)?;
        let mut driver = Driver::new(assistant, self.json)?;
        driver.allows_stubs = self.allow_stubs;
        driver.answers = values::read_signals(&self.signals)?;
        driver.start(&flow, input, self.session.as_deref())
    }
}
