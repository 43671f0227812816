//! Sessions as a list shows them.

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Head, Outcome, Seq, SessionId, StorageError, payload::JobStatus, state::State,
    words::words,
};

words! {
    /// Where a session stands.
    Status {
        /// Nothing is unfinished.
        Idle = "idle",
        /// A process is working on it.
        Running = "running",
        /// A turn or a job was cut short, and can be resumed.
        Interrupted = "interrupted",
        /// Its last turn or its job failed, or it is damaged.
        Failed = "failed",
        /// A call waits for a person, or its job waits for something from outside.
        Waiting = "waiting",
    }
}

/// One line of a list of sessions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionInfo {
    /// Its id.
    pub id: SessionId,
    /// Its name.
    pub name: Option<String>,
    /// The [kind of store](crate::Store::kind) that holds it.
    pub store: String,
    /// Where it stands.
    pub state: Status,
    /// The start of its first message.
    pub title: Option<String>,
    /// Its workspace.
    pub workspace: Option<String>,
    /// When it began.
    pub created_at: String,
    /// When its last entry was written.
    pub updated_at: String,
    /// Its last seq.
    pub seq: Seq,
    /// Its head hash.
    pub hash: Digest,
    /// Why it cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl SessionInfo {
    /// Describes the session at `head`, as if it had no writer. A store turns
    /// [`Status::Interrupted`] into [`Status::Running`] while the session is locked.
    pub fn new(id: SessionId, store: &str, head: &Head) -> Self {
        match State::of(head) {
            Ok(state) => Self::of_state(id, store, state),
            Err(error) => Self::damaged(id, store, &error),
        }
    }

    /// Describes a session that cannot be read.
    pub fn damaged(id: SessionId, store: &str, cause: &StorageError) -> Self {
        let blank = Self::of_state(id, store, State::default());
        Self { state: Status::Failed, damage: Some(cause.to_string()), ..blank }
    }

    fn of_state(id: SessionId, store: &str, state: State) -> Self {
        Self {
            id,
            state: state.status(),
            name: state.facts.name,
            store: store.to_owned(),
            title: state.facts.title,
            workspace: state.facts.workspace,
            created_at: state.facts.created_at,
            updated_at: state.lane.map(|lane| lane.at).unwrap_or_default(),
            seq: state.seq,
            hash: state.hash,
            damage: None,
        }
    }
}

impl State {
    pub(crate) fn status(&self) -> Status {
        match (self.facts.job.as_ref().map(|job| job.status), self.op.ended) {
            _ if self.is_parked() => Status::Waiting,
            _ if !self.is_idle() => Status::Interrupted,
            (Some(JobStatus::Waiting), _) => Status::Waiting,
            (Some(JobStatus::Failed), _) | (_, Some(Outcome::Failed)) => Status::Failed,
            (Some(JobStatus::Running), _) | (_, Some(Outcome::Cancelled)) => Status::Interrupted,
            _ => Status::Idle,
        }
    }
}
