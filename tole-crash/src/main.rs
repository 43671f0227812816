//! Runs the crash simulation on every core until enough crashes have been checked.

use std::{
    env,
    process::ExitCode,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
    time::Instant,
};

use tole_crash::{Sabotage, Tally, Violation, jsonl, sqlite};

const USAGE: &str = "usage: tole-crash jsonl|sqlite POINTS [FIRST_SEED]";

type Run = fn(u64, Option<Sabotage>) -> Result<Tally, Violation>;

fn parse(arguments: &[String]) -> Option<(Run, u64, u64)> {
    let (store, points, seed) = match arguments {
        [store, points] => (store, points, 0),
        [store, points, seed] => (store, points, seed.parse().ok()?),
        _ => return None,
    };
    let run: Run = match store.as_str() {
        "jsonl" => jsonl::run,
        "sqlite" => sqlite::run,
        _ => return None,
    };
    Some((run, points.parse().ok()?, seed))
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let Some((run, wanted, first_seed)) = parse(&arguments) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let (seed, points) = (AtomicU64::new(first_seed), AtomicU64::new(0));
    let (failed, began) = (AtomicBool::new(false), Instant::now());
    let work = || {
        let mut total = Tally::default();
        while points.load(Relaxed) < wanted && !failed.load(Relaxed) {
            let seed = seed.fetch_add(1, Relaxed);
            match run(seed, None) {
                Ok(tally) => {
                    points.fetch_add(tally.points, Relaxed);
                    total.add(tally);
                }
                Err(violation) => {
                    eprintln!("{violation}\nreplay with: tole-crash {} 1 {seed}", arguments[0]);
                    failed.store(true, Relaxed);
                }
            }
        }
        total
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut total = Tally::default();
    thread::scope(|scope| {
        // A replay asks for one point, and must run its seed alone.
        let threads = (0..cores).take(if wanted > 1 { cores } else { 1 });
        for thread in threads.map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            match thread.join() {
                Ok(tally) => total.add(tally),
                Err(_) => failed.store(true, Relaxed),
            }
        }
    });
    if failed.into_inner() {
        return ExitCode::FAILURE;
    }
    for (what, count) in &total.seen {
        println!("{count:>10}  {what}");
    }
    let (seeds, seconds) =
        (seed.into_inner().wrapping_sub(first_seed), began.elapsed().as_secs_f64());
    println!(
        "{} crash points from {seeds} seeds in {seconds:.1} s: every invariant held",
        total.points
    );
    ExitCode::SUCCESS
}
