//! What is flushed, and what happens when the store refuses.

use std::sync::{Arc, Mutex};

use tole_core::*;

use crate::rig::{Rig, call, on};

/// Notes the last kind of each flushed commit, and refuses any commit that holds `refused`.
#[derive(Clone, Default)]
struct Watch {
    flushed: Arc<Mutex<Vec<String>>>,
    registers_written: Arc<Mutex<usize>>,
    refused: &'static str,
}

struct Watched<T>(T, Watch);

impl Store for Watched<MemoryStore> {
    fn kind(&self) -> &str {
        "watched"
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        Ok(Box::new(Watched(self.0.create(id)?, self.1.clone())))
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        self.0.open(id)
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError> {
        self.0.read(id)
    }

    fn list(&self) -> Result<Vec<SessionInfo>, StorageError> {
        self.0.list()
    }

    fn remove(&self, removal: &Removal) -> Result<(), StorageError> {
        self.0.remove(removal)
    }

    fn removals(&self) -> Result<Vec<Removal>, StorageError> {
        self.0.removals()
    }
}

impl Record for Watched<Box<dyn Storage>> {
    fn head(&self) -> &Head {
        self.0.head()
    }

    fn entries(&self, from: Seq, way: Direction, limit: Limit) -> Result<Vec<Entry>, StorageError> {
        self.0.entries(from, way, limit)
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.0.blob(digest)
    }
}

impl Storage for Watched<Box<dyn Storage>> {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<(), StorageError> {
        if commit.entries.iter().any(|entry| entry.kind == self.1.refused) {
            return Err(StorageError::Stopped);
        }
        if durability == Durability::Flushed {
            self.1.flushed.lock().unwrap().extend(commit.entries.last().map(|e| e.kind.clone()));
        }
        *self.1.registers_written.lock().unwrap() += commit.set.len() + commit.delete.len();
        self.0.append(commit, durability)
    }

    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, StorageError> {
        self.0.put_blob(bytes)
    }
}

#[test]
fn a_turn_flushes_its_message_the_start_of_each_effect_and_its_end() {
    let rig = Rig::new([call("look", "a").and_call("change", on("b")).and_call("erase", on("c"))]);
    let store = Watched(rig.store.clone(), Watch::default());
    let builder = rig.builder().approver(|_: &Question| Answer::Yes);
    builder.draft(&store).unwrap().send("go").unwrap();

    let flushed = store.1.flushed.lock().unwrap();
    assert_eq!(*flushed, ["user", "tool_started", "tool_started", "turn_end"]);
}

#[test]
fn nothing_is_done_that_could_not_be_recorded_first() {
    for (refused, requests, ran) in
        [("user", 0, 0), ("assistant", 1, 0), ("tool_started", 1, 0), ("tool_result", 1, 1)]
    {
        let rig = Rig::new([call("change", "a").and_call("change", on("b"))]);
        let store = Watched(rig.store.clone(), Watch { refused, ..Watch::default() });
        let mut session = rig.builder().policy(Policy::new().yes()).create(&store).unwrap();

        assert!(matches!(session.send("go"), Err(Error::Storage(StorageError::Stopped))));
        assert_eq!((rig.requests().len(), rig.ran().len()), (requests, ran), "{refused}");
    }
}

#[test]
fn a_steer_and_a_parked_question_are_flushed() {
    let rig = Rig::new([call("erase", "a")]);
    let store = Watched(rig.store.clone(), Watch::default());
    let mut session = rig.builder().approver(|_: &Question| Answer::Park).draft(&store).unwrap();
    session.steering().send("and this").unwrap();
    session.send("go").unwrap_err();
    assert_eq!(*store.1.flushed.lock().unwrap(), ["user", "event", "user", "event"]);
}

#[test]
fn each_call_of_a_large_batch_writes_as_much_as_one_of_a_small_batch() {
    let registers_written = |calls| {
        let reply = (0..calls).fold(Reply::default(), |reply, _| reply.and_call("look", on("a")));
        let rig = Rig::new([reply]);
        let store = Watched(rig.store.clone(), Watch::default());
        rig.builder().create(&store).unwrap().send("go").unwrap();
        assert_eq!(rig.ran().len(), calls);
        *store.1.registers_written.lock().unwrap()
    };
    assert_eq!(
        registers_written(1024) - registers_written(524),
        500 * 5,
        "three for its stage, two for the tip"
    );
}
