use serde::{Deserialize, Serialize};

use super::{
    plan::{Preview, Risk},
    rule::Rule,
};
use crate::{CallId, Cancel};

/// Puts a question to a person. Its yes is recorded as theirs, so it must never answer for them:
/// what may run unasked belongs in the [`Policy`](super::Policy).
pub trait Approver: Send {
    /// Waits for the answer. Once `cancel` fires it should return, and its answer is ignored.
    fn ask(&mut self, question: &Question, cancel: &Cancel) -> Answer;

    /// Who answers, as the record names them with each decision.
    fn actor(&self) -> Option<String> {
        None
    }

    /// Where they answer, as the record names it with each decision.
    fn via(&self) -> Option<String> {
        None
    }
}

impl<F: FnMut(&Question) -> Answer + Send> Approver for F {
    fn ask(&mut self, question: &Question, _: &Cancel) -> Answer {
        self(question)
    }
}

/// The approver of an unattended session: only what the policy allows runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nobody;

impl Approver for Nobody {
    fn ask(&mut self, _: &Question, _: &Cancel) -> Answer {
        Answer::Unattended
    }
}

/// A call that needs a person's decision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: String,
    /// Its arguments.
    pub arguments: String,
    /// Its tier.
    pub risk: Risk,
    /// What it works on, in a line.
    pub title: String,
    /// Why it needs a person.
    pub why: String,
    /// What will happen.
    pub preview: Option<Preview>,
    /// The rules that [`Answer::Always`] would add. If it is empty, do not offer that answer.
    pub always: Vec<Rule>,
    /// The rules that [`Answer::AllEdits`] would add. If it is empty, do not offer that answer.
    #[serde(default)]
    pub all_edits: Vec<Rule>,
    /// No rule and no mode could allow it, so neither does [`Answer::Automatic`].
    #[serde(default)]
    pub needs_person: bool,
}

/// A person's decision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Run it.
    Yes,
    /// Run it, and keep [`Question::always`] for the rest of the session.
    Always,
    /// Run it, and keep [`Question::all_edits`] for the rest of the session: all edits in this
    /// workspace, and committing them.
    AllEdits,
    /// Run it, on the word of a program that may not have shown it to anyone. That is recorded as the
    /// policy's decision, and a call that [needs a person](Question::needs_person) is parked.
    Automatic,
    /// Do not run it, on the word of such a program. That too is recorded as the policy's decision.
    AutomaticNo,
    /// Do not run it.
    No {
        /// The person's words, for the model.
        reason: Option<String>,
    },
    /// There is nobody to ask, so it is denied.
    Unattended,
    /// Leave the question open. The turn stops with [`Error::Parked`](crate::Error::Parked), and
    /// resuming it plans the call anew and asks again.
    Park,
}
