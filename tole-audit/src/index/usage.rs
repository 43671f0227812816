//! Tokens and what they cost.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sql::Sql;
use crate::{error::Error, partial::Partial, period::Period, price::Price};

/// What to add tokens up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UsageBy {
    /// The day, in UTC.
    Day,
    /// The model.
    Model,
    /// The session's id.
    Session,
}

/// The requests of one day, model or session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UsageRow {
    /// The day, the model or the session's id.
    pub key: String,
    /// How many requests had their tokens reported.
    pub requests: u64,
    /// Tokens sent, the cached ones included.
    pub input_tokens: u64,
    /// Tokens received.
    pub output_tokens: u64,
    /// The part of the input that came from the server's cache.
    pub cached_tokens: u64,
    /// The cost of the requests whose cost is known; `None` if there is no such request.
    pub cost: Option<f64>,
    /// How many requests `cost` leaves out.
    pub unpriced_requests: u64,
}

impl UsageRow {
    /// Adds the figures of `other`.
    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cost = other.cost.map(|cost| cost + self.cost.unwrap_or(0.0)).or(self.cost);
        self.unpriced_requests += other.unpriced_requests;
    }
}

impl Sql {
    /// Adds up the `usage` view, in the order of the keys. A request costs what its server
    /// reported, or else what `prices` says of its model.
    pub fn usage(
        &self,
        by: UsageBy,
        period: &Period,
        prices: &BTreeMap<String, Price>,
    ) -> Result<Partial<Vec<UsageRow>>, Error> {
        let key = match by {
            UsageBy::Day => "substr(at, 1, 10)",
            UsageBy::Model => "model",
            UsageBy::Session => "session",
        };
        let query = format!(
            "SELECT {key}, model, count(*), total(input_tokens), total(output_tokens),
                 total(cached_tokens), sum(cost)
             FROM usage WHERE at >= '{}' AND at < '{}' GROUP BY 1, 2, cost IS NULL",
            period.since(),
            period.until()
        );
        let mut rows = BTreeMap::<String, UsageRow>::new();
        let read = self.query(&query)?.each_row(|cells| {
            let text = |i: usize| cells[i].as_str().unwrap_or("unknown");
            let [requests, input, output, cached] =
                [2, 3, 4, 5].map(|i| cells[i].as_f64().unwrap_or(0.0));
            let priced = || prices.get(text(1)).map(|price| price.cost(input, output, cached));
            let cost = Value::as_f64(&cells[6]).or_else(priced);
            let part = UsageRow {
                key: String::new(),
                requests: requests as u64,
                input_tokens: input as u64,
                output_tokens: output as u64,
                cached_tokens: cached as u64,
                cost,
                unpriced_requests: if cost.is_none() { requests as u64 } else { 0 },
            };
            rows.entry(text(0).to_owned()).or_default().add(&part);
            Ok(())
        });
        let missing = match read {
            Err(Error::Incomplete(missing)) => missing,
            read => read.map(|()| Vec::new())?,
        };
        let found = rows.into_iter().map(|(key, row)| UsageRow { key, ..row }).collect();
        Ok(Partial { found, missing })
    }
}
