//! Many seeds, on every core.

use std::{
    panic,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use crate::{Sabotage, Tally, Violation};

/// [`jsonl::run`](crate::jsonl::run) or [`sqlite::run`](crate::sqlite::run).
pub type Run = fn(u64, Option<Sabotage>) -> Result<Tally, Violation>;

/// Runs the seeds from `first_seed` on, until `points` crashes have been checked. An error gives
/// the seed that broke a promise or panicked.
pub fn soak(run: Run, points: u64, first_seed: u64) -> Result<Tally, (u64, Violation)> {
    let next_seed = AtomicU64::new(first_seed);
    let left = AtomicU64::new(points);
    let work = || {
        let mut total = Tally::default();
        while left.load(Relaxed) > 0 {
            let seed = next_seed.fetch_add(1, Relaxed);
            let tally = panic::catch_unwind(|| run(seed, None))
                .unwrap_or_else(|_| Err(format!("seed {seed} panicked")))
                .inspect_err(|_| left.store(0, Relaxed))
                .map_err(|violation| (seed, violation))?;
            left.update(Relaxed, Relaxed, |left| left.saturating_sub(tally.points));
            total.add(tally);
            total.note("seeds");
        }
        Ok(total)
    };
    // A replay asks for one point, and must run its seed alone.
    let cores = if points > 1 { thread::available_parallelism().map_or(1, usize::from) } else { 1 };
    thread::scope(|scope| {
        let mut total = Tally::default();
        for thread in (0..cores).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            total.add(thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
        }
        Ok(total)
    })
}
