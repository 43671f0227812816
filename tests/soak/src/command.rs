//! One command line of tole, what it is meant to do, and how it ended.

use std::fmt;

use serde_json::Value;

use crate::marker::Marker;

/// What a command is meant to do, which is all that the invariants know about it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Intent {
    /// Sends these messages, in order.
    Send(Vec<Marker>),
    /// Goes on with what the session holds: resumes, retries, summarizes or signals.
    Continue,
    /// Starts the flow with this order number, or goes on with that run.
    RunFlow(Marker),
    /// Adds a schedule, or runs one by hand.
    Schedule,
    /// Runs what is due, or reads the inbox.
    Tick,
    Undo,
    Redo,
    /// Makes a new session from the target.
    Copy,
    /// Moves the target to this store.
    Move(&'static str),
    /// Gives the target this name.
    Rename(&'static str),
    Compact,
    Remove,
    /// Makes a session from standard input.
    Import,
    /// Prints the target in the form that `import` takes back.
    Export,
    /// Prints one row, with `session` and `seq`, for each message of a person in any session.
    ListMessages,
    /// Prints something else, and changes nothing.
    Read,
}

#[derive(Clone, Debug)]
pub(crate) struct Command {
    pub(crate) intent: Intent,
    pub(crate) args: Vec<String>,
    pub(crate) stdin: String,
    /// The name or id by which it addresses a session.
    pub(crate) target: Option<String>,
}

impl Command {
    pub(crate) fn new(intent: Intent, args: &[&str]) -> Self {
        let args = args.iter().map(|&arg| arg.to_owned()).collect();
        Self { intent, args, stdin: String::new(), target: None }
    }

    pub(crate) fn target(mut self, target: &str) -> Self {
        self.target = Some(target.to_owned());
        self
    }

    pub(crate) fn stdin(mut self, text: impl Into<String>) -> Self {
        self.stdin = text.into();
        self
    }

    pub(crate) fn args<'a>(mut self, more: impl IntoIterator<Item = &'a str>) -> Self {
        self.args.extend(more.into_iter().map(str::to_owned));
        self
    }

    pub(crate) fn messages(&self) -> &[Marker] {
        match &self.intent {
            Intent::Send(markers) => markers,
            _ => &[],
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tole")?;
        for arg in &self.args {
            if arg.contains([' ', '"']) {
                write!(f, " {:?}", shorten(arg, 70))?;
            } else {
                write!(f, " {arg}")?;
            }
        }
        if !self.stdin.is_empty() {
            write!(f, " <<< {:?}", shorten(&self.stdin, 100))?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Code(i32),
    /// The soak killed it.
    Killed,
    /// It was still running at the time limit.
    TimedOut,
    /// A signal that the soak did not send ended it.
    Signal(i32),
}

/// A command that has ended.
#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub(crate) command: Command,
    pub(crate) exit: Exit,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    pub(crate) fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// The session that `--json` reported.
    pub(crate) fn reported_session(&self) -> Option<String> {
        let printed: Value = serde_json::from_str(&self.stdout).ok()?;
        printed["session"].as_str().map(str::to_owned)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> ", self.command)?;
        match self.exit {
            Exit::Code(code) => write!(f, "exit {code}")?,
            Exit::Killed => write!(f, "killed")?,
            Exit::TimedOut => write!(f, "timed out")?,
            Exit::Signal(signal) => write!(f, "signal {signal}")?,
        }
        let said = if self.stderr.is_empty() { &self.stdout } else { &self.stderr };
        if !self.succeeded() && !said.is_empty() {
            write!(f, " {:?}", shorten(said.trim(), 300))?;
        }
        Ok(())
    }
}

fn shorten(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
