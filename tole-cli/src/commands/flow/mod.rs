//! `tole flow`: one file per subcommand, beside what they share.

mod advance;
mod check;
mod compile;
mod driver;
mod emit;
mod eval;
mod flags;
mod person;
pub(crate) mod progress;
mod run;
mod save;
mod serve;
mod settle;
mod signal;
mod status;
pub(crate) mod stops;
mod test;
pub(super) mod values;

use tole::Assistant;
use tole_core::SessionId;
use tole_flow::Runner;

use crate::{error::Result, flags::Global};

/// Check, run and serve pipelines
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tole flow check pipeline.yaml
  tole flow run pipeline.yaml --input '{\"site\": \"north\"}' --session order
  tole flow signal order signed --payload '{\"approved\": true}'
  tole flow status order

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 a call needs approval or its outcome is unknown,
4 a gate waits for its signal, 130 interrupted.")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Check(check::Args),
    Run(run::Args),
    Signal(signal::Args),
    Status(status::Args),
    Settle(settle::Args),
    Save(save::Args),
    Serve(serve::Args),
    Compile(compile::Args),
    Test(test::Args),
    Eval(eval::Args),
    Emit(emit::Args),
    Advance(advance::Args),
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        match self.command {
            Command::Check(args) => args.run(global),
            Command::Run(args) => args.run(global).map_err(driver::as_report),
            Command::Signal(args) => args.run(global).map_err(driver::as_report),
            Command::Status(args) => args.run(global),
            Command::Settle(args) => args.run(global).map_err(driver::as_report),
            Command::Save(args) => args.run(global),
            Command::Serve(args) => args.run(global),
            Command::Compile(args) => args.run(global),
            Command::Test(args) => args.run(global),
            Command::Eval(args) => args.run(global),
            Command::Emit(args) => args.run(global),
            Command::Advance(args) => args.run(global),
        }
    }
}

/// `tole resume`, for a session that holds a run or a compilation.
pub(super) fn resume(assistant: Assistant, id: SessionId, runner: &str, json: bool) -> Result {
    if runner == tole_flow::Compiler::RUNNER {
        return compile::resume(assistant, id, json);
    }
    let resumed = driver::Driver::new(assistant, json)
        .and_then(|driver| driver.carry_on(&id.to_string(), Runner::resume));
    // Reported here, so that it does not get the fields of a failed turn.
    Ok(resumed.unwrap_or_else(|error| driver::as_report(error).report(json)))
}
