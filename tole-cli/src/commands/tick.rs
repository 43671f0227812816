use crate::{
    error::{Exit, Result},
    flags::Global,
    output,
    signals::Signals,
};

/// Run the schedules that are due, and wait for them
#[derive(clap::Args)]
#[command(after_help = "\
`tole schedule install` has a timer call this each minute. It is safe to call at any time, also
twice at once. A run that fails is a result in `tole inbox`, and the exit code is still 0.")]
pub(super) struct Args {}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let signals = Signals::watch()?;
        let assistant = global.assistant()?.cancel_handle(signals.cancel());
        let problems = signals.busy(|| assistant.schedules().tick())?;
        problems.iter().for_each(output::warn);
        Ok(match problems.is_empty() {
            _ if signals.leaving() => Exit::Interrupted,
            true => Exit::Done,
            false => Exit::Failed,
        })
    }
}
