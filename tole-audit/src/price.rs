//! What a model's tokens cost.

use serde::{Deserialize, Serialize};

/// What a million tokens of one model cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// Of input.
    pub input: f64,
    /// Of output.
    pub output: f64,
    /// Of input from the server's cache. Without it, cached input costs as much as any.
    #[serde(default)]
    pub cached: Option<f64>,
}

impl Price {
    /// These prices for a million tokens.
    pub fn new(input: f64, output: f64, cached: Option<f64>) -> Self {
        Self { input, output, cached }
    }

    /// What these tokens cost. `cached` is the part of `input` that came from the cache.
    pub fn cost(&self, input: f64, output: f64, cached: f64) -> f64 {
        let cached = cached.min(input);
        let cached_price = self.cached.unwrap_or(self.input);
        ((input - cached) * self.input + cached * cached_price + output * self.output) / 1e6
    }
}
