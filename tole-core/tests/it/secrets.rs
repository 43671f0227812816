//! What is taken for a secret, and that none gets into a record.

use std::time::SystemTime;

use serde_json::json;
use tole_core::{
    payload::{Notice, User},
    *,
};

use crate::rig::{Rig, call};

const KEY: &str = "sk-4f9a1c77e2";

fn secrets(values: &[&str]) -> Secrets {
    let secrets = Secrets::new();
    values.iter().for_each(|value| secrets.add(value));
    secrets
}

/// All entries of a session, and all blobs that they name.
fn stored(rig: &Rig, id: SessionId) -> String {
    let mut text = String::new();
    for entry in rig.entries(id) {
        text += entry.payload.as_str();
        for digest in entry.read().unwrap().blobs() {
            text += &String::from_utf8_lossy(&rig.store.blob(id, &digest).unwrap());
        }
    }
    text
}

#[test]
fn no_way_into_a_session_lets_a_key_in() {
    let mut reply = call("look", KEY);
    reply.reasoning = Some(KEY.into());
    let rig = Rig::new([reply]);
    rig.script([Err(ProviderError::Unauthorized(format!("{KEY} is wrong")))]);
    let mut session = rig.builder().secret(KEY).system(KEY).create(&rig.store).unwrap();
    let not_utf8 = [b"caf\xe9 ", KEY.as_bytes()].concat();
    let prompt = Prompt::new(KEY).preface(KEY).attach_pinned(KEY, KEY);
    session.send(prompt.attach_image("a.png", "image/png", not_utf8)).unwrap_err();
    session.steering().send(KEY).unwrap();
    session.resume().unwrap();
    session.rename(KEY).unwrap();
    session.write(Notice::Note { text: KEY.into() }, Durability::Written).unwrap();
    session.call("look", json!({"on": KEY}), KEY).unwrap();
    let blob = session.put_blob(KEY.as_bytes()).unwrap();
    let json = Json::new(&json!({KEY: [KEY], "blobs": [blob]})).unwrap();
    session.write(Payload::Other { kind: "mine".into(), json }, Durability::Written).unwrap();
    rig.script([Ok(Reply::text(KEY))]);
    session.summarize().unwrap();

    let stored = stored(&rig, session.id());
    assert!(stored.contains("caf\u{fffd} [redacted]") && !stored.contains("4f9a"), "{stored}");
    assert!(!format!("{:?} {:?}", rig.requests(), session.record().head()).contains("4f9a"));
}

#[test]
fn a_scribe_redacts_what_it_writes_and_refuses_to_copy_a_key() {
    let rig = Rig::default();
    let mut careless = rig.session(Policy::new());
    careless.send(KEY).unwrap();
    let id = SessionId::generate();
    let mut scribe = Scribe::new(&rig.store, id).unwrap().secrets(secrets(&[KEY]));
    let mut entries = rig.entries(careless.id()).into_iter();
    scribe.copy(entries.next().unwrap()).unwrap();
    assert!(matches!(scribe.copy(entries.next().unwrap()), Err(Error::HoldsSecret)));

    scribe.write(SystemTime::now(), User::new(KEY)).unwrap();
    assert_eq!(scribe.put_blob(KEY.as_bytes()).unwrap(), Digest::of("[redacted]"));
    scribe.finish().unwrap();
    assert!(stored(&rig, id).ends_with(r#"{"text":"[redacted]"}"#));
}

/// Hiding such a word made the entry unreadable, so it was stored with every other secret in it.
#[test]
fn a_password_that_is_a_word_of_the_record_lets_no_other_secret_in() {
    let rig = Rig::default();
    let builder = rig.builder().secrets(secrets(&["arguments", KEY]));
    let mut session = builder.create(&rig.store).unwrap();
    assert_eq!(session.call("look", json!({"on": KEY}), "").unwrap().output, "did [redacted]");
    assert!(!stored(&rig, session.id()).contains("4f9a"));
}

#[test]
fn a_placeholder_is_no_secret_and_an_odd_password_is_one() {
    let placeholders = "sk-no-key-required not-needed lm-studio EMPTY sk-xxxxxxxx <your-api-key> \
                        YOUR_API_KEY_HERE token-abc123 sk-111111111111";
    for placeholder in placeholders.split(' ') {
        assert!(secrets(&[placeholder]).is_empty(), "{placeholder}");
    }
    for password in ["sk-no-key-7f3a9c", "p@s$w#r!d", "!@#$%^&*()", "correct-horse"] {
        assert_eq!(secrets(&[password]).redact(password), "[redacted]");
    }
}

#[test]
fn a_placeholder_key_blocks_no_write() {
    let rig = Rig::new([call("change", "sk-no-key-required")]);
    let builder = rig.builder().policy(Policy::new().yes()).secret("sk-no-key-required");
    builder.create(&rig.store).unwrap().send("go").unwrap();
    assert_eq!(rig.ran(), ["change sk-no-key-required"]);
}
