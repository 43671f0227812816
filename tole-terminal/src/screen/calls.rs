//! The words for a finished call.

use console::{measure_text_width, truncate_str};
use serde_json::Value;
use tole_core::{
    CallReport, CallStatus, DecidedBy, Risk,
    payload::Change,
    text::{duration, headline},
};

use super::tail::Tail;
use crate::{Style, safe_line};

const TITLE_CHARS_MAX: usize = 200;
const DIFF_LINES_MAX: usize = 60;
const OUTPUT_LINES: usize = 5;
const FAILED_OUTPUT_LINES: usize = 10;
const FILES_NAMED_MAX: usize = 8;

/// One line with the call's tier and outcome, then whatever the person has to know about it.
pub(super) fn describe(report: &CallReport, tail: &Tail, style: Style) -> String {
    let tool = safe_line(&headline(&report.tool, 64)).into_owned();
    let title = safe_line(&headline(&title(report), TITLE_CHARS_MAX)).into_owned();
    let (mark, facts) = outcome(report, style);
    let short = fit(&title, measure_text_width(&tool) + measure_text_width(&facts) + 6, style);
    let mut lines = vec![format!("{mark} {} {short}  {facts}", style.bold(&tool))];

    let count = if report.status == CallStatus::Ok { OUTPUT_LINES } else { FAILED_OUTPUT_LINES };
    let (output, has_earlier) = tail.last(count);
    lines.extend(has_earlier.then(|| output_row("…", style)));
    lines.extend(output.iter().map(|line| output_row(&fit(line, 5, style), style)));
    lines.extend(changed_files(report, style));
    lines.extend(match report.status {
        CallStatus::Unknown if report.risk == Some(Risk::ReadOnly) => {
            Some(style.dim("  It was interrupted. It only reads, so it is safe to repeat."))
        }
        CallStatus::Unknown => Some(style.yellow(&format!(
            "  `{tool} {title}` was interrupted, so its outcome is unknown.\n  \
             It was not run again. Check whether it took effect before you repeat it."
        ))),
        CallStatus::Denied if report.unattended => Some(format!(
            "  Nobody could be asked about `{tool} {title}`. {}\n  {}",
            how_to_allow(report),
            style.dim(&safe_line(&format!("({})", report.why.as_deref().unwrap_or_default())))
        )),
        CallStatus::Denied if report.decided_by == Some(DecidedBy::User) => None,
        CallStatus::Error if command_exit(report).is_some() => None,
        CallStatus::Error | CallStatus::Denied => {
            let cause = headline(&report.output, TITLE_CHARS_MAX);
            Some(style.dim(&format!("  {}", fit(&safe_line(&cause), 3, style))))
        }
        CallStatus::Ok | CallStatus::Skipped => None,
    });
    lines.join("\n") + "\n"
}

/// A line of a call's output. The bar keeps it from passing for tole's own words.
pub(super) fn output_row(line: &str, style: Style) -> String {
    style.dim(&format!("  │ {line}"))
}

/// Cuts `text` to what a row has room for beside `taken` columns.
fn fit(text: &str, taken: usize, style: Style) -> String {
    match style.width() {
        Some(width) => truncate_str(text, width.saturating_sub(taken).max(20), "…").into_owned(),
        None => text.to_owned(),
    }
}

/// The mark before a call, and the facts after it.
fn outcome(report: &CallReport, style: Style) -> (String, String) {
    let exit = command_exit(report);
    let (mark, outcome) = match report.status {
        CallStatus::Ok => (style.green("✓"), style.dim(exit.as_deref().unwrap_or("ok"))),
        CallStatus::Error => (style.red("✗"), style.red(exit.as_deref().unwrap_or("error"))),
        CallStatus::Denied => (style.yellow("✗"), style.yellow("denied")),
        CallStatus::Unknown => (style.yellow("?"), style.yellow("outcome unknown")),
        CallStatus::Skipped => (style.dim("-"), style.dim("skipped")),
    };
    let risk = report.risk.map(|risk| style.risk(risk));
    let time = report.duration_ms.filter(|ms| exit.is_some() || *ms >= 1000);
    let facts = [risk, Some(outcome), time.map(|ms| style.dim(&duration(ms)))];
    (mark, facts.into_iter().flatten().collect::<Vec<_>>().join(&style.dim(" · ")))
}

/// How the call's command ended, if it ran one to an end.
fn command_exit(report: &CallReport) -> Option<String> {
    if let Some(code) = report.exit_code {
        return Some(format!("exit {code}"));
    }
    let exit = &report.details.as_ref()?["exit"];
    match exit.as_str() {
        Some("timed_out") => Some("timed out".into()),
        Some("cancelled") => Some("interrupted".into()),
        _ => Some(format!("killed by signal {}", exit["signal"].as_i64()?)),
    }
}

/// A line for each kind of change, unless the call's title is the one file that changed.
fn changed_files(report: &CallReport, style: Style) -> Vec<String> {
    if matches!(&*report.changes, [only] if only.path == report.title) {
        return Vec::new();
    }
    let line = |kind: Change| {
        let changes = report.changes.iter().filter(|change| change.change == kind);
        let paths: Vec<_> = changes.map(|change| safe_line(&change.path)).collect();
        let list = |count: usize| match paths.len() - count {
            0 => paths.join(", "),
            more => format!("{} and {more} more", paths[..count].join(", ")),
        };
        let room = style.width().map_or(usize::MAX, |width| width.saturating_sub(12));
        let mut counts = (1..=paths.len().min(FILES_NAMED_MAX)).rev();
        let count = counts.find(|&count| count == 1 || measure_text_width(&list(count)) <= room)?;
        Some(format!("  {} {}", style.yellow(kind.as_str()), list(count)))
    };
    [Change::Created, Change::Modified, Change::Deleted].into_iter().filter_map(line).collect()
}

fn how_to_allow(report: &CallReport) -> String {
    if report.risk == Some(Risk::Destructive) {
        return "It needs a person at a terminal: no flag allows a destructive call.".into();
    }
    if report.suggested.is_empty() {
        return "It needs a person at a terminal.".into();
    }
    let flags = report
        .suggested
        .iter()
        .map(|rule| format!("--allow '{}'", safe_line(&rule.to_string()).replace('\'', r"'\''")));
    format!("To allow it, add: {}", flags.collect::<Vec<_>>().join(" "))
}

/// The start of the diff that the call made, if it made one.
pub(super) fn diff(report: &CallReport, style: Style) -> Option<String> {
    let diff = report.details.as_ref()?.get("diff")?.as_str()?;
    // The call's own line has named the file.
    let hunks = diff.find("\n@@").filter(|_| diff.starts_with("---"));
    let mut lines = diff[hunks.map_or(0, |at| at + 1)..].split_inclusive('\n');
    let start: String = lines.by_ref().take(DIFF_LINES_MAX).collect();
    let mut shown: String = style.diff(&start).lines().map(|line| format!("  {line}\n")).collect();
    if let more @ 1.. = lines.count() {
        shown += &format!("  {}\n", style.dim(&format!("… {more} more lines")));
    }
    Some(shown)
}

/// A call that was not planned in this process has no title, so its main argument stands in.
fn title(report: &CallReport) -> String {
    if !report.title.is_empty() {
        return report.title.clone();
    }
    let arguments: Value = report.arguments.parse().unwrap_or_default();
    let main = ["command", "path", "url"].into_iter().find_map(|name| arguments[name].as_str());
    main.unwrap_or(&report.arguments).to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The words for a command that printed `output`, and whose report has these `fields`.
    fn shown(output: &str, fields: Value) -> String {
        let mut report = json!({"call": "1", "tool": "run_command", "arguments": "{}",
            "title": "make", "risk": "write", "unattended": false, "suggested": [],
            "status": "error", "output": "for the model", "duration_ms": 20, "changes": []});
        report.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let mut tail = Tail::default();
        tail.push(output);
        describe(&serde_json::from_value(report).unwrap(), &tail, Style::plain())
    }

    #[test]
    fn a_command_without_an_exit_code_says_how_it_ended() {
        assert_eq!(
            shown("half\n", json!({"details": {"exit": "timed_out"}})),
            "✗ run_command make  write · timed out · 20 ms\n  │ half\n"
        );
        assert_eq!(
            shown("", json!({"details": {"exit": {"signal": 9}}})),
            "✗ run_command make  write · killed by signal 9 · 20 ms\n"
        );
        assert_eq!(shown("", json!({})), "✗ run_command make  write · error\n  for the model\n");
    }

    #[test]
    fn many_changed_files_are_counted() {
        let mut changes: Vec<_> =
            (0..10).map(|n| json!({"path": n.to_string(), "change": "created"})).collect();
        changes.push(json!({"path": "a\nb", "change": "deleted"}));
        assert_eq!(
            shown("", json!({"status": "ok", "exit_code": 0, "changes": changes})),
            "✓ run_command make  write · exit 0 · 20 ms\n  \
             created 0, 1, 2, 3, 4, 5, 6, 7 and 2 more\n  deleted a\\nb\n"
        );
    }
}
