//! Torn writes, which are repaired, and damage, which is named and left alone.

use std::fs;

use tole_core::{Direction, Finding, Limit, Payload, StorageError, Store, payload::Notice, verify};

use crate::support::{Chat, assistant, message};

fn repairs(chat: &Chat) -> Vec<Vec<u8>> {
    let saved = chat.payloads().into_iter().filter_map(|payload| match payload {
        Payload::Notice(Notice::Repaired { saved_to, .. }) => Some(fs::read(saved_to).unwrap()),
        _ => None,
    });
    saved.collect()
}

/// Checks that the damage is named at `line`, that no byte changes, and that a scan still finds
/// the messages in `sound`.
#[track_caller]
fn check_damage(chat: &Chat, line: usize, sound: &[&str]) {
    let before = chat.files();
    for error in [chat.store.read(chat.id).err(), chat.store.open(chat.id).err()] {
        assert!(
            matches!(&error, Some(StorageError::Damaged { place, .. }) if *place == chat.place(line)),
            "{error:?}"
        );
    }
    let mut places = Vec::new();
    let mut messages = Vec::new();
    for finding in chat.findings() {
        match finding {
            Finding::Entry(entry) => messages.extend(message(entry.read().unwrap())),
            Finding::Damage { place, .. } => places.push(place),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(places, [chat.place(line)]);
    assert_eq!(messages, sound);
    assert_eq!(chat.files(), before);
}

#[test]
fn half_a_line_is_reported_saved_and_never_joined_to_the_next() {
    let chat = Chat::of(&["one"]);
    let half = r#"{"prev_seq":5,"seq":6,"entr"#;
    chat.edit(|log| log + half);
    let before = chat.files();

    let verified = verify(&chat.store, chat.id, None).unwrap();
    assert!(verified.is_sound());
    assert_eq!(verified.torn_tail.unwrap().place, chat.place(chat.line_of(half)));
    assert_eq!(chat.store.list().unwrap()[0].damage, None);
    assert_eq!(chat.files(), before);

    chat.say("two").unwrap();
    chat.say("three").unwrap();
    assert_eq!(chat.messages(), ["one", "two", "three"]);
    assert_eq!(repairs(&chat), [half.as_bytes()]);
}

#[test]
fn a_whole_last_line_without_its_line_feed_survives() {
    for lines_cut in [0, 1] {
        let chat = Chat::of(&["one"]);
        let head = chat.store.read(chat.id).unwrap().head().hash;
        chat.edit(|log| {
            let lines: Vec<_> = log.lines().collect();
            lines[..lines.len() - lines_cut].join("\n")
        });
        chat.say("two").unwrap();
        assert_eq!(chat.messages(), ["one", "two"]);
        assert!(verify(&chat.store, chat.id, Some(head)).unwrap().is_sound());
        assert!(repairs(&chat).is_empty());
    }
}

#[test]
fn a_torn_line_that_ends_in_the_likeness_of_a_seal_is_still_only_torn() {
    let chat = Chat::of(&["one"]);
    chat.edit(|log| format!(r#"{log}{{"prev_seq":5,"details":{}"#, log.lines().last().unwrap()));
    chat.say("two").unwrap();
    assert_eq!(repairs(&chat).len(), 1);
}

#[test]
fn zeros_between_sound_lines_are_named_and_both_sides_can_be_recovered() {
    for ending in ["\n", ""] {
        let chat = Chat::of(&["one", "two", "three"]);
        let line = chat.line_of(r#""two""#);
        chat.edit(|log| {
            let mut lines: Vec<_> = log.split_inclusive('\n').map(String::from).collect();
            lines.insert(line - 1, "\0".repeat(300) + ending);
            lines.concat()
        });
        check_damage(&chat, line, &["one", "two", "three"]);
    }
}

#[test]
fn an_edited_line_is_named() {
    let chat = Chat::of(&["one", "two", "three"]);
    chat.edit(|log| log.replace(r#""two""#, r#""owt""#));
    check_damage(&chat, chat.line_of("owt"), &["one", "three"]);
}

#[test]
fn a_removed_line_is_named() {
    let chat = Chat::of(&["one", "two", "three"]);
    let line = chat.line_of(r#""two""#);
    chat.edit(|log| log.split_inclusive('\n').filter(|line| !line.contains(r#""two""#)).collect());
    check_damage(&chat, line, &["one", "three"]);
}

#[test]
fn damage_that_takes_the_line_feed_before_the_last_seal_does_not_pass_for_a_torn_write() {
    let chat = Chat::of(&["one"]);
    chat.edit(|mut log| {
        let at = log.trim_end().rfind('\n').unwrap();
        log.replace_range(at - 9..=at, &"\0".repeat(10));
        log
    });
    check_damage(&chat, chat.line_of("seal"), &["one"]);
}

#[test]
fn a_ruined_header_leaves_the_rest_recoverable() {
    let chat = Chat::of(&["one"]);
    chat.edit(|log| log.replacen("tole-session", "\0\0\0\0", 1));
    check_damage(&chat, 1, &["one"]);
}

#[test]
fn an_emptied_log_is_damaged_keeps_its_name_and_hides_no_other() {
    let chat = Chat::of(&["one"]);
    let other = assistant().create(&chat.store).unwrap().id();
    chat.edit(|_| String::new());
    check_damage(&chat, 1, &[]);

    let mut listed: Vec<_> =
        chat.store.list().unwrap().into_iter().map(|s| (s.damage.is_some(), s.id)).collect();
    listed.sort();
    assert_eq!(listed, [(false, other), (true, chat.id)]);
    assert_eq!(chat.store.named("chat").unwrap(), Some(chat.id));
    chat.store.remove(&chat.removal()).unwrap();
    assert_eq!(chat.store.named("chat").unwrap(), None);
}

#[test]
fn old_damage_stops_only_those_who_read_across_it() {
    let chat = Chat::of(&["one", "two", &"long ".repeat(15_000), "four"]);
    chat.edit(|log| log.replace(r#""two""#, r#""owt""#));
    let before = chat.text();
    let mut storage = chat.store.open(chat.id).unwrap();
    let last = storage.head().seq;
    let few = Limit { count: 3, bytes: usize::MAX };

    assert_eq!(storage.entries(1, Direction::Forward, few).unwrap().len(), 3);
    assert_eq!(storage.entries(last, Direction::Backward, few).unwrap().len(), 3);
    let all = Limit { count: 100, ..few };
    let errors = [
        storage.entries(1, Direction::Forward, all).unwrap_err(),
        storage.entries(last, Direction::Backward, all).unwrap_err(),
        storage.compact().unwrap_err(),
    ];
    for error in errors {
        assert!(error.to_string().contains(&chat.place(chat.line_of("owt"))), "{error}");
    }
    assert_eq!(chat.text(), before);
}

#[test]
fn a_log_saved_with_crlf_a_bom_and_blank_lines_reads_and_grows_like_a_clean_one() {
    let chat = Chat::of(&["one", &"long ".repeat(15_000), "three"]);
    let clean = chat.findings();
    chat.edit(|log| format!("\u{feff}{}", log.replace('\n', "\r\n\r\n")));
    assert_eq!(chat.findings(), clean);
    chat.say("four").unwrap();
    assert_eq!(chat.messages().len(), 4);
    assert!(verify(&chat.store, chat.id, None).unwrap().is_sound());
}

#[test]
fn a_line_past_the_limit_is_judged_without_being_held() {
    let chat = Chat::of(&["one"]);
    let log = fs::File::options().write(true).open(chat.path()).unwrap();
    log.set_len(log.metadata().unwrap().len() + (257 << 20)).unwrap();
    let torn = chat.findings().pop();
    assert!(matches!(torn, Some(Finding::TornTail { bytes, .. }) if bytes == 257 << 20));
}
