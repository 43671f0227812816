use std::path::PathBuf;

use serde_json::json;
use tole_core::Cancel;
use tole_terminal::safe;

use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
};

/// Run a flow's tests and samples, with no call and no model
#[derive(clap::Args)]
#[command(after_help = "They are tests/test_*.py and tests/samples.json, beside the pipeline.")]
pub(super) struct Args {
    /// A pipeline.yaml, or its folder
    file: PathBuf,
    /// Print {tests_passed, samples_passed, run_tokens, problems}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = global.assistant()?;
        let flow = assistant.flows().load(&self.file)?;
        let tested = assistant.flows().runner()?.test(&flow, &Cancel::new())?;
        if !self.json {
            tested.problems.iter().try_for_each(|problem| output::line(safe(problem)))?;
            output::line(format!(
                "Tests passed: {}. Samples passed: {}.",
                tested.tests_passed, tested.samples_passed
            ))?;
        }
        if !tested.problems.is_empty() {
            let error = CliError::new(format!("`{}` fails its tests", flow.name()));
            return Err(error.with_json(json!(tested)));
        }
        if self.json {
            output::json(&tested)?;
        }
        Ok(Exit::Done)
    }
}
