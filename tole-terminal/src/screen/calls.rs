//! The words for a finished call.

use console::{measure_text_width, truncate_str};
use serde_json::Value;
use tole_core::{CallReport, CallStatus, DecidedBy, Risk, text::headline};

use crate::{Style, safe_line};

const TITLE_CHARS_MAX: usize = 200;
const DIFF_LINES_MAX: usize = 60;

/// One line with the call's tier and outcome, then whatever the person has to know about it.
pub(super) fn describe(report: &CallReport, style: Style) -> String {
    let (mark, outcome) = match report.status {
        CallStatus::Ok => (style.green("✓"), style.dim("ok")),
        CallStatus::Error => (style.red("✗"), style.red("error")),
        CallStatus::Denied => (style.yellow("✗"), style.yellow("denied")),
        CallStatus::Unknown => (style.yellow("?"), style.yellow("outcome unknown")),
        CallStatus::Skipped => (style.dim("-"), style.dim("skipped")),
    };
    let mut facts: Vec<_> = report.risk.map(|risk| style.risk(risk)).into_iter().collect();
    facts.push(outcome);
    if let Some(ms) = report.duration_ms.filter(|ms| *ms >= 1000) {
        facts.push(style.dim(&format!("{:.1} s", ms as f64 / 1000.0)));
    }
    let facts = facts.join(&style.dim(" · "));
    let tool = safe_line(&headline(&report.tool, 64)).into_owned();
    let title = safe_line(&headline(&title(report), TITLE_CHARS_MAX)).into_owned();
    let fit = |text: &str, beside: usize| match style.width() {
        Some(width) => truncate_str(text, width.saturating_sub(beside).max(20), "…").into_owned(),
        None => text.to_owned(),
    };
    let short = fit(&title, measure_text_width(&tool) + measure_text_width(&facts) + 6);
    let line = format!("{mark} {} {short}  {facts}\n", style.bold(&tool));
    let detail = match report.status {
        CallStatus::Unknown => style.yellow(&format!(
            "  `{tool} {title}` was interrupted, so its outcome is unknown.\n  \
             It was not run again. Check whether it took effect before you repeat it."
        )),
        CallStatus::Denied if report.unattended => {
            format!("  Nobody could be asked about `{tool} {title}`. {}", how_to_allow(report))
        }
        CallStatus::Denied if report.decided_by == Some(DecidedBy::User) => return line,
        CallStatus::Error | CallStatus::Denied => {
            let cause = headline(&report.output, TITLE_CHARS_MAX);
            style.dim(&format!("  {}", fit(&safe_line(&cause), 3)))
        }
        CallStatus::Ok | CallStatus::Skipped => return line,
    };
    format!("{line}{detail}\n")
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
pub(super) fn changes(report: &CallReport, style: Style) -> Option<String> {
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
