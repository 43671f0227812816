//! The quiet line after a turn.

use std::fmt;

/// What a turn came to, in a line. Whatever is not known is left out.
///
/// ```
/// let summary = tole_terminal::TurnSummary::new().files_changed(2).window(15_000, 128_000);
/// assert_eq!(summary.cost(0.01324).to_string(), "2 files changed · window 12% full · cost 0.0132");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct TurnSummary {
    files_changed: usize,
    window_percent: Option<u64>,
    cost: Option<f64>,
}

impl TurnSummary {
    /// A summary that says nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many files the turn changed.
    pub fn files_changed(self, files_changed: usize) -> Self {
        Self { files_changed, ..self }
    }

    /// How much of the model's window the conversation takes.
    pub fn window(self, used_tokens: u64, window_tokens: u64) -> Self {
        let percent = || used_tokens.saturating_mul(100).div_ceil(window_tokens);
        Self { window_percent: (window_tokens > 0).then(percent), ..self }
    }

    /// What the turn cost, in the currency of the prices.
    pub fn cost(self, cost: f64) -> Self {
        Self { cost: Some(cost), ..self }
    }
}

impl fmt::Display for TurnSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = match self.files_changed {
            0 => None,
            1 => Some("1 file changed".to_owned()),
            count => Some(format!("{count} files changed")),
        };
        let window = self.window_percent.map(|percent| format!("window {percent}% full"));
        let cost = self.cost.map(|cost| match cost {
            0.0 | 0.0001.. => format!("cost {cost:.4}"),
            _ => "cost under 0.0001".to_owned(),
        });
        f.write_str(&[files, window, cost].into_iter().flatten().collect::<Vec<_>>().join(" · "))
    }
}
