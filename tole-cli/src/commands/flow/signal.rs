use super::{driver::Driver, flags::RunFlags, values};
use crate::{error::Result, flags::Global};

/// Answer a gate, and run on
#[derive(clap::Args)]
#[command(after_help = "A signal answers a gate and nothing else: it never approves a call.")]
pub(super) struct Args {
    /// The run: a name, an id or a part of one
    session: String,
    /// The gate's `signal`
    signal: String,
    /// The answer, which becomes the gate's output: JSON, @FILE, or - for standard input
    #[arg(long, short, value_name = "JSON", default_value = "{}", allow_negative_numbers = true)]
    payload: String,
    /// Answer only the gate with this id, where several share the signal
    #[arg(long, value_name = "NODE")]
    gate: Option<String>,
    /// Print {session, outcome, result, stop}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let payload = values::read("--payload", &self.payload)?;
        let driver = Driver::new(self.flags.assistant(global)?, self.json)?;
        driver.carry_on(&self.session, |runner, session| {
            runner.signal_gate(session, &self.signal, self.gate.as_deref(), payload)
        })
    }
}
