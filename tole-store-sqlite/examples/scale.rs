//! Times the store on a database of 10,000 sessions and a million entries, or on a fraction of
//! that: `cargo run --release -p tole-store-sqlite --example scale [DIVISOR]`.
#![allow(clippy::unwrap_used)]

use std::time::{Instant, SystemTime};

use tole_core::{
    Outcome, Removal, Reply, Scribe, ScriptedProvider, Session, SessionId, Store, payload::User,
    timestamp,
};
use tole_store_sqlite::SqliteStore;

fn main() {
    let divisor: usize = std::env::args().nth(1).map_or(1, |text| text.parse().unwrap());
    let (sessions, turns) = (10_000 / divisor, 323_334 / divisor);
    let folder = tempfile::tempdir().unwrap();
    // A new store each time, as a new process would have.
    let store = || SqliteStore::new(folder.path().join("tole.db"));
    let shared = store();
    let small: Vec<_> = (0..sessions).map(|_| import(&shared, 1)).collect();
    drop(shared);

    println!("| Work | Time |\n|---|---|");
    let large = timed(&format!("Import {} entries", 3 * turns), || import(&store(), turns));
    timed(&format!("List {sessions} sessions"), || store().list().unwrap());
    timed("Open the imported session, and read its newest entries", || {
        tole_core::Branch::new(&*store().open(large).unwrap()).take(100).count()
    });
    timed("A hundred new sessions of one turn, each on a new connection", || {
        for _ in 0..100 {
            let model = ScriptedProvider::new([Reply::text("Hello.")]);
            Session::builder().provider(model).draft(&store()).unwrap().send("Hi").unwrap();
        }
    });
    let removal =
        Removal { id: small[0], at: timestamp(SystemTime::now()), hash: None, moved_to: None };
    let megabytes = std::fs::metadata(store().path()).unwrap().len() / 1_000_000;
    timed(&format!("Remove a session from {megabytes} MB"), || store().remove(&removal).unwrap());
}

fn import(store: &SqliteStore, turns: usize) -> SessionId {
    let (id, now) = (SessionId::generate(), SystemTime::now());
    let mut scribe = Scribe::new(store, id).unwrap();
    for turn in 0..turns {
        scribe
            .write(now, User::new(format!("Question {turn}: what does this function do?")))
            .unwrap();
        scribe.write(now, Reply::text("It adds two numbers. ".repeat(10))).unwrap();
        scribe.end_turn(now, Outcome::Done).unwrap();
    }
    scribe.finish().unwrap();
    id
}

fn timed<T>(work: &str, run: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = run();
    println!("| {work} | {:.1?} |", began.elapsed());
    result
}
