//! The store among other programs and other processes.

use std::{fs, path::Path, thread};

use tole_core::{
    Direction, Entries, Error, Finding, Prompt, SessionId, StorageError, Store, verify,
};
use tole_store_jsonl::{JsonlStore, STORAGE_VERSION};

use crate::support::{Chat, assistant, paths};

#[test]
fn reading_an_absent_home_creates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = JsonlStore::new(folder.path().join("home"));
    let id = SessionId::generate();
    assert_eq!(store.list().unwrap(), []);
    assert_eq!(store.removals().unwrap(), []);
    assert_eq!(store.named("chat").unwrap(), None);
    assert!(matches!(store.read(id), Err(StorageError::NotFound(_))));
    assert!(matches!(store.open(id), Err(StorageError::NotFound(_))));
    assert!(paths(folder.path()).is_empty());
}

/// Every way to touch the session must give the same error, and change nothing.
#[track_caller]
fn refusal(chat: &Chat) -> String {
    let before = chat.files();
    let errors = [
        chat.store.read(chat.id).err().unwrap(),
        chat.store.open(chat.id).err().unwrap(),
        chat.store.remove(&chat.removal()).unwrap_err(),
        verify(&chat.store, chat.id, None).unwrap_err(),
    ];
    assert!(matches!(chat.store.create(chat.id), Err(StorageError::Exists(_))));
    let listed = chat.store.list().unwrap().remove(0).damage.unwrap();
    assert_eq!(errors.map(|error| error.to_string()), [&*listed; 4]);
    assert_eq!(chat.files(), before);
    listed.replace(chat.path().to_str().unwrap(), "LOG")
}

#[test]
fn a_newer_log_is_refused_with_both_versions() {
    let chat = Chat::of(&["one"]);
    chat.edit(|_| "{\"format\":\"tole-session\",\"storage_version\":7,\"more\":1}\nnew".into());
    let expected =
        format!("LOG has storage version 7, and this tole reads up to version {STORAGE_VERSION}");
    assert_eq!(refusal(&chat), expected);
}

#[test]
fn another_programs_file_is_left_alone() {
    let chat = Chat::of(&["one"]);
    chat.edit(|_| "{\"role\":\"user\",\"content\":\"hello\"}\n".into());
    fs::write(chat.path().with_file_name("notes.jsonl"), "{}").unwrap();
    assert_eq!(refusal(&chat), "LOG is not a file that tole wrote");
    assert_eq!(chat.store.list().unwrap().len(), 1);
}

#[cfg(unix)]
#[test]
fn a_writer_stops_when_its_log_is_moved_replaced_or_added_to() {
    type Meddle = fn(&Path);
    let cases: [(Meddle, &str); 3] = [
        (|log| fs::rename(log, log.with_extension("old")).unwrap(), "moved or removed"),
        (|log| fs::write(log, [fs::read(log).unwrap(), vec![b'x']].concat()).unwrap(), "changed"),
        (
            |log| {
                fs::copy(log, log.with_extension("new")).unwrap();
                fs::rename(log.with_extension("new"), log).unwrap();
            },
            "replaced",
        ),
    ];
    for (meddle, cause) in cases {
        let chat = Chat::of(&["one"]);
        let mut session = assistant().open(&chat.store, chat.id).unwrap();
        meddle(&chat.path());
        let before = chat.files();
        let error = session.send("two").unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(matches!(session.send("two"), Err(Error::Storage(StorageError::Stopped))));
        assert_eq!(chat.files(), before);
    }
}

/// A chat with every kind of file that the store makes.
fn chat_with_everything(secret: &str) -> Chat {
    let chat = Chat::of(&[secret]);
    chat.say(Prompt::new("See this").attach_text("notes", secret)).unwrap();
    chat.edit(|log| log + secret);
    chat.say("Again").unwrap();
    for _ in 0..32 {
        assistant().create(&chat.store).unwrap();
    }
    chat.store.list().unwrap();
    chat
}

#[test]
fn removal_leaves_no_text_in_the_log_a_blob_a_saved_tail_or_the_catalogue() {
    let chat = chat_with_everything("marzipan");
    let holding = || {
        let files = chat.files().into_values();
        files.filter(|bytes| String::from_utf8_lossy(bytes).contains("marzipan")).count()
    };
    assert_eq!(holding(), 4);
    chat.store.remove(&chat.removal()).unwrap();
    assert_eq!(holding(), 0);
    assert_eq!(chat.store.list().unwrap().len(), 32);
    assert_eq!(chat.store.removals().unwrap(), [chat.removal()]);
}

#[cfg(unix)]
#[test]
fn every_file_is_its_owners_alone() {
    use std::os::unix::fs::PermissionsExt;
    let chat = chat_with_everything("one");
    chat.store.open(chat.id).unwrap().compact().unwrap();
    for path in paths(chat.home.path()) {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{}", path.display());
    }
}

#[cfg(unix)]
#[test]
fn a_draft_that_is_dropped_leaves_no_file() {
    let chat = Chat::of(&[]);
    let before = chat.files();
    assistant().name("unsaid").draft(&chat.store).unwrap().put_blob(b"bytes").unwrap();
    assert_eq!(chat.files(), before);
}

#[test]
fn a_log_restored_from_a_backup_is_found_by_its_name_and_keeps_it() {
    let backup = Chat::of(&[]);
    let chat = Chat::of(&[]);
    assistant().open(&backup.store, backup.id).unwrap().rename("restored").unwrap();
    fs::copy(backup.path(), chat.store.path(backup.id)).unwrap();
    assert_eq!(chat.store.named("restored").unwrap(), Some(backup.id));
    let taken = assistant().name("restored").create(&chat.store).err();
    assert!(matches!(taken, Some(Error::Storage(StorageError::NameTaken(_)))), "{taken:?}");
}

#[test]
fn the_index_can_be_deleted_at_any_time() {
    let chat = chat_with_everything("one");
    let sorted = || {
        let mut listed = chat.store.list().unwrap();
        listed.sort_by_key(|info| info.id);
        listed
    };
    let listed = sorted();
    let index = chat.home.path().join("sessions/index");
    fs::write(index.join("catalogue"), "noise\n\0").unwrap();
    assert_eq!(sorted(), listed);
    let mut session = assistant().open(&chat.store, chat.id).unwrap();
    fs::remove_dir_all(&index).unwrap();
    assert_eq!(chat.store.named("chat").unwrap(), Some(chat.id));
    fs::remove_dir_all(&index).unwrap();
    session.rename("renamed").unwrap();
    assert_eq!(chat.store.named("renamed").unwrap(), Some(chat.id));
    assert!(sorted().iter().any(|info| info.name.as_deref() == Some("renamed")));
}

#[test]
fn compaction_frees_space_and_keeps_every_entry() {
    let chat = Chat::of(&["one", "two", "three"]);
    let findings = chat.findings();
    let len = chat.text().len();
    let reader = chat.store.read(chat.id).unwrap();
    chat.store.open(chat.id).unwrap().compact().unwrap();

    assert!(chat.text().len() < len * 3 / 4, "{} of {len}", chat.text().len());
    assert_eq!(chat.findings(), findings);
    assert_eq!(chat.store.read(chat.id).unwrap().head(), reader.head());
    let seen = Entries::new(&*reader, 0, Direction::Forward).map(|e| Finding::Entry(e.unwrap()));
    assert_eq!(seen.collect::<Vec<_>>(), findings);
}

#[test]
fn readers_see_a_sound_session_while_it_is_written_and_compacted() {
    let chat = Chat::of(&["one"]);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for _ in 0..20 {
                let mut session = assistant().open(&chat.store, chat.id)?;
                session.send("more")?;
                session.compact()?;
            }
            Ok::<_, Error>(())
        });
        while !writer.is_finished() {
            let verified = verify(&chat.store, chat.id, None).unwrap();
            assert_eq!((verified.fault, verified.torn_tail), (None, None));
        }
        writer.join().unwrap().unwrap();
    });
    assert_eq!(chat.messages().len(), 21);
}

/// The fixture was written by the first release of its version, and is never changed.
#[test]
fn a_frozen_log_of_each_version_opens_whole_and_grows() {
    for version in 1..=STORAGE_VERSION {
        let fixture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/v{version}"));
        let home = tempfile::tempdir().unwrap();
        for path in paths(&fixture).into_iter().filter(|path| path.is_file()) {
            let copy = home.path().join(path.strip_prefix(&fixture).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(path, copy).unwrap();
        }
        let head = fs::read_to_string(fixture.join("head")).unwrap().trim().parse().unwrap();
        let store = JsonlStore::new(home.path());
        let id = store.named("frozen").unwrap().unwrap();
        assert_eq!(verify(&store, id, None).unwrap().hash, head);

        let chat = Chat { home, store, id };
        chat.say("And now?").unwrap();
        assert_eq!(verify(&chat.store, id, Some(head)).unwrap().fault, None);
        let last = ["Thanks 日本語 🦀", "Is it open?", "Order it", "And now?"];
        assert!(chat.messages().ends_with(&last.map(String::from)), "{:?}", chat.messages());
    }
}
