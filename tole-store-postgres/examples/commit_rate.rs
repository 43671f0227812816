//! Commits a second from 1, 8 and 64 sessions at once, beside plain inserts of the same rows, on a
//! server that it starts itself.
//!
//! A plain insert is one prepared statement for each commit, into a table with only a primary key,
//! flushed where the commit is. SQLite's rate for the same commits is shown too.
#![allow(clippy::unwrap_used)]

#[path = "../tests/it/server.rs"]
mod server;

use std::{sync::Barrier, thread, time::Instant};

use postgres::{Client, NoTls};
use serde_json::{Value, json};
use tole_core::{
    Commit, Digest, Direction, Durability, Entry, FnTool, Head, Limit, MemoryStore, Policy, Record,
    Removal, Reply, Risk, ScriptedProvider, Seq, Session, SessionId, SessionInfo, Storage,
    StorageError, Store,
};
use tole_store_postgres::PostgresStore;
use tole_store_sqlite::SqliteStore;

const TURNS_IN_ALL: usize = 1280;
const ROUNDS: usize = 3;

type Commits = Vec<(Commit, Durability)>;

fn main() {
    let Some(server) = server::Server::start() else { return };
    let url = server.url();
    let store = PostgresStore::new(&server.url()).unwrap();
    let sqlite = SqliteStore::new(server.path("tole.db"));
    drop(store.create(SessionId::generate()).unwrap());
    server.psql("CREATE TABLE plain (LIKE entries, PRIMARY KEY (session, seq))");

    println!("| Sessions | Plain inserts | PostgreSQL store | Ratio | SQLite store |");
    println!("|---|---|---|---|---|");
    for sessions in [1, 8, 64] {
        let commits = conversation(TURNS_IN_ALL / sessions);
        let mut rates = [vec![], vec![], vec![]];
        for _ in 0..ROUNDS {
            rates[0].push(rate(sessions, &commits, || plain_inserts(&url)));
            rates[1].push(rate(sessions, &commits, || appends(&store)));
            rates[2].push(rate(sessions, &commits, || appends(&sqlite)));
        }
        let [plain, ours, local] = rates.map(|mut rates| {
            rates.sort_by(f64::total_cmp);
            rates[ROUNDS / 2]
        });
        println!("| {sessions} | {plain:.0} | {ours:.0} | {:.2} | {local:.0} |", ours / plain);
    }
}

/// Connecting is not timed.
fn rate<W: FnMut(&Commit, Durability)>(
    sessions: usize,
    commits: &Commits,
    connect: impl Fn() -> W + Sync,
) -> f64 {
    let line = Barrier::new(sessions + 1);
    thread::scope(|scope| {
        for _ in 0..sessions {
            scope.spawn(|| {
                let mut write = connect();
                line.wait();
                commits.iter().for_each(|(commit, durability)| write(commit, *durability));
                line.wait();
            });
        }
        line.wait();
        let began = Instant::now();
        line.wait();
        (sessions * commits.len()) as f64 / began.elapsed().as_secs_f64()
    })
}

fn appends(store: &dyn Store) -> impl FnMut(&Commit, Durability) + use<> {
    let mut storage = store.create(SessionId::generate()).unwrap();
    move |commit, durability| storage.append(commit, durability).unwrap()
}

fn plain_inserts(url: &str) -> impl FnMut(&Commit, Durability) + use<> {
    let mut client = Client::connect(url, NoTls).unwrap();
    let session = SessionId::generate().to_string();
    let insert = "INSERT INTO plain SELECT $1, * FROM unnest($2::bigint[], $3::text[], $4::text[],
        $5::text[], $6::text[], $7::text[], $8::text[]) RETURNING set_config('synchronous_commit', $9, true)";
    let insert = client.prepare(insert).unwrap();
    move |commit, durability| {
        let column = |of: fn(&Entry) -> String| commit.entries.iter().map(of).collect::<Vec<_>>();
        let seqs: Vec<_> = commit.entries.iter().map(|entry| entry.seq.cast_signed()).collect();
        let id = column(|e| e.id.to_string());
        let hash = column(|e| e.hash.to_string());
        let parent = column(|e| e.parent.map(|parent| parent.to_string()).unwrap_or_default());
        let at = column(|e| e.at.clone());
        let kind = column(|e| e.kind.clone());
        let payload = column(|e| e.payload.as_str().to_owned());
        let flush = if durability == Durability::Flushed { "on" } else { "off" };
        client
            .execute(&insert, &[&session, &seqs, &id, &parent, &at, &kind, &payload, &hash, &flush])
            .unwrap();
    }
}

/// The commits of real turns: a message, a read, a change and an answer each.
fn conversation(turns: usize) -> Commits {
    let tool = |name, risk| {
        FnTool::new(name, "", risk, |_: Value, _| Ok("A line of output.\n".repeat(30)))
    };
    let replies = [
        Reply::call("look", json!({"path": "a"})),
        Reply::call("change", json!({"path": "a"})),
        Reply::text("Done. ".repeat(50)),
    ];
    let (sender, receiver) = std::sync::mpsc::channel();
    let mut limits = tole_core::Limits::default();
    limits.window_tokens = Some(u64::from(u32::MAX));
    let mut session = Session::builder()
        .tool(tool("look", Risk::ReadOnly))
        .tool(tool("change", Risk::Write))
        .policy(Policy::new().yes())
        .limits(limits)
        .provider(ScriptedProvider::new(replies.iter().cycle().take(3 * turns).cloned()))
        .create(&Tap(sender))
        .unwrap();
    for _ in 0..turns {
        session.send("Please look at the file, and then change it.").unwrap();
    }
    receiver.try_iter().collect()
}

type Sender = std::sync::mpsc::Sender<(Commit, Durability)>;

/// A store for one new session, which passes each commit on.
struct Tap(Sender);
struct Tapped(Box<dyn Storage>, Sender);

impl Store for Tap {
    fn kind(&self) -> &str {
        "tap"
    }
    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        Ok(Box::new(Tapped(MemoryStore::new().create(id)?, self.0.clone())))
    }
    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        Err(StorageError::NotFound(id.to_string()))
    }
    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError> {
        Err(StorageError::NotFound(id.to_string()))
    }
    fn list(&self) -> Result<Vec<SessionInfo>, StorageError> {
        Ok(Vec::new())
    }
    fn remove(&self, removal: &Removal) -> Result<(), StorageError> {
        Err(StorageError::NotFound(removal.id.to_string()))
    }
    fn removals(&self) -> Result<Vec<Removal>, StorageError> {
        Ok(Vec::new())
    }
}

impl Record for Tapped {
    fn head(&self) -> &Head {
        self.0.head()
    }
    fn entries(
        &self,
        from: Seq,
        direction: Direction,
        limit: Limit,
    ) -> Result<Vec<Entry>, StorageError> {
        self.0.entries(from, direction, limit)
    }
    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.0.blob(digest)
    }
}

impl Storage for Tapped {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<(), StorageError> {
        self.1.send((commit.clone(), durability)).unwrap();
        self.0.append(commit, durability)
    }
    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, StorageError> {
        self.0.put_blob(bytes)
    }
}
