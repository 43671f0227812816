//! A call, as the protocol describes one.

use std::path::Path;

use serde_json::{Value, json};
use tole::{Question, Risk};
use tole_core::{CallId, CallReport, CallStatus, Preview, text::clip};

const OUTPUT_BYTES_MAX: usize = 32 << 10;

fn kind(tool: &str) -> &'static str {
    match tool {
        "read_file" | "list_files" | "read_history" | "load_skill" => "read",
        "write_file" | "edit_file" => "edit",
        "delete_file" => "delete",
        "search_files" | "search_history" | "web_search" | "find_tools" => "search",
        "run_command" | "git" | "gh" | "job" => "execute",
        "fetch_url" => "fetch",
        _ => "other",
    }
}

fn call(id: &CallId, tool: &str, title: &str, status: &str) -> Value {
    let title = format!("{tool} {title}");
    json!({"toolCallId": id, "title": title.trim_end(), "kind": kind(tool), "status": status})
}

/// Adds the arguments, and the file that they name besides `changed`.
fn with_input(mut call: Value, arguments: &str, changed: &[&str], workspace: &Path) -> Value {
    let input: Value = arguments.parse().unwrap_or_default();
    let named = input["path"].as_str().filter(|_| changed.is_empty() && call["kind"] != "other");
    let paths = changed.iter().copied().chain(named);
    call["locations"] =
        paths.map(|path| json!({"path": workspace.join(path).to_string_lossy()})).collect();
    call["rawInput"] = input;
    call
}

pub(super) fn asked(question: &Question, workspace: &Path) -> Value {
    let mut call = call(&question.call, &question.tool, &question.title, "pending");
    let mut content = match &question.preview {
        Some(Preview::Diff(diff)) => diffs(diff, workspace),
        Some(Preview::Command(preview) | Preview::Text(preview)) => {
            vec![text(&fenced("", preview))]
        }
        _ => Vec::new(),
    };
    let tier = if question.risk == Risk::Destructive { "**Destructive**" } else { "It asks" };
    content.push(text(&format!("{tier}: {}", code(&question.why))));
    call["content"] = content.into();
    with_input(call, &question.arguments, &[], workspace)
}

pub(super) fn started(id: &CallId, tool: &str, title: &str) -> Value {
    call(id, tool, title, "in_progress")
}

pub(super) fn output(id: &CallId, output: &str) -> Value {
    json!({"toolCallId": id, "content": [text(&fenced("", output))]})
}

pub(super) fn finished(report: &CallReport, workspace: &Path) -> Value {
    let status = if report.status == CallStatus::Ok { "completed" } else { "failed" };
    // The protocol has no status for this, and "failed" alone would say that nothing happened.
    let unknown = if report.status == CallStatus::Unknown { " (outcome unknown)" } else { "" };
    let mut call = call(&report.call, &report.tool, &format!("{}{unknown}", report.title), status);
    let diff = report.details.as_ref().and_then(|details| details["diff"].as_str());
    let mut content = diff.map(|diff| diffs(diff, workspace)).unwrap_or_default();
    if content.is_empty() || call["kind"] == "execute" {
        content.insert(0, text(&fenced("", &clip(&report.output, OUTPUT_BYTES_MAX))));
    }
    call["content"] = content.into();
    let changed: Vec<_> = report.changes.iter().map(|change| &*change.path).collect();
    with_input(call, &report.arguments, &changed, workspace)
}

/// Each hunk of the unified diff of one file, as its old and its new text.
fn diffs(diff: &str, workspace: &Path) -> Vec<Value> {
    let mut lines = diff.split_inclusive('\n');
    let mut label = |start| lines.next()?.trim_end_matches('\n').strip_prefix(start);
    let (Some(before), Some(after)) = (label("--- "), label("+++ ")) else {
        return vec![text(&fenced("diff", diff))];
    };
    let path = workspace.join(if after == "/dev/null" { before } else { after });
    let mut hunks: Vec<[String; 2]> = Vec::new();
    for line in lines {
        match (line.split_at_checked(1), hunks.last_mut()) {
            (Some(("@", _)), _) => hunks.push(Default::default()),
            (Some(("-", rest)), Some([old, _])) => old.push_str(rest),
            (Some(("+", rest)), Some([_, new])) => new.push_str(rest),
            (Some((" ", rest)), Some(both)) => both.iter_mut().for_each(|side| side.push_str(rest)),
            _ => {}
        }
    }
    let content = |[old, new]: [String; 2]| {
        let old = (before != "/dev/null").then_some(old);
        json!({"type": "diff", "path": path.to_string_lossy(), "oldText": old, "newText": new})
    };
    hunks.into_iter().map(content).collect()
}

fn text(text: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": text}})
}

/// A client shows text as Markdown, in which a fence keeps it text.
pub(super) fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(backticks(text).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", tole_terminal::safe(text.trim_end()))
}

pub(super) fn code(text: &str) -> String {
    let quote = "`".repeat(backticks(text) + 1);
    format!("{quote} {} {quote}", tole_terminal::safe_line(text))
}

fn backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
