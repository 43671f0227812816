//! Speed, held by counts of flushes and reads.

use serde_json::{Value, json};
use tole_core::{
    Direction,
    Durability::{Flushed, Written},
    Limit, Output, Permit, Plan, Policy, Reply, Risk, ScriptedProvider, Session, SessionBuilder,
    SessionId, Store, Tool, ToolContext, ToolError, ToolSpec,
};
use tole_crash::{
    Flush::{Claim, Commit, Draft, Placed},
    disk::{Medium, SimDisk},
};

use crate::{ID, append, store_on};

struct Step(ToolSpec);

impl Tool for Step {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        Ok(Plan::new(serde_json::from_value(arguments["risk"].clone())?, "step", ""))
    }

    fn run(&self, _: &Permit<'_>, _: &ToolContext<'_>) -> Result<Output, ToolError> {
        Ok(Output::ok("done"))
    }
}

/// A session whose turn takes these steps.
fn stepping(steps: &[Risk]) -> SessionBuilder {
    let calls = steps.iter().map(|risk| Reply::call("step", json!({"risk": risk})));
    Session::builder()
        .provider(ScriptedProvider::new(calls.chain([Reply::text("Done.")])))
        .tool(Step(ToolSpec::new("step", "", json!({}))))
        .policy(Policy::new().yes())
}

#[test]
fn a_turn_takes_two_flushes_and_one_more_for_each_write_step() {
    let disk = SimDisk::new(Medium::default(), 0);
    let store = store_on(&disk);
    let id = stepping(&[]).create(&store).unwrap().id();
    let flushes = |session: Result<Session, _>| {
        session.unwrap().send("Go").unwrap();
        disk.take_flushes()
    };
    disk.take_flushes();

    assert_eq!(flushes(stepping(&[]).open(&store, id)), [Commit; 2]);
    assert_eq!(flushes(stepping(&[Risk::ReadOnly; 5]).open(&store, id)), [Commit; 2]);
    assert_eq!(flushes(stepping(&[Risk::Write; 3]).open(&store, id)), [Commit; 5]);
    assert_eq!(flushes(stepping(&[]).draft(&store)), [Draft, Placed, Commit]);
    assert_eq!(flushes(stepping(&[]).name("a").draft(&store)), [Claim, Draft, Placed, Commit]);
}

#[test]
fn opening_and_seeking_read_little_of_a_long_session() {
    let disk = SimDisk::new(Medium::default(), 0);
    let store = store_on(&disk);
    let mut storage = store.create(ID).unwrap();
    let text = "words ".repeat(150);
    for number in 1..=4000 {
        append(&mut *storage, &text, if number % 500 == 0 { Flushed } else { Written });
    }
    let bytes_read = |work: &dyn Fn()| {
        disk.take_reads();
        work();
        disk.take_reads().1
    };
    for _ in ["as written", "compacted"] {
        assert!(disk.medium().file(&store.path(ID)).unwrap().len() > 4 << 20);
        let opening = bytes_read(&|| assert_eq!(store.read(ID).unwrap().head().seq, 4000));
        assert!(opening < 256 << 10, "{opening}");
        let one = Limit { count: 1, bytes: 1 };
        let seek =
            || assert_eq!(storage.entries(1234, Direction::Forward, one).unwrap()[0].seq, 1234);
        let seeking = bytes_read(&seek);
        assert!(seeking < 1 << 20, "{seeking}");
        storage.compact().unwrap();
    }
    drop(storage);
    assert!(bytes_read(&|| drop(store.open(ID).unwrap())) < 256 << 10);
}

#[test]
fn listing_and_naming_do_not_open_every_log() {
    let disk = SimDisk::new(Medium::default(), 0);
    let store = store_on(&disk);
    let create =
        |number| Session::builder().name(format!("s{number}")).create(&store).unwrap().id();
    let ids: Vec<SessionId> = (0..200).map(create).collect();
    let listed = store.list().unwrap();
    disk.take_reads();

    assert_eq!(store.list().unwrap(), listed);
    assert_eq!(disk.take_reads().0, 1);
    assert_eq!(store.named("s77").unwrap(), Some(ids[77]));
    assert_eq!(disk.take_reads().0, 2);
    assert_eq!(store.named("absent").unwrap(), None);
    assert_eq!(disk.take_reads().0, 1);
    stepping(&[]).draft(&store).unwrap().send("Go").unwrap();
    assert_eq!(disk.take_reads().0, 2);
    assert_eq!(store.list().unwrap().len(), 201);
    assert_eq!(disk.take_reads().0, 2);
}
