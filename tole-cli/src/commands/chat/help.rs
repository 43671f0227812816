//! The commands of the chat, as `/help` and Tab completion list them.

use tole_terminal::{Style, safe_line};

use super::{Chat, reports::fit};

/// Each command, what follows it, and what it does.
const COMMANDS: [(&str, &str, &str); 19] = [
    ("/new", "[NAME]", "Start another session"),
    ("/sessions", "[SESSION]", "List the sessions, or switch to one"),
    ("/name", "[NAME]", "Name this session"),
    ("/fork", "[NAME]", "Go on in a copy of this session"),
    ("/model", "[NAME]", "List the models and profiles, or switch to one"),
    ("/retry", "", "Answer the last message again"),
    ("/resume", "", "Go on with an interrupted or failed turn"),
    ("/undo", "", "Revert the file changes of the last turn that made any"),
    ("/summarize", "", "Fold the conversation so far into a summary"),
    ("/search", "TEXT", "Search all sessions"),
    ("/usage", "", "Show the tokens used"),
    ("/tools", "", "List the model's tools"),
    ("/rules", "[remove RULE]", "List what runs unasked, or take a rule back"),
    ("/export", "[FILE]", "Save this session as .md, .html, .jsonl or .json"),
    ("/copy", "[code]", "Copy the last reply, or its last code block"),
    ("/cd", "[FOLDER]", "Show or change the workspace"),
    ("/edit", "[TEXT]", "Write the message in $EDITOR"),
    ("/help", "", "Show this list"),
    ("/quit", "", "Leave"),
];

const KEYS: [(&str, &str); 6] = [
    ("!COMMAND", "Run a command yourself, and show the model its output"),
    ("@PATH", "Attach a text file or an image"),
    ("Alt-Enter, \\ Enter", "Start a new line in the message"),
    ("Tab, Up, Ctrl-R", "Complete a command or path; recall or search a line"),
    ("Ctrl-C", "Stop the turn, or clear the line"),
    ("Ctrl-D", "Leave"),
];

/// Whether `name` is a command that takes nothing after it.
pub(super) fn stands_alone(name: &str) -> bool {
    COMMANDS.iter().any(|(known, argument, _)| *known == name && argument.is_empty())
}

impl Chat {
    pub(super) fn completions(&self) -> Vec<String> {
        let skills = self.host.skills().list(self.session.workspace());
        let commands = COMMANDS.iter().map(|(name, ..)| (*name).to_owned());
        commands.chain(skills.iter().map(|skill| format!("/{}", skill.name))).collect()
    }

    pub(super) fn help(&self) {
        let style = Style::stdout();
        let row = |name: &str, does: &str| {
            let name = format!("{:<22}", safe_line(name));
            format!("{} {}", style.cyan(&name), fit(does, name.chars().count() + 1))
        };
        let skills = self.host.skills().list(self.session.workspace());
        let commands =
            COMMANDS.iter().map(|(name, rest, does)| row(&format!("{name} {rest}"), does));
        let skills =
            skills.iter().map(|skill| row(&format!("/{}", skill.name), &skill.description));
        let keys = KEYS.iter().map(|(keys, does)| row(keys, does));
        let gap = || [String::new()];
        self.show(commands.chain(gap()).chain(skills).chain(gap()).chain(keys));
    }
}
