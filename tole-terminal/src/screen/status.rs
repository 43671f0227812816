//! The spinner, and what it says.

use std::time::{Duration, Instant};

const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
/// The time between frames.
pub(super) const TICK: Duration = Duration::from_millis(100);

/// What is being waited for.
pub(super) struct Status {
    pub(super) label: String,
    since: Instant,
    /// It stays hidden for this long, so that quick work does not flicker.
    delay: Duration,
    countdown: Duration,
}

impl Status {
    pub(super) fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), since: Instant::now(), delay: TICK, countdown: Duration::ZERO }
    }

    /// A pause in the middle of a reply.
    pub(super) fn pause() -> Self {
        Self { delay: Duration::from_secs(1), ..Self::new("") }
    }

    pub(super) fn retry_in(wait: Duration) -> Self {
        Self { countdown: wait, ..Self::new("waiting for the model") }
    }

    pub(super) fn text(&self) -> Option<String> {
        let elapsed = self.since.elapsed();
        let frame = FRAMES[(elapsed.as_millis() / TICK.as_millis()) as usize % FRAMES.len()];
        (elapsed >= self.delay).then(|| match elapsed.checked_sub(self.countdown) {
            Some(waited) => format!("{frame} {} s {}", waited.as_secs(), self.label),
            None => {
                let left = (self.countdown - elapsed).as_secs_f64().ceil();
                format!("{frame} trying again in {left} s")
            }
        })
    }
}
