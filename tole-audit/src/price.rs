//! What a model's tokens cost.

use serde::{Deserialize, Serialize};
use tole_core::Usage;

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
    /// Of input that is written to that cache. Without it, such input costs as much as any.
    #[serde(default)]
    pub cache_write: Option<f64>,
}

impl Price {
    /// These prices for a million tokens.
    pub fn new(input: f64, output: f64, cached: Option<f64>) -> Self {
        Self { input, output, cached, cache_write: None }
    }

    /// What one request costs.
    pub fn of(&self, usage: &Usage) -> f64 {
        let surcharge = self.cache_write.map_or(0.0, |price| price - self.input) / 1e6;
        let Usage { input_tokens, output_tokens, cached_tokens, cache_write_tokens, .. } = *usage;
        self.cost(input_tokens as f64, output_tokens as f64, cached_tokens as f64)
            + cache_write_tokens as f64 * surcharge
    }

    /// What these tokens cost. `cached` is the part of `input` that came from the cache.
    pub fn cost(&self, input: f64, output: f64, cached: f64) -> f64 {
        let cached = cached.min(input);
        let cached_price = self.cached.unwrap_or(self.input);
        ((input - cached) * self.input + cached * cached_price + output * self.output) / 1e6
    }
}
