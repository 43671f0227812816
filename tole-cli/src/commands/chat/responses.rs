//! Showing what a slash command came to.

use pulldown_cmark::{Event, Parser, Tag};
use tole::{ChatStatus, CommandHelp, Mode, Response};
use tole_core::{AskFrom, Policy, Rule, SessionId, SessionInfo, ToolSpec, Usage, text::headline};
use tole_terminal::{Copied, Screen, Style, TurnSummary, safe, safe_line};

use crate::{
    commands::{diff, memory, undo},
    error::{CliError, Result},
    output,
};

const ROWS_MAX: usize = 15;

const KEYS: [(&str, &str); 8] = [
    ("!COMMAND", "Run a command yourself, and show the model its output"),
    ("@PATH", "Attach text, a PDF, docx, xlsx or an image"),
    ("Alt-Enter, \\ Enter", "Start a new line in the message"),
    ("Tab, Up, Ctrl-R", "Complete a command or path; recall or search a line"),
    ("Typing during a turn", "Steer it: Enter sends that before its next step"),
    ("Esc", "Stop the turn"),
    ("Ctrl-C", "Stop the turn, or clear the line"),
    ("Ctrl-D", "Leave"),
];

/// `current` is the chat's session.
pub(super) fn show(response: Response, current: SessionId, screen: &Screen) -> Result<()> {
    let print =
        |lines: Vec<String>| lines.iter().for_each(|line| screen.print(&format!("{line}\n")));
    match response {
        Response::Note(text) => output::note(text),
        Response::Help(commands) => print(help(&commands)),
        Response::Sessions(sessions) => {
            print(sessions.iter().take(ROWS_MAX).map(|one| session_row(one, current)).collect());
            output::note(match sessions.len() {
                0 => "There are no sessions yet.".into(),
                1..=ROWS_MAX => "/sessions NAME switches to one.".into(),
                all => format!("/sessions NAME switches to one; `tole sessions` lists all {all}."),
            });
        }
        Response::Name { name, id } => {
            print(vec![format!("{} ({id})", safe_line(name.as_deref().unwrap_or("no name")))]);
        }
        Response::Models { current, profiles, others } => {
            print(models(&current, &profiles, &others));
            output::note("/model NAME switches to one.");
        }
        Response::Mode(mode) => print(modes(mode)),
        Response::Status(status) => print(status_rows(&status)),
        Response::Diff(changes) => diff::show(&changes)?,
        Response::Undone(undone) => undo::show(&undone)?,
        Response::Facts(facts) => memory::show(&facts)?,
        Response::Output(text) => show_output(&text, screen),
        Response::Jobs(jobs) => print(jobs.iter().map(|job| fit(job, 0)).collect()),
        #[cfg(feature = "sqlite")]
        Response::Hits(hits) => crate::commands::audit::search::show(&hits)?,
        Response::Usage { turn, session } => {
            let last = turn.iter().map(|usage| usage_row("Last turn:   ", usage));
            print(last.chain([usage_row("This session:", &session)]).collect());
            output::note("`tole usage` covers all sessions, with costs.");
        }
        Response::Tools(tools) if tools.is_empty() => output::note("The model has no tools."),
        Response::Tools(tools) => print(tools.iter().map(tool_row).collect()),
        Response::Rules { policy, session } => print(rules(&policy, &session)),
        Response::Copy { reply, code_only } => copy(&reply, code_only)?,
        Response::Workspace(folder) => print(vec![safe_line(&folder.to_string_lossy()).into()]),
        _ => {}
    }
    Ok(())
}

pub(super) fn summary_line(turn: &tole::TurnSummary) -> TurnSummary {
    let line = TurnSummary::new().files_changed(turn.files.len());
    turn.cost.into_iter().fold(line.window(turn.used_tokens, turn.window_tokens), TurnSummary::cost)
}

/// `text` made safe, on what is left of a row after `taken` columns.
fn fit(text: &str, taken: usize) -> String {
    let room = Style::stdout().width().unwrap_or(160).saturating_sub(taken + 1).max(20);
    safe_line(&headline(text, room)).into_owned()
}

/// A name in a column of `width`, and a text beside it.
fn row(name: &str, width: usize, text: &str) -> String {
    let name = format!("{:<width$}", safe_line(name));
    format!("{} {}", Style::stdout().cyan(&name), fit(text, name.chars().count() + 1))
}

fn help(commands: &[CommandHelp]) -> Vec<String> {
    let rows = |are_skills: bool| {
        let commands = commands.iter().filter(move |command| command.is_skill == are_skills);
        commands.map(|one| row(&format!("{} {}", one.name, one.argument), 23, &one.description))
    };
    let keys = KEYS.iter().map(|(keys, does)| row(keys, 23, does));
    let gap = || [String::new()];
    rows(false).chain(gap()).chain(rows(true)).chain(gap()).chain(keys).collect()
}

fn session_row(session: &SessionInfo, current: SessionId) -> String {
    let style = Style::stdout();
    let name = session.name.clone().unwrap_or_else(|| session.id.short());
    let name = format!("{:<14}", safe_line(&headline(&name, 24)));
    let is_current = session.id == current;
    let mark = if is_current { '*' } else { ' ' };
    let state = if is_current { "this one" } else { session.state.as_str() };
    let about = format!("{} {state:<11}", local(&session.updated_at));
    let taken = name.chars().count() + about.len() + 4;
    let title = fit(session.title.as_deref().unwrap_or_default(), taken);
    format!("{mark} {} {} {title}", style.cyan(&name), style.dim(&about))
}

/// A time of the record, to the minute and in the local zone.
fn local(at: &str) -> String {
    let zoned =
        at.parse().map(|at: jiff::Timestamp| at.to_zoned_datetime(jiff::tz::TimeZone::system()));
    zoned.map_or_else(|_| " ".repeat(16), |at| at.strftime("%Y-%m-%d %H:%M").to_string())
}

fn models(current: &str, profiles: &[(String, String)], others: &[String]) -> Vec<String> {
    let profiles = profiles.iter().map(|(name, model)| format!("{name} (profile: {model})"));
    let choices = profiles.chain(others.iter().take(ROWS_MAX).cloned());
    let more = (others.len() > ROWS_MAX).then(|| format!("and {} more", others.len() - ROWS_MAX));
    let rest = choices.chain(more).map(|choice| format!("  {}", fit(&choice, 2)));
    [format!("* {}", safe_line(current))].into_iter().chain(rest).collect()
}

pub(crate) fn describe(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => "Nothing is changed: the model reads, and makes a plan.",
        Mode::Ask => "Write calls ask, unless a rule allows them.",
        Mode::Edits => "Edits and commits here run unasked; other Write calls ask.",
        Mode::Yes => "Write calls that tole can classify run unasked.",
    }
}

fn modes(current: Mode) -> Vec<String> {
    let mark = |mode| if mode == current { '*' } else { ' ' };
    Mode::ALL.map(|mode| row(&format!("{} {mode}", mark(mode)), 11, describe(mode))).into()
}

fn status_rows(status: &ChatStatus) -> Vec<String> {
    let style = Style::stdout();
    let turn = &status.turn;
    let server = status.server.iter().map(|server| format!(" on {server}"));
    let profile = status.profile.iter().map(|profile| format!(" (profile {profile})"));
    let files = status.instruction_files.iter().map(|file| file.display().to_string());
    let or_none = |text: String| if text.is_empty() { "none".to_owned() } else { text };
    let rows = [
        ("model", status.model.clone() + &String::from_iter(server.chain(profile))),
        ("mode", status.mode.to_string()),
        ("sandbox", status.sandbox.clone()),
        ("workspace", status.workspace.display().to_string()),
        ("instructions", or_none(files.collect::<Vec<_>>().join(", "))),
        ("window", format!("about {} of {} tokens", turn.used_tokens, turn.window_tokens)),
        ("jobs", format!("{} running", status.jobs)),
        ("last changed", or_none(turn.files.join(", "))),
        ("last cost", turn.cost.map_or("not known".into(), |cost| format!("{cost:.4}"))),
    ];
    let show = |(name, value): (&str, String)| {
        let name = style.cyan(&format!("{name:<12} "));
        let options = textwrap::Options::new(style.width().unwrap_or(usize::MAX))
            .initial_indent(&name)
            .subsequent_indent("             ")
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        textwrap::fill(&safe_line(&value), options)
    };
    rows.map(show).into()
}

/// In parts, so that a long output is never copied whole.
fn show_output(mut text: &str, screen: &Screen) {
    while !text.is_empty() {
        let limit = text.floor_char_boundary(64 << 10);
        let end = text[..limit].rfind('\n').map_or(limit, |at| at + 1);
        let (part, rest) = text.split_at(end);
        screen.print(&safe(part));
        if rest.is_empty() && !part.ends_with('\n') {
            screen.print("\n");
        }
        text = rest;
    }
}

fn usage_row(label: &str, usage: &Usage) -> String {
    let Usage { input_tokens, output_tokens, cached_tokens, .. } = usage;
    format!("{label} {input_tokens} tokens in ({cached_tokens} cached), {output_tokens} out")
}

fn tool_row(tool: &ToolSpec) -> String {
    row(&tool.name, 16, &tool.description)
}

fn rules(policy: &Policy, of_session: &[Rule]) -> Vec<String> {
    let style = Style::stdout();
    let rows = |verb: String, rules: &[Rule], from: &str| -> Vec<_> {
        let row =
            |rule: &Rule| format!("{verb} {} {}", safe_line(&rule.to_string()), style.dim(from));
        rules.iter().map(row).collect()
    };
    let threshold = match (policy.mode(), policy.ask_from) {
        (Mode::Ask, AskFrom::ReadOnly) => "Every call asks, unless a rule allows it.",
        (mode, _) => describe(mode),
    };
    [
        vec![format!("{threshold} Destructive calls always ask.")],
        rows(style.red("deny "), &policy.deny, "(settings)"),
        rows(style.green("allow"), &policy.allow, "(settings)"),
        rows(style.green("allow"), of_session, "(this session)"),
    ]
    .concat()
}

fn copy(reply: &str, code_only: bool) -> Result<()> {
    let text = if code_only { last_code_block(reply) } else { Some(reply.to_owned()) };
    let text = text.ok_or_else(|| CliError::usage("the last reply has no code block"))?;
    // It is likely to be pasted into a terminal.
    output::note(match tole_terminal::copy(&safe(&text)) {
        Some(Copied::ByProgram) => "Copied.",
        Some(_) => "Copied, if your terminal lets programs set the clipboard (OSC 52).",
        None => {
            return Err(CliError::usage("there is no clipboard here")
                .hint("/export saves the conversation as a file"));
        }
    });
    Ok(())
}

fn last_code_block(text: &str) -> Option<String> {
    let mut is_inside = false;
    let mut block = None::<String>;
    for event in Parser::new(text) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => {
                is_inside = true;
                block = Some(String::new());
            }
            Event::Text(code) if is_inside => block.get_or_insert_default().push_str(&code),
            _ => is_inside = false,
        }
    }
    block.map(|code| code.trim_end().to_owned())
}
