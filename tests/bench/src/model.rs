//! The instant model. A message `read N`, `write N` or `command N` makes it ask for N such calls in
//! a row.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};
use tole_mock::Response;

pub(crate) const FILES: usize = 20;

pub(crate) fn answer(request: &Value, written: &AtomicU64) -> Response {
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let mut newest_first = messages.iter().rev();
    let done = newest_first
        .clone()
        .take_while(|m| m["role"] != "user")
        .filter(|m| m["role"] == "tool")
        .count();
    let content = newest_first.find(|m| m["role"] == "user").map(|m| &m["content"]);
    let text = content.and_then(|c| c.as_str().or(c[0]["text"].as_str())).unwrap_or_default();
    let mut words = text.split_whitespace().rev();
    let count = words.next().and_then(|word| word.parse().ok()).unwrap_or(0);
    let verb = words.next();
    let mut tools =
        request["tools"].as_array().into_iter().flatten().map(|t| &t["function"]["name"]);
    match verb {
        Some("read") if done < count => {
            let tool = if tools.any(|name| name == "read") { "read" } else { "read_file" };
            Response::call(tool, json!({"path": format!("f{}.txt", done % FILES)}))
        }
        Some("write") if done < count => {
            // New bytes each time, so that no step is spared its undo blob.
            let content = written.fetch_add(1, Ordering::Relaxed).to_string();
            Response::call(
                "write_file",
                json!({"path": format!("w{done}.txt"), "content": content}),
            )
        }
        Some("command") if done < count => {
            Response::call("run_command", json!({"command": format!("touch stamp-{done}")}))
        }
        _ => Response::text("ok"),
    }
}
