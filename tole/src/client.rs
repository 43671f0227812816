//! Questions that reach a person only through another program, which may answer them by itself.

use tole_core::{Answer, Approver, Cancel, Question};

use crate::assistant::Assistant;

impl Assistant {
    /// Whether the setting `acp_clients` says that this program shows its questions to a person.
    pub fn trusts_client(&self, name: &str) -> bool {
        self.settings().values().acp_clients.iter().any(|own| own.trim().eq_ignore_ascii_case(name))
    }

    /// Puts the gate's questions to the ACP client of this name. Unless it is
    /// [trusted](Self::trusts_client), its answers are recorded as the policy's, and a call that
    /// needs a person parks.
    pub fn through_client(self, name: &str, approver: impl Approver + 'static) -> Self {
        let is_person = self.trusts_client(name);
        self.approver(Client { approver, via: format!("acp:{name}"), is_person })
    }
}

struct Client<A> {
    approver: A,
    via: String,
    is_person: bool,
}

impl<A: Approver> Approver for Client<A> {
    fn ask(&mut self, question: &Question, cancel: &Cancel) -> Answer {
        if self.is_person {
            return self.approver.ask(question, cancel);
        }
        let mut question = question.clone();
        question.always.clear();
        question.all_edits.clear();
        match self.approver.ask(&question, cancel) {
            Answer::Yes | Answer::Always | Answer::AllEdits => Answer::Automatic,
            Answer::No { .. } => Answer::AutomaticNo,
            answer => answer,
        }
    }

    fn via(&self) -> Option<String> {
        Some(self.via.clone())
    }
}
