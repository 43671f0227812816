use std::{
    io::{self, BufRead, Read},
    path::PathBuf,
    thread,
};

use serde_json::json;
use tole_core::StorageError;
use tole_flow::{Error, Flow, Order, Progress, Stop};
use tole_terminal::safe_line;

use super::flags::RunFlags;
use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
    signals::Signals,
};

const ORDER_BYTES_MAX: u64 = 64 << 20;

/// Take a run to its next stop, for an engine's worker
#[derive(clap::Args)]
#[command(after_help = "\
It reads one order as a line of JSON, such as {\"order\": \"start\", \"input\": {}}, and prints
where the run then stands. It asks nobody, and is safe to repeat. It exits 0 even if the run has
failed; any other code means that it is worth trying again.")]
pub(super) struct Args {
    /// The pipeline that a new run begins with
    file: PathBuf,
    /// The run's whole name
    #[arg(long, short, value_name = "NAME", required_unless_present = "check")]
    session: Option<String>,
    /// Stop once standard input closes
    #[arg(long)]
    tethered: bool,
    /// Only check that the store, the modules and the model are set up
    #[arg(long, conflicts_with = "session")]
    check: bool,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        // A worker reads the cause of a failure as JSON.
        let is_order = !self.check;
        Ok(self.advance(global).unwrap_or_else(|error| error.report(is_order)))
    }

    fn advance(self, global: &Global) -> Result {
        let signals = Signals::watch()?;
        let assistant = self.flags.assistant(global)?.cancel_handle(signals.cancel());
        let store = assistant.sessions().for_new()?;
        let name = self.session.unwrap_or_default();
        let found = store.named(&name)?;
        let flow = match found.map(|id| Flow::of_run(&*store.read(id)?)) {
            None | Some(Err(Error::NotARun)) => Flow::load(&self.file)?,
            Some(stored) => stored?,
        };
        // Many runs share a worker's terminal, so none asks or draws there.
        let (runner, builder) = assistant.flows().prepare(&flow)?;
        if self.check {
            runner.check_needs(&flow)?;
            return Ok(Exit::Done);
        }
        let order = read_order()?;
        if self.tethered {
            let cancel = signals.cancel();
            thread::Builder::new().spawn(move || {
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                cancel.cancel_for_good();
            })?;
        }
        let log = name.clone();
        let runner = runner.on_progress(move |progress| match progress {
            Progress::Printed { text } | Progress::Warning { text } => tell(&log, text),
            Progress::Retrying { step, cause, .. } => tell(&log, &format!("{step}: {cause}")),
            _ => {}
        });
        let mut session = match (found, &order) {
            (Some(id), _) => assistant.open_session(builder, store, id)?,
            (None, Ok(Order::Start { .. })) => match builder.name(&name).draft(store) {
                Err(error @ tole_core::Error::InvalidName) => {
                    return refuse(&name, &error.to_string());
                }
                drafted => drafted?,
            },
            (None, Ok(_)) => return Err(StorageError::NotFound(name).into()),
            (None, Err(why)) => return refuse(&name, why),
        };
        let obeyed = order.clone().unwrap_or(Order::Resume);
        let mut latest = match signals.busy(|| runner.advance(&mut session, &flow, obeyed)) {
            Err(Error::Refused(why)) => return refuse(&name, &why),
            Err(error @ Error::Invalid { .. }) => return refuse(&name, &error.to_string()),
            latest => latest?,
        };
        if latest.report.stop == Some(Stop::Interrupted) {
            let mut error = CliError::new(format!("{name} was interrupted"));
            error.exit = Exit::Interrupted;
            return Err(error);
        }
        latest.refused = order.err().or(latest.refused);
        latest.refused.iter().chain([&latest.text]).for_each(|text| tell(&name, text));
        output::json(&latest)?;
        Ok(Exit::Done)
    }
}

/// An order that makes no sense is not an error of the command, which would be retried for ever.
fn read_order() -> Result<std::result::Result<Order, String>> {
    let mut line = Vec::new();
    io::stdin().lock().take(ORDER_BYTES_MAX).read_until(b'\n', &mut line)?;
    if line.is_empty() {
        return Err(CliError::usage("no order came on standard input")
            .hint("`tole flow advance --help` shows one"));
    }
    if line.len() as u64 == ORDER_BYTES_MAX {
        io::stdin().lock().skip_until(b'\n')?;
        return Ok(Err(format!("the order is over {} MiB", ORDER_BYTES_MAX >> 20)));
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
    let unfit = |error| tole_core::text::headline(&format!("the order does not fit: {error}"), 400);
    Ok(serde_json::from_slice(line).map_err(unfit))
}

/// Answers for a run that can never begin.
fn refuse(name: &str, why: &str) -> Result {
    tell(name, why);
    output::json(&json!({"session": null, "outcome": "failed", "result": null, "text": why}))?;
    Ok(Exit::Done)
}

fn tell(name: &str, text: &str) {
    output::note(safe_line(&format!("{name}: {text}")));
}
