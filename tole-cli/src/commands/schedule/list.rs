use std::io;

use tole::schedule::Schedules;
use tole_terminal::Style;

use crate::{
    commands::audit::table::{Cell, Table},
    error::{Exit, Result},
    output,
};

/// List the schedules, with their next due time and their last result
#[derive(clap::Args)]
pub(super) struct List {
    /// Print them as JSON, with their rights and limits
    #[arg(long)]
    json: bool,
}

/// Show when a schedule is next due
#[derive(clap::Args)]
pub(super) struct Next {
    /// The schedule's name
    name: String,
    /// How many times to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,
    /// Print them as JSON, in UTC
    #[arg(long)]
    json: bool,
}

impl List {
    pub(super) fn run(self, schedules: Schedules<'_>) -> Result {
        let listed = schedules.list()?;
        if self.json {
            output::json(&listed.found)?;
        } else if listed.found.is_empty() {
            output::note("There are no schedules. `tole schedule add` makes one.");
        } else {
            let heads = ["NAME", "STATE", "NEXT", "LAST", "WHEN", "WHAT"];
            let mut table = Table::new(io::stdout().lock(), Style::stdout(), &heads).or_records();
            for info in &listed.found {
                let schedule = &info.schedule;
                let rights = schedule.rights().map(|rights| format!(" [may use {rights}]"));
                table.row(vec![
                    Cell::text(&schedule.name),
                    Cell::text(info.state.to_string()),
                    Cell::text(
                        info.next.map(|due| schedule.timetable.show(due)).unwrap_or_default(),
                    ),
                    Cell::text(info.last_status.map(|last| last.to_string()).unwrap_or_default()),
                    Cell::text(schedule.timetable.to_string()),
                    Cell::text(format!("{}{}", schedule.task, rights.unwrap_or_default())),
                ])?;
            }
            table.finish()?;
        }
        listed.missing.iter().for_each(output::warn);
        Ok(if listed.missing.is_empty() { Exit::Done } else { Exit::Failed })
    }
}

impl Next {
    pub(super) fn run(self, schedules: Schedules<'_>) -> Result {
        let timetable = schedules.get(&self.name)?.schedule.timetable;
        let mut times = timetable.after(schedules.now()).take(self.count as usize);
        if self.json {
            output::json(&times.collect::<Vec<_>>())?;
        } else {
            times.try_for_each(|due| output::line(timetable.show(due)))?;
        }
        Ok(Exit::Done)
    }
}
