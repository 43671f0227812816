//! Locks and files on the real system.
#![allow(clippy::unwrap_used, missing_docs)]

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use tole_os::{Lock, private_file, read_at, write_at};

#[test]
fn a_lock_keeps_others_out_though_each_holder_deletes_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lock");
    let is_inside = AtomicBool::new(false);
    let take_turns = || {
        for _ in 0..200 {
            let lock = Lock::acquire(&path).unwrap();
            assert!(!is_inside.swap(true, SeqCst));
            thread::yield_now();
            assert!(Lock::acquire_if_free(&path).unwrap().is_none());
            is_inside.store(false, SeqCst);
            lock.remove_file(&path).unwrap();
        }
    };
    thread::scope(|scope| drop([(); 4].map(|()| scope.spawn(take_turns))));
}

#[test]
fn a_read_past_the_end_gives_what_is_there() {
    let folder = tempfile::tempdir().unwrap();
    let file = private_file().create(true).open(folder.path().join("file")).unwrap();
    write_at(&file, b"cd", 2).unwrap();
    write_at(&file, b"ab", 0).unwrap();
    let mut buffer = [b'.'; 5];
    assert_eq!(read_at(&file, &mut buffer, 1).unwrap(), 3);
    assert_eq!(&buffer, b"bcd..");
}
