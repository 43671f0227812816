//! An entry in words. The terminal, Markdown and HTML all show these rows.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tole_core::{
    Call, CallId, CallStatus, DecidedBy, Decision, Outcome, Payload, Reply, Risk, Seq, Usage,
    payload::{Approval, JobStatus, Notice, Origin, ToolResult},
    text::duration,
};

use crate::{Step, timeline::NOT_INTACT};

pub(crate) const SYSTEM_PROMPT: &str = "system prompt";

/// One entry, worded for a person. Its text is as it was recorded, control characters included.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// The entry's seq.
    pub seq: Seq,
    /// The entry's time.
    pub at: String,
    /// Who spoke or what happened, in a word or two.
    pub label: String,
    /// How much attention it deserves.
    pub tone: Tone,
    /// The tier of the call that it is about.
    pub risk: Option<Risk>,
    /// The particulars, in a line.
    pub detail: String,
    /// The call that it is about.
    pub call: Option<CallId>,
    /// How that call ended, if this is its result.
    pub status: Option<CallStatus>,
    /// The files that the call changed.
    pub files: Vec<String>,
    /// What goes below that line.
    pub blocks: Vec<Block>,
}

/// What sort of row it is, for choosing a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tone {
    /// The person spoke.
    Person,
    /// The model spoke.
    Model,
    /// Something was allowed, or went well.
    Good,
    /// Something was interrupted, or is uncertain.
    Warning,
    /// Something was denied, failed or is damaged.
    Bad,
    /// Bookkeeping.
    Quiet,
}

/// A piece of text that belongs to a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Block {
    /// What somebody said.
    Said {
        /// The words.
        text: String,
    },
    /// A call that was asked for.
    Call {
        /// Its id.
        id: CallId,
        /// The tool.
        tool: String,
        /// The arguments as they were sent.
        arguments: String,
    },
    /// What a tool returned.
    Output {
        /// The output.
        text: String,
    },
    /// What a tool changed.
    Diff {
        /// A unified diff.
        text: String,
    },
    /// Background that most readers skip, such as the system prompt.
    Aside {
        /// What it is.
        title: String,
        /// Its text.
        text: String,
    },
}

impl Row {
    /// Words any entry: one of an unknown kind, or an unreadable one, shows its payload.
    pub fn of(step: &Step) -> Self {
        let entry = &step.entry;
        let raw = || Block::Output { text: entry.payload.as_str().to_owned() };
        let mut row = match entry.read().map(describe) {
            Ok(Some(row)) => row,
            Ok(None) => Self::new(&entry.kind, Tone::Quiet, "").with(raw()),
            Err(_) => Self::new(&entry.kind, Tone::Bad, "its payload cannot be read").with(raw()),
        };
        if !step.intact {
            row.detail = dotted([NOT_INTACT.into(), row.label, row.detail]);
            row.label = "damaged".into();
            row.tone = Tone::Bad;
        }
        Self { seq: entry.seq, at: entry.at.clone(), ..row }
    }

    pub(crate) fn new(label: &str, tone: Tone, detail: impl Into<String>) -> Self {
        let label = label.to_owned();
        let detail = detail.into();
        Self {
            seq: 0,
            at: String::new(),
            label,
            tone,
            risk: None,
            detail,
            call: None,
            status: None,
            files: Vec::new(),
            blocks: Vec::new(),
        }
    }

    fn with(mut self, block: Block) -> Self {
        match &block {
            Block::Said { text } | Block::Output { text } | Block::Aside { text, .. }
                if text.trim().is_empty() => {}
            _ => self.blocks.push(block),
        }
        self
    }

    fn with_calls(self, calls: Vec<Call>) -> Self {
        let block =
            |call: Call| Block::Call { id: call.id, tool: call.tool, arguments: call.arguments };
        calls.into_iter().map(block).fold(self, Self::with)
    }

    fn about(self, call: CallId) -> Self {
        Self { call: Some(call), ..self }
    }

    fn at_tier(self, risk: impl Into<Option<Risk>>) -> Self {
        Self { risk: risk.into(), ..self }
    }
}

fn dotted(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

pub(crate) fn tokens(usage: &Usage) -> String {
    let Usage { input_tokens, output_tokens, cached_tokens, .. } = usage;
    match cached_tokens {
        0 => format!("{input_tokens} tokens in, {output_tokens} out"),
        _ => format!("{input_tokens} tokens in ({cached_tokens} cached), {output_tokens} out"),
    }
}

fn describe(payload: Payload) -> Option<Row> {
    Some(match payload {
        Payload::User(user) => {
            let files = user.attachments.iter().map(|file| format!("attached {}", file.name));
            Row::new("user", Tone::Person, dotted(files)).with(Block::Said { text: user.text })
        }
        Payload::Assistant(body) => reply(body),
        Payload::HostCall(host) => {
            Row::new("host call", Tone::Model, host.label).with_calls(host.calls)
        }
        Payload::Approval(body) => approval(body),
        Payload::ToolStarted(call) => {
            Row::new("started", Tone::Quiet, call.tool).at_tier(call.risk).about(call.call)
        }
        Payload::ToolResult(body) => result(body),
        Payload::Summary(summary) => {
            let spent = summary.usage.as_ref().map(tokens).unwrap_or_default();
            Row::new("summary", Tone::Quiet, dotted([summary.model, spent]))
                .with(Block::Output { text: summary.text })
        }
        Payload::TurnEnd(end) => {
            let tone = match end.outcome {
                Outcome::Done => Tone::Quiet,
                Outcome::Failed => Tone::Bad,
                Outcome::Cancelled => Tone::Warning,
            };
            Row::new(&format!("turn {}", end.outcome), tone, end.cause.unwrap_or_default())
        }
        Payload::Context(context) => {
            let names: Vec<_> = context.tools.iter().map(|tool| &*tool.name).collect();
            let detail = match names.len() {
                0 => "no tools".into(),
                _ => format!("tools: {}", names.join(", ")),
            };
            Row::new("context", Tone::Quiet, detail)
                .with(Block::Aside { title: SYSTEM_PROMPT.into(), text: context.system })
        }
        Payload::Notice(body) => notice(body)?,
        // A host's own entry says in `text` what it is about.
        Payload::Other { ref kind, ref json } => {
            let text = json.parse::<Value>().ok()?.get("text")?.as_str()?.to_owned();
            let spent = payload.usage().as_ref().map(tokens).unwrap_or_default();
            Row::new(&kind.replace('_', " "), Tone::Quiet, spent)
                .with(Block::Output { text })
                .with(Block::Aside { title: "payload".into(), text: json.as_str().to_owned() })
        }
        _ => return None,
    })
}

fn reply(reply: Reply) -> Row {
    let end = match (reply.interrupted, reply.is_truncated()) {
        (true, _) => "interrupted",
        (_, true) => "truncated at the output limit",
        _ => "",
    };
    let spent = reply.usage.as_ref().map(tokens).unwrap_or_default();
    Row::new("assistant", Tone::Model, dotted([reply.model, spent, end.into()]))
        .with(Block::Aside { title: "reasoning".into(), text: reply.reasoning.unwrap_or_default() })
        .with(Block::Said { text: reply.text })
        .with_calls(reply.calls)
}

fn approval(approval: Approval) -> Row {
    let Approval { call, tool, risk, decision, decided_by, reason, actor, via, .. } = approval;
    if decided_by == DecidedBy::Import {
        return Row::new("imported", Tone::Quiet, dotted([tool, reason])).about(call);
    }
    let tone = if decision == Decision::Allowed { Tone::Good } else { Tone::Bad };
    let who = [actor, via.map(|via| format!("via {via}"))].map(Option::unwrap_or_default);
    let parts = [tool, format!("by {decided_by}"), reason].into_iter().chain(who);
    Row::new(decision.as_str(), tone, dotted(parts)).at_tier(risk).about(call)
}

fn result(result: ToolResult) -> Row {
    let (label, tone) = match result.status {
        CallStatus::Ok => ("ok", Tone::Good),
        CallStatus::Error => ("error", Tone::Bad),
        CallStatus::Denied => ("not run", Tone::Quiet),
        CallStatus::Unknown => ("outcome unknown", Tone::Warning),
        CallStatus::Skipped => ("skipped", Tone::Warning),
    };
    let took = result.duration_ms.map(duration).unwrap_or_default();
    let exit = result.exit_code.map(|code| format!("exit {code}")).unwrap_or_default();
    let sandbox = result.sandbox.map(|level| format!("sandbox: {level}")).unwrap_or_default();
    let failures = result.details.as_ref().and_then(|details| details["retried"].as_array());
    let retries = match failures.map_or(0, Vec::len) {
        0 => String::new(),
        count => format!("attempt {}", count + 1),
    };
    let failures = failures.into_iter().flatten().filter_map(Value::as_str);
    let failures = failures.collect::<Vec<_>>().join("\n");
    let mut row = Row::new(label, tone, dotted([result.tool, took, exit, sandbox, retries]))
        .with(Block::Aside { title: "earlier failures".into(), text: failures })
        .with(Block::Output { text: result.output })
        .about(result.call);
    row.status = Some(result.status);
    row.files = result.changes.iter().map(|file| file.path.clone()).collect();
    let changes = result.changes.iter().map(|file| format!("{} {}\n", file.change, file.path));
    match result.details.as_ref().and_then(|details| details.get("diff")) {
        Some(Value::String(diff)) if !diff.is_empty() => {
            row.with(Block::Diff { text: diff.clone() })
        }
        _ => row.with(Block::Output { text: changes.collect() }),
    }
}

fn notice(notice: Notice) -> Option<Row> {
    let quiet = |label, detail: String| Row::new(label, Tone::Quiet, detail);
    let warning = |label, detail: String| Row::new(label, Tone::Warning, detail);
    Some(match notice {
        Notice::Begun { origin, source, name, workspace, host, version, .. } => {
            let label = match origin {
                Origin::Fork => "forked",
                Origin::Import => "imported",
                Origin::Salvage => "salvaged",
                _ => "begun",
            };
            let parts = [
                ("from", source),
                ("named", name),
                ("in", workspace),
                ("on", host),
                ("tole", version),
            ];
            let said = |(word, value): (_, Option<_>)| Some(format!("{word} {}", value?));
            quiet(label, dotted(parts.into_iter().filter_map(said)))
        }
        Notice::Resumed => warning("resumed", String::new()),
        Notice::Rewound { to } => warning("retry", format!("answering seq {to} again")),
        Notice::Asked { call, risk, why, .. } => quiet("asked", why).at_tier(risk).about(call),
        Notice::Parked { call, .. } => quiet("parked", "until a person answers".into()).about(call),
        Notice::AttemptFailed { cause, .. } => warning("attempt failed", cause),
        Notice::FellBack { profile, cause, .. } => {
            warning("fell back", format!("to the profile {profile}: {cause}"))
        }
        Notice::Renamed { name } => quiet("renamed", name),
        Notice::WorkspaceChanged { workspace } => quiet("workspace", workspace),
        Notice::RuleAdded { rule } => warning("rule added", rule.to_string()),
        Notice::RuleRemoved { rule } => quiet("rule removed", rule.to_string()),
        Notice::ModeChanged { mode } => warning("mode", mode.to_string()),
        Notice::WindowLearned { model, tokens } => {
            let size = tokens.map_or("unknown".into(), |tokens| format!("{tokens} tokens"));
            quiet("window", dotted([model, size]))
        }
        Notice::Note { text } => quiet("note", String::new()).with(Block::Output { text }),
        Notice::Undone { restored, removed, spared, redo, .. } => {
            let restored = restored.iter().map(|file| format!("restored {file}"));
            let removed = removed.iter().map(|file| format!("removed {file}"));
            let spared = spared.iter().map(|file| format!("left {file}"));
            let label = if redo { "redone" } else { "undone" };
            warning(label, dotted(restored.chain(removed).chain(spared)))
        }
        Notice::Repaired { bytes, saved_to } => {
            warning("repaired", format!("{bytes} bytes of a torn write set aside in {saved_to}"))
        }
        Notice::Gap { place, cause } => Row::new("gap", Tone::Bad, format!("{place}: {cause}")),
        Notice::Job(job) => {
            let tone = if job.status == JobStatus::Failed { Tone::Bad } else { Tone::Quiet };
            Row::new(&format!("{} {}", job.runner, job.status), tone, job.title)
        }
        _ => return None,
    })
}
