//! A year of ticks, with sleeps, a clock that is set back, ticks at once and kills at every commit.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    thread,
};

use jiff::{SignedDuration, Timestamp, civil, tz::TimeZone};
use serde_json::{Value, json};
use tole::{
    Assistant, FnTool, Risk, Sessions, Settings,
    schedule::{Schedule, Task, Timetable, When},
    settings::Layer,
};
use tole_core::{
    Commit, Digest, Direction, Durability, Entries, Entry, Head, Limit, MemoryStore, Message,
    Record, Removal, Reply, ScriptedProvider, Seq, SessionId, SessionInfo, Storage, StorageError,
    Store,
};

/// Counts down, twice for each commit: before it and after it. From zero on, the process is dead.
type Fuse = Arc<AtomicI64>;

struct Mortal<T>(T, Fuse);

fn burn(fuse: &Fuse) -> Result<(), StorageError> {
    match fuse.fetch_sub(1, SeqCst) {
        ..=0 => Err(StorageError::Io { action: "live".into(), cause: io::Error::other("killed") }),
        _ => Ok(()),
    }
}

impl Store for Mortal<MemoryStore> {
    fn kind(&self) -> &str {
        "mortal"
    }
    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        Ok(Box::new(Mortal(self.0.create(id)?, self.1.clone())))
    }
    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        Ok(Box::new(Mortal(self.0.open(id)?, self.1.clone())))
    }
    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError> {
        self.0.read(id)
    }
    fn list(&self) -> Result<Vec<SessionInfo>, StorageError> {
        self.0.list()
    }
    fn named(&self, name: &str) -> Result<Option<SessionId>, StorageError> {
        self.0.named(name)
    }
    fn remove(&self, removal: &Removal) -> Result<(), StorageError> {
        self.0.remove(removal)
    }
    fn removals(&self) -> Result<Vec<Removal>, StorageError> {
        self.0.removals()
    }
}

impl Record for Mortal<Box<dyn Storage>> {
    fn head(&self) -> &Head {
        self.0.head()
    }
    fn entries(&self, from: Seq, to: Direction, limit: Limit) -> Result<Vec<Entry>, StorageError> {
        self.0.entries(from, to, limit)
    }
    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.0.blob(digest)
    }
}

impl Storage for Mortal<Box<dyn Storage>> {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<(), StorageError> {
        burn(&self.1)?;
        self.0.append(commit, durability)?;
        burn(&self.1)
    }
    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, StorageError> {
        self.0.put_blob(bytes)
    }
}

/// When a clock in `zone` first shows at least `time`, found by watching it a minute at a time.
fn watched(zone: &TimeZone, time: civil::DateTime) -> Timestamp {
    let mut instant = TimeZone::UTC.to_timestamp(time).unwrap() - SignedDuration::from_hours(13);
    while zone.to_datetime(instant) < time {
        instant += SignedDuration::from_mins(1);
    }
    instant
}

/// Each due time of a schedule, with its statuses in order and its last session.
fn rows(store: &dyn Store, name: &str) -> BTreeMap<Timestamp, (Vec<String>, Value)> {
    let record = store.read(store.named(&format!("schedule/{name}")).unwrap().unwrap()).unwrap();
    let mut rows = BTreeMap::<_, (Vec<_>, _)>::new();
    for entry in Entries::new(&*record, 0, Direction::Forward).map(Result::unwrap) {
        let line: Value = entry.payload.parse().unwrap();
        for due in line["due"].as_array().into_iter().flatten() {
            let row = rows.entry(due.as_str().unwrap().parse().unwrap()).or_default();
            row.0.push(line["status"].as_str().unwrap().to_owned());
            row.1 = line["session"].clone();
        }
    }
    rows
}

/// `time` is one that the zone's clock changes skip or repeat.
fn a_year_in(name: &str, year: i16, time: civil::Time, seed: u64) {
    let zone = TimeZone::get(name).unwrap();
    // In memory, the agenda's thousands of flushes cost nothing.
    let home = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let fuse = Fuse::new(i64::MAX.into());
    let store = Arc::new(Mortal(MemoryStore::new(), fuse.clone()));
    let sessions = Sessions::builder(home.path()).with_store(store.clone()).build().unwrap();
    let paid = Arc::new(Mutex::new(Vec::new()));
    let ledger = paid.clone();
    let pay =
        FnTool::new("pay", "Pays", Risk::Write, move |_: BTreeMap<String, String>, context| {
            ledger.lock().unwrap().push(json!(context.session()));
            Ok("paid")
        });
    let model = ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(Message::Tool { .. }) => Ok(Reply::text("Done.")),
        _ => Ok(Reply::call("pay", json!({}))),
    });
    let settings = Settings::new(home.path(), Layer::default()).unwrap();
    let assistant = Assistant::with_sessions(settings, sessions).bare().provider(model).tool(pay);

    let first_day = civil::date(year, 1, 1);
    let days = first_day.series(jiff::Span::new().days(1)).take_while(|day| day.year() == year);
    let expected: Vec<_> = days.map(|day| watched(&zone, day.to_datetime(time))).collect();
    let end = *expected.last().unwrap() + SignedDuration::from_mins(1);
    let mut now = expected[0] - SignedDuration::from_hours(1);
    let mut by_cron = When::default();
    by_cron.cron = Some(format!("{} {} * * *", time.minute(), time.hour()));
    let mut by_days = When::default();
    by_days.at = Some(first_day.to_datetime(time).to_string());
    by_days.every = Some("1d".into());
    let tasks = [
        ("pay", by_cron, Task::Prompt("Pay".into())),
        ("tea", by_days, Task::Remind("Tea".into())),
    ];
    for (schedule, mut when, task) in tasks {
        when.tz = Some(name.into());
        let mut schedule =
            Schedule::new(schedule, Timetable::new(&when, now).unwrap(), task, home.path());
        schedule.policy.yes = true;
        assistant.schedules().as_of(now).create(schedule).unwrap();
    }

    let mut rng = fastrand::Rng::with_seed(seed);
    let mut kills = 0;
    while now < end {
        let minutes = match rng.u32(..200) {
            0 => rng.i64(2 * 1440..8 * 1440),
            1..=4 => -rng.i64(0..2000),
            _ => rng.i64(60..800),
        };
        now = end.min(now + SignedDuration::from_mins(minutes));
        fuse.store(if rng.bool() { rng.i64(0..24) } else { i64::MAX }, SeqCst);
        thread::scope(|scope| {
            for _ in 0..rng.usize(1..=3) {
                scope.spawn(|| assistant.schedules().as_of(now).tick().unwrap());
            }
        });
        kills += u32::from(fuse.load(SeqCst) < 0);
    }
    fuse.store(i64::MAX, SeqCst);
    assert_eq!(assistant.schedules().as_of(end).tick().unwrap(), [""; 0]);

    let paid = paid.lock().unwrap();
    for schedule in ["pay", "tea"] {
        let rows = rows(&*store, schedule);
        assert_eq!(Vec::from_iter(rows.keys().copied()), expected, "{schedule}");
        for (due, (statuses, session)) in &rows {
            let (last, earlier) = statuses.split_last().unwrap();
            assert!(
                last != "running" && earlier.iter().all(|s| s == "running"),
                "{due}: {statuses:?}"
            );
            assert!(paid.iter().filter(|payer| *payer == session).count() <= 1, "{due}");
        }
        let count = |status| rows.values().filter(|row| row.0.last().unwrap() == status).count();
        assert!(count("done") > 150 && count("missed") > 0, "{} done", count("done"));
    }
    let runs: Vec<_> = rows(&*store, "pay").into_values().map(|row| row.1).collect();
    assert!(paid.iter().all(|payer| runs.contains(payer)));
    assert!(paid.len() > 150 && kills > 60, "{} payments, {kills} kills", paid.len());
}

#[test]
fn berlin() {
    a_year_in("Europe/Berlin", 2027, civil::time(2, 30, 0, 0), 1);
}

#[test]
fn lord_howe_whose_clock_moves_by_half_an_hour() {
    a_year_in("Australia/Lord_Howe", 2027, civil::time(2, 15, 0, 0), 2);
}

#[test]
fn sao_paulo_whose_clock_skipped_midnight() {
    a_year_in("America/Sao_Paulo", 2017, civil::time(0, 30, 0, 0), 3);
}
