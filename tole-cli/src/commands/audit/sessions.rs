use std::{env, io::Write, path::Path};

use jiff::Timestamp;
use tole::Assistant;
use tole_audit::Partial;
use tole_core::{SessionInfo, Status};
use tole_terminal::Style;

use super::{
    printing::{buffered, conclude},
    table::{Cell, Table},
};
use crate::{error::Result, flags::PeriodFlags, output};

/// List sessions, newest first
#[derive(clap::Args, Default)]
#[command(
    after_help = "Examples:\n  tole sessions --here\n  tole sessions --json | jq -r '.[0].id'"
)]
pub(crate) struct Args {
    /// Only those whose workspace is this folder
    #[arg(long)]
    pub(crate) here: bool,
    #[command(flatten)]
    pub(crate) period: PeriodFlags,
    /// Only the newest N
    #[arg(long, short = 'n', value_name = "N")]
    pub(crate) limit: Option<usize>,
    /// Print an array of {id, name, store, state, updated_at, …}
    #[arg(long)]
    pub(crate) json: bool,
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let Partial { found: mut sessions, missing } = match self.here {
            true => assistant.sessions().in_folder(&env::current_dir()?),
            false => assistant.sessions().list(),
        };
        let period = self.period.local()?;
        sessions.retain(|info| period.overlaps(&info.created_at, &info.updated_at));
        sessions.truncate(self.limit.unwrap_or(usize::MAX));

        let mut out = buffered();
        if self.json {
            serde_json::to_writer(&mut out, &sessions).map_err(std::io::Error::from)?;
            writeln!(out)?;
            out.flush()?;
        } else if sessions.is_empty() {
            if missing.is_empty() {
                output::note("No sessions. `tole chat` starts one.");
            }
        } else {
            let heads = ["ID", "NAME", "AGE", "STATE", "STORE", "TITLE", "WORKSPACE"];
            let mut table = Table::new(out, Style::stdout(), &heads);
            let now = Timestamp::now();
            let home = env::home_dir();
            sessions.iter().try_for_each(|info| table.row(cells(info, now, home.as_deref())))?;
            table.finish()?;
        }
        conclude(missing)
    }
}

fn cells(info: &SessionInfo, now: Timestamp, home: Option<&Path>) -> Vec<Cell> {
    let state = Cell::text(info.state.as_str());
    let workspace = Path::new(info.workspace.as_deref().unwrap_or_default());
    let workspace = match home.and_then(|home| workspace.strip_prefix(home).ok()) {
        Some(inside) => Path::new("~").join(inside),
        None => workspace.to_owned(),
    };
    vec![
        Cell::text(info.id.short()).painted(Style::cyan),
        Cell::text(info.name.as_deref().unwrap_or("-")),
        Cell::number(info.updated_at.parse().map_or("-".into(), |then| age(then, now))),
        match info.state {
            Status::Idle => state.painted(Style::dim),
            Status::Running => state.painted(Style::green),
            Status::Interrupted | Status::Waiting => state.painted(Style::yellow),
            Status::Failed => state.painted(Style::red),
        },
        Cell::text(&info.store).painted(Style::dim),
        Cell::text(info.damage.as_deref().or(info.title.as_deref()).unwrap_or("-")),
        Cell::text(workspace.to_string_lossy()).painted(Style::dim),
    ]
}

fn age(then: Timestamp, now: Timestamp) -> String {
    let seconds = now.as_second().saturating_sub(then.as_second());
    let units = [(365 * 86_400, "y"), (86_400, "d"), (3600, "h"), (60, "m")];
    let unit = units.into_iter().find(|(length, _)| seconds >= *length);
    unit.map_or("now".into(), |(length, name)| format!("{}{name}", seconds / length))
}
