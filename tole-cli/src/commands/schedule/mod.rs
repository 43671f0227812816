//! `tole schedule`.

pub(crate) mod add;
mod install;
mod list;
pub(crate) mod timer;

use tole::schedule::OccurrenceStatus;

use super::inbox;
use crate::{
    error::{Exit, Result},
    flags::Global,
    output,
    signals::Signals,
};

/// Set reminders, and have prompts and flows run while you are away
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tole schedule install
  tole schedule add rent --at 'friday 9:00' --remind 'Pay the rent'
  tole schedule add issues --cron '0 8 * * 1-5' --prompt 'Summarize my open issues'
  tole inbox")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Add(Box<add::Args>),
    List(list::List),
    Next(list::Next),
    /// Start no more runs until it is resumed
    Pause(Named),
    /// Let a paused schedule run again
    Resume(Named),
    /// Run it now, besides its due times, and show the result
    Run(Named),
    /// End a schedule; its record stays
    Rm(Named),
    Install(install::Args),
}

#[derive(clap::Args)]
struct Named {
    /// The schedule's name
    name: String,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = global.assistant()?;
        let schedules = assistant.schedules();
        match self.command {
            Command::Add(args) => return args.run(&assistant),
            Command::List(args) => return args.run(schedules),
            Command::Next(args) => return args.run(schedules),
            Command::Install(args) => return args.run(assistant.sessions().home()),
            Command::Run(Named { name }) => return run_now(assistant, &name),
            Command::Pause(Named { name }) => {
                schedules.pause(&name)?;
                output::note(format!("Paused {name}."));
            }
            Command::Resume(Named { name }) => {
                schedules.resume(&name)?;
                let info = schedules.get(&name)?;
                output::note(match info.next.map(|due| info.schedule.timetable.show(due)) {
                    Some(due) => format!("{name} is next due on {due}."),
                    None => format!("{name} has no due time left."),
                });
            }
            Command::Rm(Named { name }) => {
                schedules.remove(&name)?;
                output::note(format!("Removed {name}. `tole log schedule/{name}` has its record."));
            }
        }
        Ok(Exit::Done)
    }
}

fn run_now(assistant: tole::Assistant, name: &str) -> Result {
    let signals = Signals::watch()?;
    let assistant = assistant.cancel_handle(signals.cancel());
    let due = signals.busy(|| assistant.schedules().run(name))?;
    let mut items = assistant.schedules().peek()?.found.into_iter();
    let Some(item) = items.find(|item| item.schedule == name && item.due == due) else {
        return Ok(if signals.leaving() { Exit::Interrupted } else { Exit::Done });
    };
    output::line(inbox::whole(&item))?;
    Ok(match item.status {
        OccurrenceStatus::Done => Exit::Done,
        OccurrenceStatus::Waiting => {
            output::note("`tole inbox` lets you answer.");
            Exit::Unattended
        }
        _ => Exit::Failed,
    })
}
