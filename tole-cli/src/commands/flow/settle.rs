use tole_flow::Settlement;

use super::{driver::Driver, flags::RunFlags, values};
use crate::{error::Result, flags::Global};

/// Decide about a call whose outcome is unknown, and run on
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("choice").required(true))]
pub(super) struct Args {
    /// The run: a name, an id or a part of one
    session: String,
    /// Make the call again, through the gate
    #[arg(long, group = "choice")]
    retry: bool,
    /// It took effect, and this is its result: JSON, @FILE, or - for standard input
    #[arg(long, group = "choice", value_name = "JSON", allow_negative_numbers = true)]
    result: Option<String>,
    /// End the run as failed
    #[arg(long, group = "choice")]
    fail: bool,
    /// Settle only this call (`stop.call` in the JSON), which makes the command safe to repeat
    #[arg(long, value_name = "ID")]
    call: Option<String>,
    /// Print {session, outcome, result, stop}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let settlement = match &self.result {
            Some(result) => Settlement::Result(values::read("--result", result)?),
            None if self.retry && !self.fail => Settlement::Retry,
            None => Settlement::Fail,
        };
        let driver = Driver::new(self.flags.assistant(global)?, self.json)?;
        driver.carry_on(&self.session, |runner, session| {
            runner.settle(session, self.call.as_deref(), settlement)
        })
    }
}
