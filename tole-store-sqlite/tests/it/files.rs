use std::{fs, ops::ControlFlow};

use rusqlite::Connection;
use tole_core::{Error, Finding, Reply, SessionId, StorageError, Store};
use tole_store_sqlite::{STORAGE_VERSION, SqliteStore};

use crate::support::{assistant, connect, holds, new_store, one_turn, paths, removal, rows, wal};

fn every_error(store: &SqliteStore) -> [StorageError; 5] {
    let id = SessionId::generate();
    [
        store.list().unwrap_err(),
        store.read(id).err().unwrap(),
        store.open(id).err().unwrap(),
        store.create(id).err().unwrap(),
        store.remove(&removal(id)).unwrap_err(),
    ]
}

#[test]
fn reading_an_absent_database_creates_nothing() {
    let (folder, store) = new_store();
    assert_eq!((store.list().unwrap(), store.named("a").unwrap()), (vec![], None));
    assert!(matches!(store.open(SessionId::generate()), Err(StorageError::NotFound(_))));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_foreign_file_is_left_as_it_was() {
    let databases =
        ["", "PRAGMA journal_mode = WAL;", "PRAGMA application_id = 7; PRAGMA user_version = 1;"];
    for setup in databases.map(Some).into_iter().chain([None]) {
        let (folder, store) = new_store();
        match setup {
            Some(sql) => {
                connect(&store).execute_batch(&format!("{sql} CREATE TABLE t (x)")).unwrap()
            }
            None => fs::write(store.path(), "Dear diary,\n").unwrap(),
        }
        let path = store.path().to_owned();
        let before = fs::read(store.path()).unwrap();
        for error in every_error(&store) {
            assert!(matches!(error, StorageError::Foreign { .. }), "{setup:?}: {error}");
        }
        drop(store);
        assert_eq!((fs::read(&path).unwrap(), paths(folder.path())), (before, vec![path]));
    }
}

#[test]
fn a_newer_database_is_left_as_it_was_even_by_a_writer_that_had_it_open() {
    let (_folder, store) = new_store();
    let mut session = assistant([]).create(&store).unwrap();
    connect(&store).execute_batch("PRAGMA user_version = 99").unwrap();
    let refusal = session.rename("late").unwrap_err();
    assert!(matches!(refusal, Error::Storage(StorageError::TooNew { .. })), "{refusal}");
    drop(session);

    let bytes = || (fs::read(store.path()).unwrap(), fs::read(wal(&store)).unwrap());
    let before = bytes();
    for error in every_error(&store) {
        let versions = format!("version 99, and this tole reads up to version {STORAGE_VERSION}");
        assert!(error.to_string().ends_with(&versions), "{error}");
    }
    assert!(bytes() == before);
}

#[cfg(unix)]
#[test]
fn every_file_is_its_owners_alone() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    one_turn(&SqliteStore::new(folder.path().join("new/home/tole.db")), "hi");
    // What `sqlite3 tole.db` leaves behind when there was no database.
    let blank = SqliteStore::new(folder.path().join("blank.db"));
    fs::write(blank.path(), "").unwrap();
    assert_eq!(blank.list().unwrap(), []);
    one_turn(&blank, "hi");

    assert!(wal(&blank).exists());
    for path in paths(folder.path()) {
        let mode = fs::metadata(&path).unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
    }
}

#[cfg(unix)]
#[test]
fn a_link_to_the_database_shares_its_locks() {
    let (folder, store) = new_store();
    let session = assistant([]).create(&store).unwrap();
    let linked = SqliteStore::new(folder.path().join("link.db"));
    std::os::unix::fs::symlink(store.path(), linked.path()).unwrap();
    assert!(matches!(linked.open(session.id()), Err(StorageError::InUse(_))));
}

#[cfg(unix)]
#[test]
fn a_writer_stops_when_its_database_is_taken_away() {
    let (folder, store) = new_store();
    let mut session = assistant([]).create(&store).unwrap();
    fs::rename(store.path(), folder.path().join("moved.db")).unwrap();
    let error = session.rename("a").unwrap_err().to_string();
    assert!(error.ends_with("tole.db: it was moved or removed while in use"), "{error}");
    assert!(matches!(session.rename("a"), Err(Error::Storage(StorageError::Stopped))));
}

#[test]
fn a_writer_whose_lock_was_deleted_cannot_mix_its_history_in() {
    let (folder, store) = new_store();
    let mut first = assistant([]).create(&store).unwrap();
    fs::remove_dir_all(folder.path().join("tole.db.locks")).unwrap();
    assistant([]).open(&store, first.id()).unwrap().rename("second").unwrap();
    assert!(matches!(first.rename("first"), Err(Error::Storage(StorageError::Stale { .. }))));
    assert!(tole_core::verify(&store, first.id(), None).unwrap().is_sound());
}

#[test]
fn the_file_is_the_whole_database_once_the_store_and_its_sessions_are_gone() {
    let (folder, store) = new_store();
    let mut session = assistant([Reply::text("ok")]).create(&store).unwrap();
    drop(store);
    session.send("hi").unwrap();
    drop(session);
    let copy = SqliteStore::new(folder.path().join("copy.db"));
    fs::copy(folder.path().join("tole.db"), copy.path()).unwrap();
    assert_eq!(rows(&copy, "SELECT text FROM messages ORDER BY seq"), ["hi", "ok"]);
}

#[test]
fn removal_leaves_no_text_in_any_file() {
    let (folder, store) = new_store();
    let replies = |word: &str| [0, 1, 2, 3, 4, 5].map(|n| Reply::text(word.repeat(1 + n * n * 40)));
    let mut secret =
        assistant(replies("hush")).name("hush").workspace("/hush").create(&store).unwrap();
    let mut plain = assistant(replies("open")).create(&store).unwrap();
    secret.put_blob("hush".repeat(5000).as_bytes()).unwrap();
    for _ in 0..6 {
        secret.send("hush hush").unwrap();
        plain.send("open open").unwrap();
    }
    let secret_id = secret.id();
    let plain_id = plain.id();
    drop((secret, plain, store));
    assert!(holds(folder.path(), "hush"));

    let store = SqliteStore::new(folder.path().join("tole.db"));
    store.remove(&removal(secret_id)).unwrap();
    assert!(!holds(folder.path(), "hush"));
    assert!(tole_core::verify(&store, plain_id, None).unwrap().is_sound());
    assert_eq!(rows(&store, "SELECT session FROM removals"), [secret_id.to_string()]);
}

#[test]
fn a_scan_goes_on_past_a_mangled_row_and_a_mangled_head_hides_no_other() {
    let (_folder, store) = new_store();
    let id = one_turn(&store, "hi");
    let _sound = one_turn(&store, "ho");
    let mangle = format!(
        "DROP TRIGGER entries_no_update;
         UPDATE entries SET payload = CAST(x'ff' AS TEXT) WHERE seq = 2 AND session = '{id}';
         UPDATE sessions SET hash = 'none' WHERE id = '{id}'"
    );
    connect(&store).execute_batch(&mangle).unwrap();
    assert_eq!(places(&store, id), ["1", "seq 2", "3", "4", "5"]);
    let damaged: Vec<_> = store.list().unwrap().iter().map(|info| info.damage.is_some()).collect();
    assert_eq!(damaged, [true, false]);
    store.remove(&removal(id)).unwrap();
}

#[test]
fn a_scan_goes_on_past_a_ruined_page() {
    let (_folder, store) = new_store();
    let mut session = assistant(vec![Reply::text("x".repeat(3000)); 8]).create(&store).unwrap();
    (0..8).for_each(|_| drop(session.send("go").unwrap()));
    let id = session.id();
    let last = session.record().head().seq;
    drop(session);
    let path = store.path().to_owned();
    drop(store);
    let store = SqliteStore::new(path);
    let query =
        "SELECT pageno FROM dbstat WHERE name = 'entries' AND pagetype = 'leaf' LIMIT 1 OFFSET 3";
    let page: u32 =
        Connection::open(store.path()).unwrap().query_row(query, [], |row| row.get(0)).unwrap();
    let mut bytes = fs::read(store.path()).unwrap();
    bytes[(page as usize - 1) * 4096..][..4096].fill(0);
    fs::write(store.path(), bytes).unwrap();

    let places = places(&store, id);
    assert_eq!((places.len() as u64, places.last().unwrap()), (last, &last.to_string()));
    assert!((1..=4).contains(&places.iter().filter(|place| place.starts_with("seq")).count()));
}

/// The seq of each entry, and the place of each damage.
fn places(store: &SqliteStore, id: SessionId) -> Vec<String> {
    let mut places = Vec::new();
    let mut visit = |finding| {
        places.push(match finding {
            Finding::Entry(entry) => entry.seq.to_string(),
            Finding::Damage { place, .. } => place,
            other => panic!("{other:?}"),
        });
        ControlFlow::Continue(())
    };
    store.scan(id, &mut visit).unwrap();
    places
}

#[test]
fn many_sessions_that_are_written_whole_keep_the_wal_short() {
    let (folder, store) = new_store();
    let now = std::time::SystemTime::now();
    for _ in 0..60 {
        let mut scribe = tole_core::Scribe::new(&store, SessionId::generate()).unwrap();
        for _ in 0..6 {
            scribe.write(now, tole_core::payload::User::new("x".repeat(40_000))).unwrap();
            scribe.end_turn(now, tole_core::Outcome::Cancelled).unwrap();
        }
        scribe.finish().unwrap();
    }
    let bytes = fs::metadata(folder.path().join("tole.db-wal")).unwrap().len();
    assert!(bytes < 8 << 20, "{bytes} bytes");
}
