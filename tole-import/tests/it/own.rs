//! tole's own export.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use std::time::SystemTime;
use tole_core::{
    Digest, Facts, Reply, Scribe, Status,
    payload::{Attachment, Notice, Origin, User},
};

use super::*;

const BLOB: &[u8] = b"plum cake";

/// A session with a name, a workspace, a rule, a blob and an open call, and its export.
fn exported(store: &MemoryStore, id: SessionId) -> String {
    let mut scribe = Scribe::new(store, id).unwrap();
    let mut attachment = Attachment::default();
    attachment.blob = scribe.put_blob(BLOB).unwrap();
    let mut user = User::new("Read this.");
    user.attachments.push(attachment);
    let mut reply = Reply::call("delete_file", json!({"path": "a"}));
    reply.calls[0].id = "c1".into();
    let name = Some("menu".into());
    let workspace = Some("/".into());
    let payloads: [Payload; 4] = [
        Notice::Begun {
            origin: Origin::New,
            source: None,
            name,
            title: None,
            workspace,
            model: None,
            host: None,
            version: None,
        }
        .into(),
        Notice::RuleAdded { rule: "write_file".parse().unwrap() }.into(),
        user.into(),
        reply.into(),
    ];
    for payload in payloads {
        scribe.write(SystemTime::now(), payload).unwrap();
    }
    let head = scribe.finish().unwrap();

    let header = json!({"tole_export": 1, "id": id, "name": "menu"});
    let blob = json!({"blob": Digest::of(BLOB), "base64": BASE64_STANDARD.encode(BLOB)});
    let lines = entries(store, id).into_iter().map(|entry| json!(entry).to_string() + "\n");
    let footer = json!({"head": head.hash, "entries": 4});
    format!("{header}\n{blob}\n{}{footer}\n", lines.collect::<String>())
}

#[test]
fn it_keeps_every_hash_and_starts_idle_with_no_rule_or_workspace() {
    let source = MemoryStore::new();
    let store = MemoryStore::new();
    let id = SessionId::generate();
    let file = format!("\u{feff}{}", exported(&source, id).replace('\n', "\r\n\r\n"));
    let session = import(&store, &file).unwrap().sessions.remove(0);

    assert_eq!((session.id, session.name.as_deref(), session.entries), (id, Some("menu"), 7));
    assert_eq!(entries(&store, id)[..4], entries(&source, id));
    assert_eq!(store.blob(id, &Digest::of(BLOB)).unwrap(), BLOB);
    assert_eq!(store.list().unwrap()[0].state, Status::Idle);
    let facts = Facts::of(store.read(id).unwrap().head()).unwrap();
    assert_eq!((facts.rules, facts.workspace, facts.origin), (vec![], None, Some(Origin::Import)));
    assert!(tole_core::verify(&store, id, None).unwrap().is_sound());

    for holder in [&source, &store] {
        assert!(!import(holder, &file).unwrap().sessions[0].is_new);
    }
}

#[test]
fn an_export_that_went_another_way_is_kept_beside_its_namesake_once() {
    let store = MemoryStore::new();
    let id = SessionId::generate();
    exported(&store, id);
    let other = exported(&MemoryStore::new(), id);

    let session = import(&store, &other).unwrap().sessions.remove(0);
    assert!(session.is_new && session.id != id && session.name.is_none());
    assert!(!import(&store, &other).unwrap().sessions[0].is_new);
    assert_eq!(store.list().unwrap().len(), 2);
}

#[test]
fn a_damaged_export_is_refused_whole_with_the_place() {
    let file = exported(&MemoryStore::new(), SessionId::generate());
    let without = |number: usize| {
        let kept = file.lines().enumerate().filter(|(at, _)| at + 1 != number);
        kept.map(|(_, line)| format!("{line}\n")).collect::<String>()
    };
    for (damaged, cause) in [
        (file.replace("Read this.", "Burn this."), "line 5: seq 3: it does not match its hash"),
        (file.replace("cGx1", "cGx2"), "line 2: the blob does not match"),
        (without(2), "line 4: it lacks the blob"),
        (without(6), "not those that its last line names"),
        (without(7), "cut short"),
        (file.repeat(2), "line 8: something follows"),
        (file.replace(r#""tole_export":1"#, r#""tole_export":2"#), "its version is 2"),
    ] {
        let store = MemoryStore::new();
        let error = import(&store, damaged).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(store.list().unwrap(), []);
    }
}

#[test]
fn a_secret_in_an_entry_or_a_blob_is_taken_out_and_the_rest_still_verifies() {
    let file = exported(&MemoryStore::new(), SessionId::generate());
    for secret in ["Read this", "plum cake"] {
        let store = MemoryStore::new();
        let run =
            |file: &str| Importer::new(&store).secrets(secrets(secret)).run(Cursor::new(file));
        let edited = run(&file.replace("delete_file", "remove_file")).unwrap_err().to_string();
        assert!(edited.contains("does not match its hash"), "{edited}");

        let id = run(&file).unwrap().sessions[0].id;
        let Payload::User(user) = entries(&store, id)[2].read().unwrap() else { panic!() };
        let attached = String::from_utf8(store.blob(id, &user.attachments[0].blob).unwrap());
        let kept = format!("{} {}", user.text, attached.unwrap());
        assert_eq!(kept, "Read this. plum cake".replace(secret, "[redacted]"));
        assert!(store.blob(id, &Digest::of(secret)).is_err());
        assert!(tole_core::verify(&store, id, None).unwrap().is_sound());
        assert!(!run(&file).unwrap().sessions[0].is_new);
    }
}
