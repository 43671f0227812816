//! The registers, typed. They are a function of the entries and of nothing else.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    CallId, DecidedBy, Digest, EntryId, Head, Json, Outcome, Risk, Rule, Seq, StorageError, Usage,
    payload::{Job, JobStatus, ModelChoice, Origin},
    record::NAME_REGISTER,
    words::is_default,
};

const PENDING: &str = "pending/";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct State {
    pub(crate) seq: Seq,
    pub(crate) hash: Digest,
    pub(crate) lane: Option<Lane>,
    pub(crate) op: Op,
    /// The open calls, in the order in which they run.
    pub(crate) pending: VecDeque<Pending>,
    pub(crate) facts: Facts,
}

/// The tip of the active branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub(crate) id: EntryId,
    pub(crate) at: String,
}

/// The program counter of the turn. With the first open call, it says what happens next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Op {
    /// How the last turn ended; `None` while one is open.
    pub(crate) ended: Option<Outcome>,
    /// Replies since the turn began, or was resumed after its end.
    pub(crate) steps: u32,
    /// A call's outcome is unknown and the model may repeat it in other words, so every Write call
    /// needs a person until the next message.
    pub(crate) cautious: bool,
    /// Nobody has been told of that outcome, so the next message does not end the caution.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) unreported: bool,
    /// The entries of the messages that wait to steer the turn, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) queued: Vec<Seq>,
    /// The message whose schema the answer must fit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) schema: Option<Seq>,
    /// The last answer did not fit that schema.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) repairing: bool,
    /// A result since the last message was a stranger's text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) read_untrusted: bool,
}

impl Default for Op {
    fn default() -> Self {
        Self {
            ended: Some(Outcome::Done),
            steps: 0,
            cautious: false,
            unreported: false,
            queued: Vec::new(),
            schema: None,
            repairing: false,
            read_untrusted: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pending {
    #[serde(skip)]
    pub(crate) call: CallId,
    pub(crate) tool: String,
    /// The entry that holds the call's arguments, and the call's place in it.
    pub(crate) seq: Seq,
    pub(crate) position: usize,
    pub(crate) stage: Stage,
    pub(crate) starts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Requested,
    Asked,
    Parked,
    Allowed { risk: Option<Risk>, by: DecidedBy },
    Denied,
    Started { risk: Risk, seq: Seq },
}

macro_rules! facts {
    ($($(#[$doc:meta])* $vis:vis $field:ident: $type:ty = $key:expr,)*) => {
        /// What holds for a session as a whole: its `fact` registers.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Facts {
            $($(#[$doc])* #[serde(default)] $vis $field: $type,)*
        }

        impl Facts {
            /// Reads them from a session's head.
            pub fn of(head: &Head) -> Result<Self, StorageError> {
                Ok(Self { $($field: read(head, $key)?,)* })
            }

            fn write(&self, registers: &mut BTreeMap<String, Json>) {
                $(write(registers, $key, &self.$field);)*
            }
        }
    };
}

facts! {
    /// The name that a person gave it.
    pub name: Option<String> = NAME_REGISTER,
    /// The start of its first message, unless it was given a title.
    pub title: Option<String> = "fact/title",
    /// The folder in which its tools work.
    pub workspace: Option<String> = "fact/workspace",
    /// When it began.
    pub created_at: String = "fact/created_at",
    /// How it came to be.
    pub origin: Option<Origin> = "fact/origin",
    /// The session or format that it came from.
    pub source: Option<String> = "fact/source",
    /// In a fork, the entries below this seq are copies from the source.
    pub inherited_before: Seq = "fact/inherited_before",
    /// What the person has allowed for the rest of the session.
    pub rules: Vec<Rule> = "fact/rules",
    /// The tokens that it has used, those of inherited entries aside.
    pub totals: Usage = "fact/totals",
    /// The work that a host runs on it.
    pub job: Option<Job> = "fact/job",
    /// The model that it talks to.
    pub model: Option<ModelChoice> = "fact/model",
    /// The titles of the jobs that calls left running, by call.
    pub background: BTreeMap<CallId, String> = "fact/background",
    /// The hash of the last `context` payload.
    pub(crate) context: Digest = "fact/context",
    /// Each model's window in tokens, or `None` where the server would not say.
    pub(crate) windows: BTreeMap<String, Option<u64>> = "fact/windows",
}

impl Facts {
    /// Whether resuming the session means running its flow on. After a flow's end it is a chat's
    /// again.
    pub fn has_unfinished_job(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.status != JobStatus::Done)
    }
}

/// A register that is absent has its type's default value.
fn read<T: DeserializeOwned + Default>(head: &Head, key: &str) -> Result<T, StorageError> {
    head.registers.get(key).map_or_else(|| Ok(T::default()), |json| parse(key, json))
}

fn parse<T: DeserializeOwned>(key: &str, json: &Json) -> Result<T, StorageError> {
    json.parse().map_err(|error| StorageError::Damaged {
        place: format!("register {key}"),
        cause: error.to_string(),
    })
}

fn write<T: Serialize + Default + PartialEq>(
    to: &mut BTreeMap<String, Json>,
    key: &str,
    value: &T,
) {
    if *value != T::default() {
        to.insert(key.to_owned(), Json::of(value));
    }
}

impl State {
    pub(crate) fn of(head: &Head) -> Result<Self, StorageError> {
        let mut pending = Vec::new();
        for (key, json) in &head.registers {
            if let Some(call) = key.strip_prefix(PENDING) {
                pending.push(Pending { call: call.into(), ..parse(key, json)? });
            }
        }
        pending.sort_by_key(|call| (std::cmp::Reverse(call.seq), call.position));
        Ok(Self {
            seq: head.seq,
            hash: head.hash,
            lane: read(head, "lane/tip")?,
            op: read(head, "op/turn")?,
            pending: pending.into(),
            facts: Facts::of(head)?,
        })
    }

    pub(crate) fn registers(&self) -> BTreeMap<String, Json> {
        let mut registers = BTreeMap::new();
        write(&mut registers, "lane/tip", &self.lane);
        write(&mut registers, "op/turn", &self.op);
        for call in &self.pending {
            registers.insert(format!("{PENDING}{}", call.call), Json::of(call));
        }
        self.facts.write(&mut registers);
        registers
    }

    pub(crate) fn tip(&self) -> Option<EntryId> {
        self.lane.as_ref().map(|lane| lane.id)
    }

    /// The next call waits for a person, with no process asking.
    pub(crate) fn is_parked(&self) -> bool {
        self.pending.front().is_some_and(|call| call.stage == Stage::Parked)
    }

    /// A turn is open.
    pub(crate) fn in_turn(&self) -> bool {
        self.op.ended.is_none()
    }

    /// No turn and no call is open.
    pub(crate) fn is_idle(&self) -> bool {
        self.op.ended.is_some() && self.pending.is_empty()
    }
}
