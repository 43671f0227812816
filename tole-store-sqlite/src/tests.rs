//! What needs a later version than there is, or a disk that is full.

use std::{
    env, fs,
    io::ErrorKind,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use tole_core::{
    Commit, Durability, Reply, ScriptedProvider, Session, SessionId, Storage, StorageError, Store,
};
use tole_migrations::{Migration, sqlite::MIGRATIONS};

use crate::{STORAGE_VERSION, SqliteStore, files, pool::Connections, writer::Writer};

const ADD_COLUMN: &str = "ALTER TABLE sessions ADD COLUMN starred INTEGER";

/// A store of a release that has one more migration.
fn next_release(path: &Path, sql: String) -> SqliteStore {
    let name = format!("V{}__next", STORAGE_VERSION + 1).leak();
    let migrations = [MIGRATIONS, &[Migration { name, sql: sql.leak() }]].concat();
    SqliteStore(Connections::new(path.into(), migrations.leak()))
}

fn with_a_session(folder: &Path) -> (SqliteStore, SessionId) {
    let store = SqliteStore::new(folder.join("tole.db"));
    let model = ScriptedProvider::new([Reply::text("Hello.")]);
    let mut session = Session::builder().provider(model).create(&store).unwrap();
    session.send("Hi").unwrap();
    (store, session.id())
}

fn version_and_column(path: &Path) -> (u32, bool) {
    let db = rusqlite::Connection::open(path).unwrap();
    let version = db.query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap();
    (version, db.prepare("SELECT starred FROM sessions").is_ok())
}

fn is_sound(store: &SqliteStore, id: SessionId) -> bool {
    tole_core::verify(store, id, None).unwrap().is_sound()
}

#[test]
fn a_writer_migrates_after_a_backup_and_a_reader_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let (old, id) = with_a_session(folder.path());
    let new = next_release(old.path(), ADD_COLUMN.into());
    assert!(is_sound(&new, id));
    assert_eq!(version_and_column(old.path()), (STORAGE_VERSION, false));

    new.open(id).unwrap();
    assert_eq!(version_and_column(old.path()), (STORAGE_VERSION + 1, true));
    assert!(is_sound(&new, id));
    assert!(matches!(old.list(), Err(StorageError::TooNew { .. })));

    let backup = SqliteStore::new(files::backup(old.path(), STORAGE_VERSION));
    assert_eq!(backup.open(id).unwrap().head(), new.read(id).unwrap().head());
    assert!(is_sound(&backup, id));
}

/// The files were written by the binary of version 2, which was killed in a call.
#[test]
fn a_frozen_database_opens_whole_and_migrates() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::new(folder.path().join("tole.db"));
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v2");
    for name in ["tole.db", "tole.db-wal"] {
        fs::copy(fixture.join(name), folder.path().join(name)).unwrap();
    }
    let id = store.named("frozen").unwrap().unwrap();
    let found = tole_core::verify(&store, id, None).unwrap();
    let head = fs::read_to_string(fixture.join("head")).unwrap().trim().parse().unwrap();
    assert_eq!((found.hash, found.fault), (head, None));

    // This also fails if a released migration has been edited.
    let new = next_release(store.path(), ADD_COLUMN.into());
    let model = ScriptedProvider::new([Reply::text("Nothing.")]);
    let turn = Session::builder().provider(model).open(&new, id).unwrap().resume().unwrap();
    assert_eq!(turn.unwrap().answer, "Nothing.");
    assert!(is_sound(&new, id));
}

#[test]
fn a_migration_that_fails_changes_nothing() {
    for (edit, sql, cause) in [
        ("", "SELECT no_such_column", "no such column"),
        ("UPDATE refinery_schema_history SET checksum = 'x'", "", "bad checksum"),
        ("UPDATE refinery_schema_history SET checksum = '1', applied_on = ''", "", "different"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (old, id) = with_a_session(folder.path());
        rusqlite::Connection::open(old.path()).unwrap().execute_batch(edit).unwrap();
        let error =
            next_release(old.path(), format!("{ADD_COLUMN}; {sql}")).open(id).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(version_and_column(old.path()), (STORAGE_VERSION, false));
        assert!(is_sound(&old, id));
    }
}

#[test]
fn a_kill_during_a_migration_leaves_the_old_form() {
    if let Some(path) = env::var_os("TOLE_TEST_DATABASE") {
        let long = "CREATE TABLE filler AS
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 50000000)
            SELECT i FROM n";
        let new = next_release(path.as_ref(), format!("{ADD_COLUMN}; {long}"));
        return drop(new.create(SessionId::generate()));
    }
    let folder = tempfile::tempdir().unwrap();
    let (old, id) = with_a_session(folder.path());
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "tests::a_kill_during_a_migration_leaves_the_old_form"])
        .env("TOLE_TEST_DATABASE", old.path())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    while fs::metadata(files::beside(old.path(), "-wal")).unwrap().len() < 1 << 20 {
        assert_eq!(child.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(5));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(version_and_column(old.path()), (STORAGE_VERSION, false));
    assert!(is_sound(&old, id));

    let new = next_release(old.path(), ADD_COLUMN.into());
    new.open(id).unwrap();
    assert_eq!(version_and_column(old.path()), (STORAGE_VERSION + 1, true));
    assert!(is_sound(&new, id));
}

#[test]
fn a_full_disk_stops_the_writer_and_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (store, id) = with_a_session(folder.path());
    let db = store.0.writer().unwrap();
    db.pragma_update(None, "max_page_count", 1).unwrap();
    let lock = files::Locks::of(store.path()).session(id).unwrap();
    let mut writer = Writer::open(db, store.0.clone(), id, lock).unwrap();

    let full = writer.put_blob(&[1; 100_000]).unwrap_err();
    assert!(
        matches!(&full, StorageError::Io { cause, .. } if cause.kind() == ErrorKind::StorageFull)
    );
    let next = writer.append(&Commit::default(), Durability::Flushed);
    assert!(matches!(next, Err(StorageError::Stopped)));
    drop(writer);
    store.open(id).unwrap().put_blob(&[1; 100_000]).unwrap();
    assert!(is_sound(&store, id));
}
