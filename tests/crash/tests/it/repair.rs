//! Crashes that random lives seldom meet.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use fastrand::Rng;
use tole_core::{
    Digest, Direction,
    Durability::{Flushed, Written},
    Entries, Session, StorageError, Store,
};
use tole_crash::{
    Flush,
    disk::{Medium, Mishap, SimDisk},
    jsonl::HOME,
};
use tole_store_jsonl::{
    JsonlStore, STORAGE_VERSION,
    simulation::{Access, Disk, Tuning},
};

use crate::{ID, append, store_on};

/// A log whose second line of three was torn by a power cut.
fn torn_in_the_middle() -> Medium {
    let disk = SimDisk::new(Medium::default(), 0);
    let store = store_on(&disk);
    let mut storage = store.create(ID).unwrap();
    append(&mut *storage, "one", Flushed);
    let sealed = disk.stat(&store.path(ID)).unwrap().len;
    append(&mut *storage, "old", Written);
    append(&mut *storage, "old", Written);
    let file = disk.open(&store.path(ID), Access::Write).unwrap();
    file.write_at(&[0; 20], sealed + 20).unwrap();
    file.flush(Flush::Commit).unwrap();
    disk.medium()
}

fn is_chained(medium: Medium) -> bool {
    let record = store_on(&SimDisk::new(medium, 0)).read(ID).unwrap();
    let mut entries = Entries::new(&*record, 0, Direction::Forward).map(Result::unwrap);
    let follow = |hash, entry: tole_core::Entry| {
        (entry.hash_after(&hash) == entry.hash).then_some(entry.hash)
    };
    entries.try_fold(Digest::default(), follow).is_some()
}

/// Whether some power cut after a repair and a new line puts an old line behind the new one.
fn old_lines_return(disk: &SimDisk) -> bool {
    append(&mut *store_on(disk).open(ID).unwrap(), "new", Written);
    (0..100).any(|seed| {
        let mut medium = disk.medium();
        medium.cut_power(&mut Rng::with_seed(seed));
        !is_chained(medium)
    })
}

#[test]
fn the_flush_after_a_cut_is_missed_when_it_is_left_out() {
    let disk = SimDisk::new(torn_in_the_middle(), 0);
    disk.skip(Flush::Cut);
    assert!(old_lines_return(&disk));
}

#[test]
fn a_repair_killed_at_any_step_is_finished_and_reported_by_the_next_writer() {
    for steps in 0.. {
        let first = SimDisk::new(torn_in_the_middle(), 0);
        first.doom(steps, Mishap::Kill);
        let outlived = store_on(&first).open(ID).is_ok();
        let second = SimDisk::new(first.medium(), 0);
        assert!(!store_on(&second).open(ID).unwrap().repairs().is_empty(), "step {steps}");
        assert!(!old_lines_return(&SimDisk::new(first.medium(), 0)), "step {steps}");
        if outlived {
            assert!(steps > 5);
            break;
        }
    }
}

#[test]
fn a_migration_cut_at_any_step_leaves_the_old_form_or_the_new() {
    let old = SimDisk::new(Medium::default(), 0);
    let mut storage = store_on(&old).create(ID).unwrap();
    (0..5).for_each(|_| append(&mut *storage, "kept", Flushed));
    let head = storage.head().clone();
    let next = Tuning { version: STORAGE_VERSION + 1, ..Tuning::default() };
    let upgraded = |disk: &SimDisk| JsonlStore::simulated(disk.clone(), HOME, next);

    let disk = SimDisk::new(old.medium(), 0);
    let instants = Arc::new(Mutex::new(Vec::new()));
    let seen = instants.clone();
    disk.watch(move |medium| seen.lock().unwrap().push(medium.clone()));
    assert_eq!(*upgraded(&disk).read(ID).unwrap().head(), head);
    assert!(instants.lock().unwrap().is_empty(), "a reader migrates nothing");
    upgraded(&disk).open(ID).unwrap();

    let mut forms = std::collections::BTreeSet::new();
    for (medium, seed) in instants.lock().unwrap().iter().flat_map(|m| (0..10).map(move |s| (m, s)))
    {
        let mut medium = medium.clone();
        medium.cut_power(&mut Rng::with_seed(seed));
        let disk = SimDisk::new(medium, 0);
        forms.insert(match store_on(&disk).read(ID) {
            Ok(_) => STORAGE_VERSION,
            Err(StorageError::TooNew { found, .. }) => found,
            Err(error) => panic!("{error}"),
        });
        let storage = upgraded(&disk).open(ID).unwrap();
        assert_eq!(*storage.head(), head);
        assert_eq!(Entries::new(&*storage, 0, Direction::Forward).map(Result::unwrap).count(), 5);
    }
    assert_eq!(Vec::from_iter(forms), [STORAGE_VERSION, STORAGE_VERSION + 1]);
}

/// The index is rebuilt from a log whose rename is only in the cache. If it then held the new name
/// alone, the old one would lead nowhere once a power cut gave it back.
#[test]
fn a_name_that_a_power_cut_gives_back_is_in_a_rebuilt_index() {
    let named = |name| Session::builder().name(name);
    let before = SimDisk::new(Medium::default(), 0);
    let id = named("old").create(&store_on(&before)).unwrap().id();
    let name_on = |store: &JsonlStore| store.read(id).unwrap().head().name().unwrap();
    let mut given_back = 0;
    for steps in 0..10 {
        let killed = SimDisk::new(before.medium(), 0);
        let mut session = Session::builder().open(&store_on(&killed), id).unwrap();
        killed.doom(steps, Mishap::Kill);
        let _ = session.rename("new");

        let disk = SimDisk::new(killed.medium(), 0);
        disk.remove_file(&Path::new(HOME).join("sessions/index/names")).unwrap();
        disk.flush_folder(&Path::new(HOME).join("sessions/index"), Flush::Home).unwrap();
        named("other").create(&store_on(&disk)).unwrap();
        let seen = name_on(&store_on(&disk));
        for seed in 0..100 {
            let mut medium = disk.medium();
            medium.cut_power(&mut Rng::with_seed(seed));
            let store = store_on(&SimDisk::new(medium, 0));
            let name = name_on(&store);
            assert_eq!(store.named(&name).unwrap(), Some(id), "{name}, {steps} steps, seed {seed}");
            given_back += usize::from(name != seen);
        }
    }
    assert!(given_back > 0);
}
