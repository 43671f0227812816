//! Runs the crash simulation on every core until enough crashes have been checked.

use std::{env, process::ExitCode, time::Instant};

use tole_crash::{Run, jsonl, soak, sqlite};

const USAGE: &str = "usage: tole-crash jsonl|sqlite POINTS [FIRST_SEED]";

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
    let began = Instant::now();
    let total = match soak(run, wanted, first_seed) {
        Ok(total) => total,
        Err((seed, violation)) => {
            eprintln!("{violation}\nreplay with: tole-crash {} 1 {seed}", arguments[0]);
            return ExitCode::FAILURE;
        }
    };
    for (what, count) in &total.seen {
        println!("{count:>10}  {what}");
    }
    let seconds = began.elapsed().as_secs_f64();
    println!("{} crash points in {seconds:.1} s: every invariant held", total.points);
    ExitCode::SUCCESS
}
