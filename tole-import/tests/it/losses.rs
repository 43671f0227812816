//! Nothing of a conversation is dropped without the report saying so, and no secret gets in.

use std::io::{self, Read, Seek, SeekFrom};

use serde_json::{Value, json};

use super::*;

const KEY: &str = "sk-0123456789abcdefghij";

/// The first session of a file that is imported completely, without the ends of its turns.
#[track_caller]
fn kept(file: impl AsRef<[u8]>) -> Vec<String> {
    let store = MemoryStore::new();
    let report = import(&store, file).unwrap();
    assert!(report.lost.is_empty(), "{report:?}");
    let mut lines = transcript(&store, report.sessions[0].id);
    lines.retain(|line| !line.starts_with("-- "));
    lines
}

fn log(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn claude(kind: &str, id: &str, parent: &str, content: impl Into<Value>) -> Value {
    json!({"type": kind, "uuid": id, "parentUuid": parent, "message": {"content": content.into()}})
}

fn two_turns() -> Vec<Value> {
    vec![
        claude("user", "u1", "", "One"),
        claude("assistant", "a1", "u1", "Uno"),
        claude("user", "u2", "a1", "Two"),
        claude("assistant", "a2", "u2", "Dos"),
    ]
}

#[test]
fn a_claude_code_line_that_is_no_prompt_abandons_nothing_by_naming_an_old_parent() {
    let command = "<command-name>/review</command-name><command-args>the menu</command-args>";
    for (text, shown) in [
        ("<bash-input>ls</bash-input>", Some("user: !ls")),
        (command, Some("user: /review the menu")),
        ("<command-name>/exit</command-name>", None),
    ] {
        let mut expected = vec!["user: One", "model: Uno", "user: Two", "model: Dos"];
        expected.extend(shown);
        let mut records = two_turns();
        records.push(claude("user", "x", "u1", text));
        assert_eq!(kept(log(&records)), expected);

        expected.push("user: Three");
        for parent in ["x", "a2"] {
            let more = [&records[..], &[claude("user", "u3", parent, "Three")]].concat();
            assert_eq!(kept(log(&more)), expected);
        }
    }
}

#[test]
fn an_edited_claude_code_prompt_still_abandons_its_branch() {
    let mut records = two_turns();
    records.push(claude("user", "u3", "a1", "Three"));
    assert_eq!(kept(log(&records)), ["user: One", "model: Uno", "user: Three"]);
}

#[test]
fn a_message_typed_in_the_middle_of_a_turn_is_kept() {
    for prompt in [json!("Use tabs"), json!([{"type": "text", "text": "Use tabs"}])] {
        for parent in ["q", "r"] {
            let queued = json!({"type": "queued_command", "prompt": prompt});
            let file = log(&[
                claude("user", "u", "", "Go"),
                claude(
                    "assistant",
                    "a",
                    "u",
                    json!([{"type": "tool_use", "id": "t", "name": "ls"}]),
                ),
                claude(
                    "user",
                    "r",
                    "a",
                    json!([{"type": "tool_result", "tool_use_id": "t", "content": "x"}]),
                ),
                json!({"type": "attachment", "uuid": "q", "parentUuid": "r", "attachment": queued}),
                claude("assistant", "b", parent, "Done"),
            ]);
            assert_eq!(
                kept(file),
                ["user: Go", "model: ls{}", "ls ok: x", "user: Use tabs", "model: Done"]
            );
        }
    }
}

#[test]
fn typed_words_beside_injected_ones_are_kept() {
    let parts = json!([{"text": "<environment_context>…"}, {"text": "Hi"}]);
    let item = json!({"type": "message", "role": "user", "content": parts});
    assert_eq!(kept(log(&[json!({"type": "response_item", "payload": item})])), ["user: Hi"]);

    let parts = json!([{"text": "[Request interrupted by user]"}, {"text": "Hi"}]);
    assert_eq!(kept(log(&[claude("user", "u", "", parts)])), ["user: Hi"]);
}

fn chatgpt(nodes: &[(&str, &str, &str, &str)]) -> String {
    let node = |(id, parent, role, text): &(&str, &str, &str, &str)| {
        let (role, recipient) = role.split_once('>').unwrap_or((role, "all"));
        let message =
            json!({"author": {"role": role}, "recipient": recipient, "content": {"parts": [text]}});
        let parent = Some(parent).filter(|parent| !parent.is_empty());
        (id.to_string(), json!({"parent": parent, "message": message}))
    };
    let mapping: Value = nodes.iter().map(node).collect();
    json!([{"title": nodes[0].3, "current_node": nodes.last().unwrap().0, "mapping": mapping}])
        .to_string()
}

#[test]
fn every_result_of_a_chatgpt_call_is_kept_and_so_is_one_without_a_call() {
    let file = chatgpt(&[
        ("a", "", "user", "Go"),
        ("b", "a", "tool", "a file"),
        ("c", "b", "assistant>web", "q"),
        ("d", "c", "tool", "first"),
        ("e", "d", "tool", "second"),
    ]);
    let expected = [
        "user: Go",
        "note: A tool returned:\na file",
        r#"model: web{"input":"q"}"#,
        "web ok: first\n\nsecond",
    ];
    assert_eq!(kept(file), expected);
}

#[test]
fn a_missing_chatgpt_node_drops_nothing_before_it() {
    let file = chatgpt(&[
        ("a", "", "user", "One"),
        ("b", "a", "assistant", "Uno"),
        ("d", "c", "user", "Two"),
    ]);
    assert_eq!(kept(file), ["user: One", "model: Uno", "user: Two"]);
}

#[test]
fn the_first_version_of_pi_names_what_a_compaction_keeps_by_index() {
    let say = |text| json!({"type": "message", "message": {"role": "user", "content": text}});
    let compaction = json!({"type": "compaction", "summary": "S", "firstKeptEntryIndex": 2});
    let file = log(&[json!({"type": "session"}), say("Folded"), say("Kept"), compaction]);
    let store = MemoryStore::new();
    let id = import(&store, file.replace('\n', "\n\n")).unwrap().sessions[0].id;

    let entries = entries(&store, id);
    let find = |text| entries.iter().find(|entry| entry.payload.as_str().contains(text)).unwrap();
    let Payload::Summary(summary) = find("\"S\"").read().unwrap() else { panic!() };
    assert_eq!(summary.keep_from, Some(find("Kept").id));
}

#[test]
fn a_late_result_a_strange_role_and_very_many_calls_are_kept() {
    let call = |id: usize| json!({"id": id.to_string(), "function": {"name": "f"}});
    let mut messages =
        vec![json!({"role": "assistant", "tool_calls": (0..1030).map(call).collect::<Value>()})];
    messages.extend((0..70).map(|_| json!({"role": "critic", "content": "Hm"})));
    messages.push(json!({"role": "tool", "tool_call_id": "0", "content": "late"}));
    let all = kept(json!(messages).to_string()).join("\n");
    assert_eq!(all.matches("f{}").count(), 1030);
    assert_eq!(all.matches("Hm").count(), 70);
    assert!(all.ends_with("late"));
}

#[test]
fn what_cannot_be_kept_is_reported_as_lost_each_time() {
    let broken = log(&two_turns()).replace("\"Uno\"}}", "\"Un");
    let numbers = format!(r#"{{"role": "user", "unused": [{}0]}}"#, "0,".repeat(1_000_000));
    let many_values = format!(r#"[{{"role": "user", "content": "Hi"}}, {numbers}]"#);
    let long = json!([{"role": "user", "content": "x".repeat(9 << 20)}]).to_string();
    for (file, what) in [
        (broken, "broken records"),
        (many_values, "records with more than 1000000 values"),
        (long, "the middle of texts longer than 8 MiB"),
    ] {
        let store = MemoryStore::new();
        for _ in 0..2 {
            assert_eq!(import(&store, &file).unwrap().lost, [(what.to_owned(), 1)].into());
        }
    }
}

#[test]
fn bytes_that_are_not_utf8_are_refused_by_name() {
    for file in ALL {
        let latin = file.split('é').map(str::as_bytes).collect::<Vec<_>>().join(&0xe9);
        let store = MemoryStore::new();
        let error = import(&store, latin).unwrap_err().to_string();
        assert!(error.contains("not valid UTF-8"), "{error}");
        assert_eq!(store.list().unwrap(), []);
    }
}

/// A terabyte that is one line: `start`, and then a text that never closes.
struct Endless {
    start: &'static [u8],
    at: u64,
}

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        buffer.fill(b'x');
        let mut rest = self.start.get(self.at as usize..).unwrap_or_default();
        Read::read(&mut rest, buffer).map(drop)?;
        self.at += buffer.len() as u64;
        Ok(buffer.len())
    }
}

impl Seek for Endless {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.at = if to == SeekFrom::Start(0) { 0 } else { 1 << 40 };
        Ok(self.at)
    }
}

#[test]
fn a_line_past_the_limit_is_refused_without_reading_it_all() {
    let file = Endless { start: b"{\"type\": \"session\"}\n{\"type\": \"", at: 0 };
    let error = Importer::new(&MemoryStore::new()).run(file).unwrap_err();
    assert_eq!(error.to_string(), "line 2 is longer than the limit of 96 MiB");
}

#[test]
fn a_secret_is_taken_out_before_a_title_or_a_long_text_is_cut() {
    let titled = format!("{} {KEY}", "x".repeat(65));
    let long = format!("{}{KEY}{}", "x".repeat((4 << 20) - 45), "x".repeat(5 << 20));
    for file in [
        json!([{"role": "user", "content": titled}, {"role": format!("{:25}{KEY}", "x")}])
            .to_string(),
        json!([{"role": "user", "content": long}]).to_string(),
        chatgpt(&[("a", "", "user", KEY), ("b", "a", "assistant>f", KEY), ("c", "b", "tool", KEY)]),
    ] {
        let store = MemoryStore::new();
        let report = Importer::new(&store).secrets(secrets(KEY)).run(Cursor::new(file)).unwrap();
        let entries = entries(&store, report.sessions[0].id);
        let all = format!("{report:?}{:?}{entries:?}", store.list().unwrap());
        assert!(all.contains("[redacted]") && !all.contains("sk-0"));
    }
}
