//! The payloads of `event` entries.

use serde::{Deserialize, Serialize};

use crate::{
    CallId, Digest, Mode, Risk, Rule, Seq,
    payload::User,
    words::{is_default, words},
};

/// Something that happened to a session, apart from the conversation itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notice {
    /// The session begins, idle. Any entries before this one came from `source`, and their name,
    /// workspace and rules hold no longer.
    Begun {
        /// How it came to be.
        origin: Origin,
        /// The id of the session, or the name of the format, that it came from.
        source: Option<String>,
        /// Its name.
        name: Option<String>,
        /// Its title. Without one, the first message serves.
        title: Option<String>,
        /// Its workspace. Without one, the next host to open it supplies it.
        workspace: Option<String>,
        /// The model that it talks to. Without one, that of the entries before it holds.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<ModelChoice>,
        /// The machine that it began on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        host: Option<String>,
        /// The version of tole that began it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        version: Option<String>,
    },
    /// An unfinished turn goes on.
    Resumed,
    /// The last message is answered anew. This entry's parent is that message.
    Rewound {
        /// The seq of the parent.
        to: Seq,
    },
    /// A person is being asked about a call.
    #[non_exhaustive]
    Asked {
        /// The call.
        call: CallId,
        /// Its tier.
        risk: Risk,
        /// Why it needs a person.
        why: String,
    },
    /// The question about a call was left open. Resuming asks it again.
    #[non_exhaustive]
    Parked {
        /// The call.
        call: CallId,
    },
    /// A message arrived in mid-turn. It enters the conversation before the next call or request.
    #[non_exhaustive]
    Queued {
        /// The message.
        message: User,
    },
    /// The answer does not fit the turn's schema. The model is told.
    #[non_exhaustive]
    AnswerRejected {
        /// What is wrong with it.
        problem: String,
    },
    /// The branch that was left had effects, which the new answer must not repeat unasked.
    #[non_exhaustive]
    EffectsRemain {
        /// Its Write and Destructive calls, each in a line.
        calls: Vec<String>,
    },
    /// A job that a call left running has ended, or was lost. The model is told.
    #[non_exhaustive]
    BackgroundEnded {
        /// The call that started it.
        call: CallId,
        /// How it ended.
        text: String,
    },
    /// The server took the request only without these images, so later ones leave them out too.
    #[non_exhaustive]
    ImagesLeftOut {
        /// Their hashes.
        images: Vec<Digest>,
        /// What the server said.
        cause: String,
    },
    /// The session talks to this model from here on.
    ModelChosen(ModelChoice),
    /// A request to the model failed and will be tried again.
    #[non_exhaustive]
    AttemptFailed {
        /// What went wrong.
        cause: String,
    },
    /// The model's server stayed down, so the replies that follow are another profile's.
    #[non_exhaustive]
    FellBack {
        /// That profile.
        profile: String,
        /// What went wrong.
        cause: String,
    },
    /// The session has a new name.
    Renamed {
        /// The name.
        name: String,
    },
    /// The session has a new workspace.
    WorkspaceChanged {
        /// The folder.
        workspace: String,
    },
    /// The person allowed calls for the rest of the session.
    RuleAdded {
        /// The rule.
        rule: Rule,
    },
    /// The person took a rule back.
    RuleRemoved {
        /// The rule.
        rule: Rule,
    },
    /// The person switched the mode. It holds only until the session is closed.
    ModeChanged {
        /// The new mode.
        mode: Mode,
    },
    /// The server was asked for a model's window, or named it in an error.
    WindowLearned {
        /// The model.
        model: String,
        /// `None` if the server would not say.
        tokens: Option<u64>,
    },
    /// Something that the model is shown, but not asked to answer.
    Note {
        /// The words.
        text: String,
    },
    /// The changes of some calls were reverted, or made again. The model is told.
    Undone {
        /// The calls.
        calls: Vec<CallId>,
        /// The files that were put back.
        restored: Vec<String>,
        /// The files that were removed. Older records list them as restored.
        #[serde(default, skip_serializing_if = "is_default")]
        removed: Vec<String>,
        /// The files that were left, because they had changed since or had no copy.
        spared: Vec<String>,
        /// An earlier undo was taken back, so the changes stand again.
        #[serde(default, skip_serializing_if = "is_default")]
        redo: bool,
    },
    /// The store set aside a write that a crash had torn.
    Repaired {
        /// How much it cut.
        bytes: u64,
        /// Where it keeps those bytes.
        saved_to: String,
    },
    /// Entries are missing here, because the source of this session was damaged.
    Gap {
        /// Where in the source.
        place: String,
        /// What was wrong there.
        cause: String,
    },
    /// The work that a host runs on this session, such as a pipeline, has a new status.
    Job(Job),
    /// A notice from a later release.
    #[serde(other)]
    Unknown,
}

words! {
    /// How a session came to be.
    #[non_exhaustive]
    Origin {
        /// It began empty.
        New = "new",
        /// It continues another session from one of its entries.
        Fork = "fork",
        /// It was read from a file.
        Import = "import",
        /// It holds what was sound in a damaged session.
        Salvage = "salvage",
    }
}

/// The model that a session talks to, so that a later run does not pick another in silence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelChoice {
    /// The profile of the settings, if one was in force.
    pub profile: Option<String>,
    /// The model's name.
    pub model: String,
    /// The server's host and port.
    pub server: String,
    /// Whether the server is on this machine.
    #[serde(default)]
    pub local: bool,
}

impl ModelChoice {
    /// This model on this server.
    pub fn new(profile: Option<String>, model: String, server: String, local: bool) -> Self {
        Self { profile, model, server, local }
    }
}

/// Work that a host runs on a session in place of turns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// What runs it, such as `flow`. That is who can resume it.
    pub runner: String,
    /// What it is called.
    pub title: String,
    /// Where it stands.
    pub status: JobStatus,
}

impl Job {
    /// A job in this status.
    pub fn new(runner: impl Into<String>, title: impl Into<String>, status: JobStatus) -> Self {
        Self { runner: runner.into(), title: title.into(), status }
    }
}

words! {
    /// Where a job stands.
    JobStatus {
        /// It has work left. Without a writer, it was interrupted.
        Running = "running",
        /// It waits for something from outside.
        Waiting = "waiting",
        /// It ended with an error.
        Failed = "failed",
        /// It ended with a result.
        Done = "done",
    }
}
