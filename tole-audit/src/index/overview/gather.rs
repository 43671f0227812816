//! Running the queries of an overview.

use std::collections::BTreeMap;

use serde_json::Value;
use tole_core::{StorageError, verify};

use super::sections::{Group, queries};
use crate::{error::Error, index::handle::Index, partial::Partial, period::Period, price::Price};

const ROWS_MAX: usize = 100;

/// All sessions of a period, as [`Index::overview`] found them.
pub struct Overview {
    pub(super) title: String,
    /// When and by which version it was made, as a sentence.
    pub(super) made: String,
    pub(super) sections: Vec<Section>,
    /// What does not verify or cannot be read, as sentences.
    pub(super) damage: Vec<String>,
}

pub(super) struct Section {
    pub(super) group: Group,
    pub(super) title: &'static str,
    pub(super) sql: String,
    pub(super) columns: Vec<String>,
    /// The first of them.
    pub(super) rows: Vec<Vec<Value>>,
    pub(super) count: usize,
    /// The sum of each column, over all rows.
    pub(super) totals: Vec<f64>,
}

impl Index {
    /// Looks over a period, and verifies each of its sessions. What is missing is the damage, which
    /// the overview shows too.
    pub fn overview(
        &self,
        period: &Period,
        prices: &BTreeMap<String, Price>,
    ) -> Result<Partial<Overview>, Error> {
        let views = self.sql()?;
        let mut sections = Vec::new();
        let mut damage = Vec::new();
        for (group, title, sql) in queries(period, prices) {
            let query = views.query(&sql)?;
            let columns = query.columns();
            let totals = vec![0.0; columns.len()];
            let mut section =
                Section { group, title, sql, columns, rows: Vec::new(), count: 0, totals };
            let read = query.each_row(|cells| {
                section.add(cells);
                Ok(())
            });
            match read {
                Err(Error::Incomplete(missing)) => damage = missing,
                read => read?,
            }
            sections.push(section);
        }
        for info in self.list().sessions {
            let is_wanted = period.overlaps(&info.created_at, &info.updated_at);
            let is_told = damage.iter().any(|text| text.contains(&info.id.to_string()));
            let Some(store) = self.store(&info.store).filter(|_| is_wanted && !is_told) else {
                continue;
            };
            let cause = match verify(store, info.id, None) {
                Ok(found) => {
                    found.fault.map(|fault| format!("at {}: {}", fault.place, fault.cause))
                }
                Err(StorageError::NotFound(_)) => None,
                Err(error) => Some(error.to_string()),
            };
            damage.extend(cause.map(|cause| format!("session {} is damaged {cause}", info.id)));
        }
        let made = format!(
            "Made at {} by tole {}. Times are UTC.",
            jiff::Timestamp::now().strftime("%F %H:%M"),
            env!("CARGO_PKG_VERSION")
        );
        let overview = Overview { title: title(period), made, sections, damage: damage.clone() };
        Ok(Partial { found: overview, missing: damage })
    }
}

impl Section {
    fn add(&mut self, cells: Vec<Value>) {
        self.count += 1;
        for (total, cell) in self.totals.iter_mut().zip(&cells) {
            *total += cell.as_f64().unwrap_or(0.0);
        }
        if self.rows.len() < ROWS_MAX {
            self.rows.push(cells);
        }
    }

    pub(super) fn total(&self, column: &str) -> f64 {
        let place = self.columns.iter().position(|name| name == column);
        place.map_or(0.0, |place| self.totals[place])
    }
}

impl Overview {
    /// The main figures, each with its label, and whether it calls for a look.
    pub(super) fn figures(&self) -> Vec<(String, &'static str, bool)> {
        let section = |title| self.sections.iter().find(|section| section.title == title);
        let count = |title| section(title).map_or(0, |section| section.count);
        let total = |title, column| section(title).map_or(0.0, |section| section.total(column));
        let attention = self.sections.iter().filter(|section| section.group == Group::Attention);
        let flagged = attention.map(|section| section.count).sum::<usize>() + self.damage.len();
        let cost = match total("By day", "unpriced") {
            0.0 => format!("{:.2}", total("By day", "cost")),
            unpriced if unpriced == total("By day", "requests") => "unknown".to_owned(),
            _ => format!("{:.2} + ?", total("By day", "cost")),
        };
        vec![
            (flagged.to_string(), "to look at", flagged > 0),
            (count("Sessions").to_string(), "sessions", false),
            (total("Commands run", "runs").to_string(), "commands", false),
            (count("Files changed").to_string(), "files changed", false),
            (total("By day", "tokens").to_string(), "tokens", false),
            (cost, "cost", false),
        ]
    }
}

pub(super) fn text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.trim_end().replace('\n', " ⏎ "),
        other => other.to_string(),
    }
}

fn title(period: &Period) -> String {
    let minute = |time: &str| time.get(..16).map(|time| time.replace('T', " "));
    match (minute(period.since()), minute(period.until())) {
        (None, None) => "tole: all sessions".to_owned(),
        (Some(since), None) => format!("tole: since {since} UTC"),
        (None, Some(until)) => format!("tole: until {until} UTC"),
        (Some(since), Some(until)) => format!("tole: {since} to {until} UTC"),
    }
}
