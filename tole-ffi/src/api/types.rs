use serde::{Deserialize, Serialize};

/// What to open. In JSON, whatever is left out takes its default.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The folder that holds the record, as `TOLE_HOME` does for the command line.
    pub home: String,
    /// Where a new session goes. An existing one is found in either store.
    pub store: StoreKind,
    /// A session's name or id. A new name creates the session, and so does none.
    pub session: Option<String>,
    /// The model's server, such as `http://localhost:8080/v1`.
    pub base_url: String,
    /// The model.
    pub model: String,
    /// Its key, if it needs one.
    pub api_key: Option<String>,
    /// The system prompt.
    pub system: String,
    /// The absolute path of the folder in which the built-in tools work. If the session had
    /// another, its open calls are closed, because they were meant for that one.
    pub workspace: Option<String>,
    /// The built-in tools to offer, such as `read_file`. They need a workspace.
    pub builtin_tools: Vec<String>,
    /// The tools that the host runs itself.
    pub tools: Vec<HostTool>,
    /// Rules for Write calls that may run unasked.
    pub allow: Vec<String>,
    /// Rules for calls that may never run.
    pub deny: Vec<String>,
    /// Gives the whole assistant of `tole chat`: its instructions with `system` added, memory,
    /// skills, `@path`, and every built-in tool unless `builtin_tools` names some. It needs a
    /// workspace.
    pub full: bool,
    /// Further settings, written as in `config.toml`: MCP servers, prices, limits. The fields above
    /// beat them.
    pub settings: String,
    /// Also reads the user's `config.toml` and environment. `home` may then be left out.
    pub user_settings: bool,
}

/// A kind of store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StoreKind {
    /// One file per session.
    #[default]
    Jsonl,
    /// One database for all.
    Sqlite,
}

/// A tool that the host runs when it gets [`Event::RunTool`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostTool {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The JSON Schema of its arguments, as text. The host checks the arguments that it gets.
    pub parameters: String,
    /// The tier of all its calls.
    pub risk: Risk,
}

/// A call's tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    /// It changes nothing.
    ReadOnly,
    /// It changes something.
    Write,
    /// It removes or discards data. Only a person can allow it.
    Destructive,
}

/// What a turn has to tell or to ask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The message is durable.
    Accepted,
    /// A message that was sent in mid-turn has entered the conversation.
    Steered {
        /// What was said.
        text: String,
    },
    /// The next piece of the reply.
    Text {
        /// The piece.
        text: String,
    },
    /// The next piece of the model's thinking.
    Reasoning {
        /// The piece.
        text: String,
    },
    /// A request failed and will be made again. The pieces of its reply are void.
    Retrying {
        /// What went wrong.
        cause: String,
    },
    /// Something that the person should know.
    Warning {
        /// The words.
        text: String,
    },
    /// A remark for the person.
    Note {
        /// The words.
        text: String,
    },
    /// Show this to a person, and pass on their yes or no with `confirm`.
    Confirm {
        /// What to name in the answer.
        id: String,
        /// The question.
        text: String,
    },
    /// The gate has decided on a call.
    Decision {
        /// The call.
        call: String,
        /// `allowed` or `denied`.
        decision: String,
        /// `user`, `rule` or `policy`.
        decided_by: String,
    },
    /// Show this to a person, and pass on their [`Answer`]. The turn waits.
    Approval {
        /// The call.
        call: String,
        /// Its tool.
        tool: String,
        /// Its tier.
        risk: Risk,
        /// What it works on, in a line.
        title: String,
        /// Why it needs a person.
        why: String,
        /// What will happen: the command, the diff or the arguments.
        preview: String,
        /// The rules that [`Answer::Always`] would add. If it is empty, do not offer that.
        always: Vec<String>,
    },
    /// Run this call of a [`HostTool`], and pass on its result. The turn waits.
    RunTool {
        /// The call.
        call: String,
        /// Its tool.
        tool: String,
        /// A JSON object, as text.
        arguments: String,
    },
    /// A call begins to run.
    ToolStarted {
        /// The call.
        call: String,
        /// Its tool.
        tool: String,
        /// What it works on, in a line.
        title: String,
    },
    /// The next piece of a running command's output.
    ToolProgress {
        /// The call.
        call: String,
        /// The piece, which may hold control characters.
        text: String,
    },
    /// A call has its result, whether or not it ran.
    ToolFinished {
        /// The call.
        call: String,
        /// Its tool.
        tool: String,
        /// `ok`, `error`, `denied`, `unknown` or `skipped`.
        status: String,
        /// What the model was told.
        output: String,
        /// The exit code of its command.
        exit_code: Option<i32>,
        /// What a file tool changed, as a unified diff.
        diff: Option<String>,
        /// The files that it changed.
        files: Vec<String>,
    },
    /// The last event of every `command`.
    Responded {
        /// What it came to: `{type, value}`, as JSON text.
        response: Option<String>,
        /// Why it failed.
        error: Option<ToleError>,
    },
    /// The last event of every `send` and `resume`.
    TurnEnded {
        /// `done`, `failed` or `cancelled`.
        outcome: String,
        /// The text of the last reply.
        answer: String,
        /// Why it failed.
        error: Option<ToleError>,
        /// `complete`, `truncated` or `refused`.
        finish: String,
        /// What it took, if the server said.
        usage: Option<Usage>,
        /// The files that it changed.
        files: Vec<String>,
    },
}

/// What a turn took.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens sent, the cached ones included.
    pub input_tokens: u64,
    /// Tokens received.
    pub output_tokens: u64,
    /// The part of the input that came from the server's cache.
    pub cached_tokens: u64,
    /// What the server charged, or else what the settings' `[prices]` say.
    pub cost: Option<f64>,
}

/// An entry that a search found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SearchHit {
    /// Its session's id.
    pub session: String,
    /// Its place in the session.
    pub seq: u64,
    /// When it was written, in UTC.
    pub at: String,
    /// The text around the match, on one line.
    pub snippet: String,
}

/// A person's decision on a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Run it.
    Yes,
    /// Run it, and calls like it for the rest of the session.
    Always,
    /// Do not run it.
    No,
}

/// One line of a list of sessions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: Option<String>,
    /// The start of its first message.
    pub title: Option<String>,
    /// `jsonl` or `sqlite`.
    pub store: String,
    /// `idle`, `running`, `interrupted`, `failed` or `waiting`.
    pub state: String,
    /// When its last entry was written, in UTC.
    pub updated_at: String,
}

/// One entry of a session's record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// Its place in the session.
    pub seq: u64,
    /// Its id.
    pub id: String,
    /// The entry before it on its branch.
    pub parent: Option<String>,
    /// When it was written, in UTC.
    pub at: String,
    /// Its kind.
    pub kind: String,
    /// Its payload, as JSON text.
    pub payload: String,
    /// Its hash.
    pub hash: String,
}

/// A failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ToleError {
    /// What to match on.
    pub kind: ErrorKind,
    /// The cause, for a person.
    pub message: String,
}

/// What sort of failure it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or the configuration is wrong.
    Invalid,
    /// A turn is running already.
    Busy,
    /// There is no such session, or nothing waits for that answer.
    NotFound,
    /// Another writer holds the session.
    InUse,
    /// The store failed. Open the session anew.
    Storage,
    /// The model could not be asked, or the turn reached a limit. It can be resumed.
    Model,
    /// A fault in tole. Open the session anew.
    Panic,
}
