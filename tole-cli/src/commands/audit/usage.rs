use crate::{error::Result, flags::PeriodFlags};
use tole::Assistant;

/// Add up tokens, and their cost where it is known
///
/// A cost is what the server reported, or else comes from [prices] in config.toml.
#[derive(clap::Args, Default)]
#[command(after_help = "Examples:\n  tole usage\n  tole usage --by model --json")]
pub(crate) struct Args {
    /// What each row stands for; days are UTC
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub(crate) by: By,
    #[command(flatten)]
    pub(crate) period: PeriodFlags,
    /// Print an array of {key, requests, input_tokens, cached_tokens, output_tokens, cost, …}
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum By {
    #[default]
    Day,
    Model,
    Session,
}

#[cfg(not(feature = "sqlite"))]
impl Args {
    pub(crate) fn run(self, _: &Assistant) -> Result {
        Err(crate::hints::not_built("sqlite", "`tole usage`"))
    }
}

#[cfg(feature = "sqlite")]
mod built {
    use std::{cmp::Reverse, collections::HashMap};

    use tole_audit::{Partial, UsageBy, UsageRow};
    use tole_terminal::Style;

    use super::{
        super::{
            printing::{buffered, conclude, count},
            table::{Cell, Table},
        },
        Args, Assistant, By, Result,
    };
    use crate::output;

    const BAR_COLUMNS: f64 = 16.0;

    impl Args {
        pub(crate) fn run(self, assistant: &Assistant) -> Result {
            let (by, head) = match self.by {
                By::Day => (UsageBy::Day, "DAY"),
                By::Model => (UsageBy::Model, "MODEL"),
                By::Session => (UsageBy::Session, "SESSION"),
            };
            let prices = &assistant.settings().values().prices;
            let Partial { found: mut rows, missing } =
                assistant.sessions().usage(by, &self.period.utc()?, prices)?;
            if by != UsageBy::Day {
                rows.sort_by_key(|row| Reverse(tokens(row)));
            }
            if self.json {
                output::json(&rows)?;
            } else if rows.is_empty() {
                output::note("No tokens are recorded for this time.");
            } else {
                let names = if by == UsageBy::Session { names(assistant) } else { HashMap::new() };
                print(head, &rows, &names)?;
            }
            conclude(missing)
        }
    }

    fn tokens(row: &UsageRow) -> u64 {
        row.input_tokens.saturating_add(row.output_tokens)
    }

    fn names(assistant: &Assistant) -> HashMap<String, String> {
        let sessions = assistant.sessions().list().found.into_iter();
        sessions.map(|s| (s.id.to_string(), s.name.unwrap_or_else(|| s.id.short()))).collect()
    }

    fn print(head: &str, rows: &[UsageRow], names: &HashMap<String, String>) -> Result<()> {
        let heads = [head, "REQUESTS", "INPUT", "CACHED", "OUTPUT", "COST", ""];
        let mut table = Table::new(buffered(), Style::stdout(), &heads);
        let most = rows.iter().map(tokens).max().unwrap_or(0).max(1);
        let mut total = UsageRow::default();
        for row in rows {
            let columns = (tokens(row) as f64 / most as f64 * BAR_COLUMNS).ceil() as usize;
            table.row(cells(names.get(&row.key).unwrap_or(&row.key), row, columns))?;
            total.add(row);
        }
        if rows.len() > 1 {
            table.row(cells("total", &total, 0))?;
        }
        table.finish()?;
        if total.unpriced_requests > 0 {
            let requests = count(total.unpriced_requests, "request", "requests");
            output::note(format!(
                "The cost of {requests} is unknown (?). [prices] in config.toml can supply it."
            ));
        }
        Ok(())
    }

    fn cells(key: &str, row: &UsageRow, bar_columns: usize) -> Vec<Cell> {
        let amount = |cost: f64| match cost {
            0.0 | 0.0001.. => format!("{cost:.4}"),
            _ => "<0.0001".into(),
        };
        let cached_percent = row.cached_tokens as f64 * 100.0 / row.input_tokens.max(1) as f64;
        let cost = match (row.cost, row.unpriced_requests) {
            (None, _) => "?".into(),
            (Some(cost), 0) => amount(cost),
            (Some(cost), _) => format!("{} + ?", amount(cost)),
        };
        vec![
            Cell::text(key),
            Cell::number(row.requests),
            Cell::number(row.input_tokens),
            Cell::number(format!("{} ({cached_percent:.0}%)", row.cached_tokens)),
            Cell::number(row.output_tokens),
            Cell::number(cost),
            Cell::text("█".repeat(bar_columns)).painted(Style::cyan),
        ]
    }
}
