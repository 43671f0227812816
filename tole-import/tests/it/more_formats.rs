//! Claude.ai, Gemini CLI, opencode and llm, and logs that grow.

use serde_json::{Value, json};
use tole_import::Format;

use super::*;

const LISTED: [&str; 5] =
    ["user: List", "model: (Hm) ls{}", "ls ok: a.txt", "model: One file.", "-- done"];

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// The tokens of the session.
#[track_caller]
fn assert_listed(file: &str, format: Format) -> u64 {
    let store = MemoryStore::new();
    let report = import(&store, file).unwrap();
    let id = report.sessions[0].id;
    assert_eq!((report.format, transcript(&store, id)), (format, LISTED.map(String::from).into()));
    assert!(!import(&store, file).unwrap().sessions[0].is_new);
    tole_core::Facts::of(store.read(id).unwrap().head()).unwrap().totals.total_tokens()
}

#[test]
fn claude_ai_keeps_a_call_inside_its_reply() {
    let blocks = json!([
        {"type": "thinking", "thinking": "Hm"},
        {"type": "tool_use", "name": "ls", "input": {}},
        {"type": "tool_result", "content": [{"type": "text", "text": "a.txt"}]},
        {"type": "text", "text": "One file."},
    ]);
    let messages = json!([
        {"sender": "human", "text": "List", "content": []},
        {"sender": "assistant", "text": "Repeats the blocks", "content": blocks},
    ]);
    let conversation = json!({"uuid": "c", "name": "Files", "chat_messages": messages});
    assert_listed(&json!([conversation]).to_string(), Format::ClaudeAi);
    assert_listed(&format!("{conversation:#}"), Format::ClaudeAi);
}

#[test]
fn gemini_takes_the_last_version_of_a_message_and_none_that_was_rewound() {
    let user = json!({"id": "1", "type": "user", "content": [{"text": "List"}]});
    let result = json!([{"functionResponse": {"response": {"output": "a.txt"}}}]);
    let calls =
        json!([{"id": "c", "name": "ls", "args": {}, "status": "success", "result": result}]);
    let first = json!({"id": "2", "type": "gemini", "content": "", "toolCalls": calls,
        "thoughts": [{"description": "Hm"}], "tokens": {"input": 10, "output": 2, "thoughts": 3}});
    let last = json!({"id": "3", "type": "gemini", "content": "One file."});
    let whole = json!({"sessionId": "s", "startTime": "", "messages": [user, first, last]});
    let log = lines(&[
        json!({"sessionId": "s", "startTime": ""}),
        user,
        json!({"id": "2", "type": "gemini", "content": ""}),
        first,
        last,
        json!({"id": "4", "type": "user", "content": "Oops"}),
        json!({"$rewindTo": "4"}),
    ]);
    for file in [whole.to_string(), format!("{whole:#}"), log] {
        assert_eq!(assert_listed(&file, Format::Gemini), 15);
    }
}

#[test]
fn opencode_and_llm_keep_calls_and_tokens() {
    let state = json!({"status": "completed", "input": {}, "output": "a.txt"});
    let parts = json!([
        {"type": "reasoning", "text": "Hm"},
        {"type": "tool", "callID": "c", "tool": "ls", "state": state},
        {"type": "text", "text": "One file."},
    ]);
    let tokens = json!({"input": 1, "output": 2, "cache": {"read": 4, "write": 8}});
    let export = json!({"info": {"id": "s"}, "messages": [
        {"info": {"role": "user"}, "parts": [{"type": "text", "text": "List"}]},
        {"info": {"role": "assistant", "tokens": tokens}, "parts": parts},
    ]});
    assert_eq!(assert_listed(&format!("{export:#}"), Format::Opencode), 15);

    let logs = json!([
        {"id": "1", "conversation_id": "a", "prompt": "List", "response": "", "reasoning": "Hm",
            "tool_calls": [{"name": "ls", "arguments": {}, "tool_call_id": "c"}]},
        {"id": "2", "conversation_id": "b", "prompt": "Meanwhile", "response": "Yes."},
        {"id": "3", "conversation_id": "a", "prompt": "", "response": "One file.", "input_tokens": 7,
            "output_tokens": 1, "tool_results": [{"output": "a.txt", "tool_call_id": "c"}]},
    ]);
    assert_eq!(assert_listed(&logs.to_string(), Format::Llm), 8);
}

#[test]
fn one_chatgpt_conversation_is_the_same_session_as_in_its_array() {
    let file = include_str!("../fixtures/chatgpt.json");
    let store = MemoryStore::new();
    let all = import(&store, file).unwrap();
    let one = import(&store, format!("{:#}", file.parse::<Value>().unwrap()[1])).unwrap();
    assert_eq!((one.sessions[0].id, one.sessions[0].is_new), (all.sessions[0].id, false));
}

#[test]
fn llm_logs_that_overlap_make_one_session_and_an_erased_one_stays_away() {
    let row = |number: u8| {
        json!({"id": number.to_string(), "conversation_id": "a", "response": "Yes.",
            "datetime_utc": format!("2026-11-01T10:00:0{number}.787274+00:00"),
            "prompt": format!("Text\n\nQ{number}"), "prompt_fragments": [{"content": "Text\n"}],
            "input_tokens": 10, "output_tokens": 1,
            "token_details": r#"{"prompt_tokens_details": {"cached_tokens": 4}}"#})
    };
    let store = MemoryStore::new();
    let logs = [[1, 2], [2, 3]].map(|rows| json!(rows.map(row)).to_string());
    let [first, second] = logs.each_ref().map(|log| import(&store, log).unwrap().sessions[0].id);
    assert_eq!(first, second);
    let mut said = transcript(&store, first);
    said.retain(|line| line.starts_with("user"));
    assert_eq!(said, ["user: Text\n\nQ1", "user: Text\n\nQ2", "user: Text\n\nQ3"]);
    let facts = tole_core::Facts::of(store.read(first).unwrap().head()).unwrap();
    assert_eq!(facts.totals.cached_tokens, 12);

    let empty = MemoryStore::new();
    let importer = tole_import::Importer::new(&empty).skip_erased([first]);
    let error = importer.run(std::io::Cursor::new(&logs[0])).unwrap_err();
    assert!(error.to_string().contains("erased here"), "{error}");
    assert_eq!(empty.list().unwrap(), []);
}

#[test]
fn a_growing_log_adds_to_its_session_and_one_that_went_another_way_does_not() {
    let line = |kind: &str, content: Value| json!({"type": kind, "message": {"content": content}});
    let mut records = vec![
        line("user", json!("<ide_opened_file>a.rs</ide_opened_file>\nList")),
        line("assistant", json!([{"type": "tool_use", "id": "c", "name": "ls", "input": {}}])),
        line("user", json!([{"type": "tool_result", "tool_use_id": "c", "content": "a.txt"}])),
        line("assistant", json!("One file.")),
        line("user", json!("Thanks")),
    ];
    let store = MemoryStore::new();
    let take = |records: &[Value]| import(&store, lines(records)).unwrap().sessions.remove(0);
    let id = take(&records[..2]).id;
    for (count, has_grown) in [(4, true), (4, false), (5, true), (1, false)] {
        let session = take(&records[..count]);
        assert_eq!((session.id, session.is_new, session.entries > 0), (id, false, has_grown));
        assert_eq!(session.title.unwrap(), "List");
    }
    let mut said = transcript(&store, id);
    said.retain(|line| !line.starts_with("-- ") && !line.starts_with("ls unknown"));
    let late = "note: An earlier call, which had no result yet, returned:\na.txt";
    assert_eq!(said, ["user: List", "model: ls{}", late, "model: One file.", "user: Thanks"]);
    assert!(tole_core::verify(&store, id, None).unwrap().is_sound());

    records[3] = line("assistant", json!("Another answer."));
    assert!(take(&records).is_new && !take(&records).is_new);
    assert_eq!(store.list().unwrap().len(), 2);
}

#[test]
fn codex_keeps_its_tokens_and_a_droid_log_is_not_taken_for_pi() {
    let item = |role: &str| json!({"type": "response_item", "payload": {"type": "message", "role": role, "content": "Hi"}});
    let info = json!({"last_token_usage": {"input_tokens": 30, "output_tokens": 4}});
    let count = json!({"type": "event_msg", "payload": {"type": "token_count", "info": info}});
    let store = MemoryStore::new();
    let report =
        import(&store, lines(&[item("user"), item("assistant"), count.clone(), count])).unwrap();
    let facts = tole_core::Facts::of(store.read(report.sessions[0].id).unwrap().head()).unwrap();
    assert_eq!(facts.totals.total_tokens(), 34);

    let message = json!({"type": "message", "message": {"role": "user", "content": "Hi"}});
    let droid = lines(&[json!({"type": "session_start"}), message]);
    assert!(matches!(import(&store, droid), Err(Error::UnknownFormat)));
}
