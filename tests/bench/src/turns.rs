//! A whole turn, a ReadOnly step and a Write step.

use std::{env, path::PathBuf};

use crate::{
    bench::{Bench, Cost, Job, SLOW_MS, STORES, beside, race, table},
    chart,
    error::Result,
    peers,
};

const STEPS: usize = 20;
const ROUNDS: usize = 41;

/// One program's row.
struct Measured {
    name: String,
    cost: Cost,
    flushes: f64,
}

pub(crate) fn run(bench: &Bench) -> Result {
    let peers = peers::installed(bench)?;
    let turn = measure(bench, "hi", 0, &peers)?;
    show("One turn, no tool, whole process", &turn);
    let charted = turn.iter().filter(|row| !row.name.starts_with("baseline"));
    chart::save(charted.map(|row| (&*row.name, row.cost.cpu_ms)).collect())?;

    // A slow start varies by more than all the steps cost. The peers that start fast come first.
    let fast = turn[first_peer()..].iter().take_while(|row| row.cost.wall_ms < SLOW_MS).count();
    for (title, verb, peers) in
        [("A ReadOnly step", "read", &peers[..fast]), ("A Write step", "write", &[])]
    {
        let mut rows = measure(bench, &format!("{verb} {STEPS}"), STEPS, peers)?;
        for (row, base) in rows.iter_mut().zip(&turn) {
            row.cost.cpu_ms = (row.cost.cpu_ms - base.cost.cpu_ms) / STEPS as f64;
            row.cost.wall_ms = (row.cost.wall_ms - base.cost.wall_ms) / STEPS as f64;
            row.flushes = (row.flushes - base.flushes) / STEPS as f64;
        }
        show(title, &rows);
    }
    Ok(())
}

/// Another build of tole to compare with, such as the last release.
fn baseline() -> Option<PathBuf> {
    std::path::absolute(env::var_os("TOLE_BENCH_BASELINE")?).ok()
}

fn first_peer() -> usize {
    1 + STORES.len() * (1 + baseline().iter().count())
}

/// The floor, then tole and the baseline on each store, then the peers.
fn measure(
    bench: &Bench,
    message: &str,
    steps: usize,
    peers: &[(String, Job)],
) -> Result<Vec<Measured>> {
    let tole = |store| -> Result<Job> { Ok(bench.tole(store)?.args(["run", "--yes", message])) };
    let mut jobs = vec![("floor".to_owned(), floor(bench, &tole("jsonl")?, message)?)];
    for store in STORES {
        jobs.push((format!("tole, {store}"), tole(store)?));
    }
    if let Some(binary) = baseline() {
        for store in STORES {
            let job = bench.build_of_tole(binary.clone(), store)?.args(["run", "--yes", message]);
            jobs.push((format!("baseline, {store}"), job));
        }
    }
    jobs.extend(peers.iter().map(|(name, job)| (name.clone(), job.args([message]))));
    for (name, job) in &jobs {
        let made = bench.requests_of(job)?.len();
        if made != steps + 1 {
            return Err(format!("{name} made {made} requests for {steps} steps").into());
        }
    }
    let costs = race(&jobs.iter().map(|(_, job)| job.clone()).collect::<Vec<_>>(), ROUNDS)?;
    let row =
        |((name, job), cost): ((_, Job), _)| Ok(Measured { name, cost, flushes: job.flushes()? });
    jobs.into_iter().zip(costs).map(row).collect()
}

/// The floor, given the requests and the log of one run of tole.
fn floor(bench: &Bench, tole: &Job, message: &str) -> Result<Job> {
    let job = bench.job(beside("floor")?)?;
    let mut requests = Vec::new();
    for (number, body) in bench.requests_of(tole)?.iter().enumerate() {
        requests.push(job.write(&format!("request{number}"), body)?);
    }
    let log = tole.files("tole/sessions")?.pop().ok_or("tole wrote no log")?;
    let url = bench.mock.url();
    let job =
        job.args([url.trim_start_matches("http://").trim_end_matches("/v1"), "."]).args([log]);
    Ok(job.args([message.starts_with("write").to_string()]).args(requests))
}

fn show(title: &str, rows: &[Measured]) {
    table(title, "Program | CPU ms | × best peer | Wall ms | × floor | Peak MB | Flushes");
    let best_peer = rows[first_peer()..].iter().map(|row| row.cost.cpu_ms).reduce(f64::min);
    for Measured { name, cost: Cost { cpu_ms, wall_ms, megabytes }, flushes } in rows {
        let of_peer = best_peer.map_or("–".to_owned(), |best| format!("{:.2}", cpu_ms / best));
        let of_floor = wall_ms / rows[0].cost.wall_ms;
        println!(
            "| {name} | {cpu_ms:.2} | {of_peer} | {wall_ms:.2} | {of_floor:.2} | {megabytes:.1} | {flushes} |"
        );
    }
}
