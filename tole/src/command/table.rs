//! The commands, and reading one from a line.

use serde::Serialize;

use super::error::CommandError;

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    New,
    Sessions,
    Name,
    Fork,
    Model,
    Mode,
    Status,
    Retry,
    Resume,
    Diff,
    Undo,
    Redo,
    Output,
    Jobs,
    Summarize,
    Search,
    Memory,
    Inbox,
    Usage,
    Tools,
    Rules,
    Export,
    Copy,
    Cd,
    Edit,
    Help,
    Quit,
    /// Any other name is taken for a skill's.
    Skill,
}

/// Each command, what follows it, and what it does.
const COMMANDS: [(Action, &str, &str, &str); 27] = [
    (Action::New, "/new", "[NAME]", "Start another session"),
    (Action::Sessions, "/sessions", "[SESSION]", "List the sessions, or switch to one"),
    (Action::Name, "/name", "[NAME]", "Name this session"),
    (Action::Fork, "/fork", "[NAME]", "Go on in a copy of this session"),
    (Action::Model, "/model", "[NAME]", "List the models and profiles, or switch to one"),
    (Action::Mode, "/mode", "[MODE]", "Switch among read-only, ask, edits and yes"),
    (Action::Status, "/status", "", "Show the model, mode, sandbox and instructions"),
    (Action::Retry, "/retry", "", "Answer the last message again"),
    (Action::Resume, "/resume", "", "Go on with an interrupted or failed turn"),
    (Action::Diff, "/diff", "", "Show the last turn's file changes"),
    (Action::Undo, "/undo", "", "Revert the last turn's file changes"),
    (Action::Redo, "/redo", "", "Bring back what was undone"),
    (Action::Output, "/output", "[JOB]", "Show all output of the last command, or of a job"),
    (Action::Jobs, "/jobs", "[stop JOB]", "List the background jobs, or stop one"),
    (Action::Summarize, "/summarize", "", "Fold the conversation so far into a summary"),
    (Action::Search, "/search", "TEXT", "Search all sessions"),
    (
        Action::Memory,
        "/memory",
        "[forget TEXT]",
        "List what is remembered, or drop a fact; also edit and undo",
    ),
    (Action::Inbox, "/inbox", "", "Read the reminders and results of schedules"),
    (Action::Usage, "/usage", "", "Show the tokens used"),
    (Action::Tools, "/tools", "", "List the model's tools"),
    (Action::Rules, "/rules", "[remove RULE]", "List what runs unasked, or take a rule back"),
    (Action::Export, "/export", "[FILE]", "Save this session as .md, .html, .jsonl or .json"),
    (Action::Copy, "/copy", "[code]", "Copy the last reply, or its last code block"),
    (Action::Cd, "/cd", "[FOLDER]", "Show or change the workspace"),
    (Action::Edit, "/edit", "[TEXT]", "Write the message in $EDITOR"),
    (Action::Help, "/help", "", "Show this list"),
    (Action::Quit, "/quit", "", "Leave"),
];

/// Names that people know from other tools, and ours.
const SYNONYMS: [(&str, &str); 5] = [
    ("/", "/help"),
    ("/?", "/help"),
    ("/clear", "/new"),
    ("/compact", "/summarize"),
    ("/exit", "/quit"),
];

/// A slash command, as it was written. [`run`](Self::run) does it, and returns data for the host to
/// show.
///
/// ```
/// use tole::Command;
///
/// assert!(Command::parse("/undo").is_some());
/// assert!(Command::parse("/etc/hosts is broken").is_none());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub(super) action: Action,
    pub(super) name: String,
    pub(super) argument: Option<String>,
}

/// One line of a list of commands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CommandHelp {
    /// Its name, with the slash.
    pub name: String,
    /// What may follow it.
    pub argument: String,
    /// What it does.
    pub description: String,
    /// It has the model follow a skill, or sends the prompt of an MCP server.
    pub is_skill: bool,
}

impl Command {
    /// The command in `line`, or `None` if the line is a message.
    pub fn parse(line: &str) -> Option<Self> {
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if !name.strip_prefix('/')?.chars().all(|c| c.is_alphanumeric() || "-_?:".contains(c)) {
            return None;
        }
        // Only the name of an MCP server's prompt has a colon, and its letter case counts.
        let name = if name.contains(':') { name.to_owned() } else { name.to_lowercase() };
        let ours =
            SYNONYMS.iter().find(|(theirs, _)| *theirs == name).map_or(&*name, |found| found.1);
        let known = COMMANDS.iter().find(|(_, known, ..)| *known == ours);
        let argument = Some(argument.trim()).filter(|text| !text.is_empty()).map(str::to_owned);
        Some(Self { action: known.map_or(Action::Skill, |known| known.0), name, argument })
    }

    /// Its name with the slash, also if it was written by another.
    pub fn name(&self) -> &str {
        COMMANDS.iter().find(|known| known.0 == self.action).map_or(&self.name, |known| known.1)
    }

    /// Whether it asks the model, so that it takes a while and can be cancelled.
    pub fn asks_model(&self) -> bool {
        matches!(self.action, Action::Retry | Action::Resume | Action::Summarize | Action::Skill)
    }

    /// Whether it may run `api_key_command`, which may want the terminal.
    pub fn reads_key(&self) -> bool {
        matches!(self.action, Action::New | Action::Sessions | Action::Fork | Action::Model)
    }

    pub(super) fn check_form(&self) -> Result<(), CommandError> {
        let takes_nothing = |(action, _, argument, _): &(_, _, &str, _)| {
            *action == self.action && argument.is_empty()
        };
        match self.argument.is_some() && COMMANDS.iter().any(takes_nothing) {
            true => Err(CommandError::TakesNothing(self.name.clone())),
            false => Ok(()),
        }
    }
}

pub(super) fn built_in() -> impl Iterator<Item = CommandHelp> {
    COMMANDS.iter().map(|&(_, name, argument, description)| CommandHelp {
        name: name.into(),
        argument: argument.into(),
        description: description.into(),
        is_skill: false,
    })
}
