//! Long sessions: one more turn, the tail of the log, the list, and `verify`.

use std::time::SystemTime;

use tole_core::{
    Outcome, Reply, Scribe, SessionId, Store,
    payload::{Notice, User},
};
use tole_store_jsonl::JsonlStore;
use tole_store_sqlite::SqliteStore;

use crate::{
    bench::{Bench, Cost, Job, STORES, race, table},
    error::Result,
    peers,
};

const TURN: [&str; 4] = ["run", "--session", "long", "hi"];

fn text(number: usize) -> String {
    format!(
        "Message {number} is about as long as a sentence that somebody might type, or be told in reply."
    )
}

/// tole, with a session named `long` of three entries a turn.
fn session(bench: &Bench, store: &str, turns: usize) -> Result<Job> {
    let job = bench.tole(store)?;
    let home = job.home.join("tole");
    let store: Box<dyn Store> = match store {
        "jsonl" => Box::new(JsonlStore::new(home)),
        _ => Box::new(SqliteStore::new(home.join("tole.db"))),
    };
    let mut scribe = Scribe::new(&*store, SessionId::generate())?;
    let now = SystemTime::now();
    scribe.write(now, Notice::Renamed { name: "long".into() })?;
    for turn in 0..turns {
        scribe.write(now, User::new(text(2 * turn)))?;
        scribe.write(now, Reply::text(text(2 * turn + 1)))?;
        scribe.end_turn(now, Outcome::Done)?;
    }
    scribe.finish()?;
    Ok(job)
}

pub(crate) fn run(bench: &Bench) -> Result {
    beside_peers(bench)?;
    table(
        "A million entries",
        "Command | Store | CPU ms at 2,000 | at 1,000,000 | Ratio | Peak MB",
    );
    let mut huge = Vec::new();
    for store in STORES {
        let both = [session(bench, store, 2_000 / 3)?, session(bench, store, 1_000_000 / 3)?];
        for words in [&TURN[..], &["log", "long", "--tail", "20"], &["sessions"]] {
            let costs = race(&both.clone().map(|job| job.args(words)), 21)?;
            let short = costs[0].cpu_ms;
            let long = costs[1].cpu_ms;
            let peak = costs[1].megabytes;
            let ratio = long / short;
            println!(
                "| `{}` | {store} | {short:.1} | {long:.1} | {ratio:.2} | {peak:.1} |",
                words[0]
            );
        }
        huge.push(both[1].clone());
    }

    table(
        "Verifying a million entries",
        "Store | MB stored | CPU ms | sha256sum | Ratio | Peak MB",
    );
    for (store, job) in STORES.into_iter().zip(huge) {
        let file = job.files("tole/sessions").ok().and_then(|mut files| files.pop());
        let file = file.unwrap_or_else(|| job.home.join("tole/tole.db"));
        let size = file.metadata()?.len() as f64 / 1e6;
        let costs = race(&[job.args(["verify", "long"]), bench.job("sha256sum")?.args([file])], 3)?;
        let ours = costs[0].cpu_ms;
        let theirs = costs[1].cpu_ms;
        let peak = costs[0].megabytes;
        println!(
            "| {store} | {size:.0} | {ours:.0} | {theirs:.0} | {:.2} | {peak:.1} |",
            ours / theirs
        );
    }
    Ok(())
}

fn beside_peers(bench: &Bench) -> Result {
    table("One more turn after 100,000 messages", "Program | CPU ms | Peak MB | Request kB");
    let show = |name: &str, cost: Cost, sent: &[String]| {
        let kilobytes = sent.concat().len() / 1000;
        println!("| {name} | {:.1} | {:.1} | {kilobytes} |", cost.cpu_ms, cost.megabytes);
    };
    let mut jobs = Vec::new();
    for store in STORES {
        let first = session(bench, store, 50_000)?.args(TURN).once()?;
        let job = session(bench, store, 50_000)?.args(TURN);
        show(
            &format!("tole, {store}: the one turn that summarizes"),
            first,
            &bench.requests_of(&job)?,
        );
        jobs.push((format!("tole, {store}"), job));
    }
    let messages: Vec<_> = (0..100_000).map(|n| (["user", "assistant"][n % 2], text(n))).collect();
    let peers = peers::continuing(bench, &messages)?;
    jobs.extend(peers.into_iter().map(|(name, job)| (name, job.args(["hi"]))));
    for (name, job) in jobs {
        show(&name, race(std::slice::from_ref(&job), 21)?[0], &bench.requests_of(&job)?);
    }
    Ok(())
}
