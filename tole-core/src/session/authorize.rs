//! The gate's decision on one call: by the policy, or else by a person.

use super::{host::Host, journal::Journal};
use crate::{
    Answer, Approver, Call, DecidedBy, Decision, Error, Plan, Policy, Preview, Question, Risk,
    Rule, Secrets, Verdict,
    payload::{Approval, Notice},
};

const MAY_REPEAT: &str = "an earlier call may have had its effect, and this one may repeat it";
const MAY_LOSE_KEY: &str = "it holds `[redacted]`, which may take the place of a real key";

pub(super) struct Gate {
    pub(super) policy: Policy,
    pub(super) approver: Box<dyn Approver>,
}

/// What the gate made of a call.
pub(super) struct GateDecision {
    pub(super) approval: Approval,
    /// Narrow rules that would have let it run unasked.
    pub(super) suggested: Vec<Rule>,
    /// Why it needed a person, if it did.
    pub(super) why: Option<String>,
    /// The rules that the person asked to keep.
    pub(super) remember: Vec<Rule>,
}

impl GateDecision {
    fn new(call: &Call, plan: &Plan, decision: Decision, by: DecidedBy, reason: String) -> Self {
        let approval = Approval {
            call: call.id.clone(),
            tool: call.tool.clone(),
            risk: Some(plan.risk),
            decision,
            decided_by: by,
            reason,
            unattended: false,
            actor: None,
            via: None,
        };
        Self { approval, suggested: Vec::new(), why: None, remember: Vec::new() }
    }
}

impl Gate {
    /// Returns `None` if the turn was cancelled or steered while the question was open.
    pub(super) fn authorize(
        &mut self,
        journal: &mut Journal,
        host: &Host,
        call: &Call,
        plan: &Plan,
    ) -> Result<Option<GateDecision>, Error> {
        let actor = self.approver.actor();
        let via = self.approver.via();
        let decided = |decision, by, reason| {
            let mut decided = GateDecision::new(call, plan, decision, by, reason);
            decided.approval.actor.clone_from(&actor);
            decided.approval.via.clone_from(&via);
            decided
        };
        let caution = caution(journal, call, plan);
        let rules = &journal.state.facts.rules;
        let verdict = self.policy.judge(&call.tool, plan, rules);
        let (why, always) = match (verdict, caution) {
            (Verdict::Deny { rule }, _) => {
                return Ok(Some(decided(Decision::Denied, DecidedBy::Rule, rule.to_string())));
            }
            (Verdict::DenyByMode { reason }, _) => {
                return Ok(Some(decided(Decision::Denied, DecidedBy::Policy, reason)));
            }
            (Verdict::Allow { by, reason }, None) => {
                return Ok(Some(decided(Decision::Allowed, by, reason)));
            }
            (Verdict::Allow { .. }, Some(caution)) => (caution.into(), Vec::new()),
            (Verdict::Ask { why }, Some(caution)) => (format!("{why}; {caution}"), Vec::new()),
            (Verdict::Ask { why }, None) => (why, self.policy.suggestions(&call.tool, plan, rules)),
        };
        let mut all_edits = self.policy.all_edits(&call.tool, plan, rules);
        all_edits.retain(|_| !always.is_empty());
        let asked = Notice::Asked { call: call.id.clone(), risk: plan.risk, why: why.clone() };
        journal.commit(vec![asked.into()])?;
        let question = Question {
            call: call.id.clone(),
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
            risk: plan.risk,
            title: journal.redact(&plan.title),
            why: journal.redact(&why),
            preview: plan.preview.clone().map(|preview| redacted(preview, &journal.secrets)),
            always,
            all_edits,
            needs_person: plan.needs_person() || caution.is_some(),
        };
        let answer = host.until_steered(journal, |token| self.approver.ask(&question, token))?;
        if host.cancel.is_cancelled() || host.is_steered(journal)? {
            return Ok(None);
        }
        let decision = match answer {
            Answer::Yes => decided(Decision::Allowed, DecidedBy::User, why),
            Answer::Always => GateDecision {
                remember: question.always.clone(),
                ..decided(Decision::Allowed, DecidedBy::User, why)
            },
            Answer::AllEdits => GateDecision {
                remember: question.all_edits.clone(),
                ..decided(Decision::Allowed, DecidedBy::User, why)
            },
            Answer::No { reason } => {
                decided(Decision::Denied, DecidedBy::User, reason.unwrap_or_default())
            }
            Answer::Unattended => {
                let reason = format!("nobody could be asked, and it needs approval: {why}");
                let mut decision = decided(Decision::Denied, DecidedBy::Policy, reason);
                decision.approval.unattended = true;
                decision
            }
            Answer::Automatic if !question.needs_person => decided(
                Decision::Allowed,
                DecidedBy::Policy,
                "a program allowed it, and no person is known to have seen it".into(),
            ),
            Answer::AutomaticNo => {
                decided(Decision::Denied, DecidedBy::Policy, "the user's program refused it".into())
            }
            Answer::Park | Answer::Automatic => {
                journal.commit(vec![Notice::Parked { call: call.id.clone() }.into()])?;
                return Err(Error::Parked(Box::new(question)));
            }
        };
        Ok(Some(GateDecision { suggested: question.always, why: Some(question.why), ..decision }))
    }
}

/// Why this call needs a person whatever the policy allows, if it does.
fn caution(journal: &Journal, call: &Call, plan: &Plan) -> Option<&'static str> {
    if plan.risk == Risk::ReadOnly {
        None
    } else if journal.state.op.cautious && journal.state.in_turn() {
        Some(MAY_REPEAT)
    } else if !journal.secrets.is_empty() && call.arguments.contains(Secrets::REDACTED) {
        Some(MAY_LOSE_KEY)
    } else {
        None
    }
}

fn redacted(mut preview: Preview, secrets: &Secrets) -> Preview {
    let (Preview::Command(text) | Preview::Diff(text) | Preview::Text(text)) = &mut preview;
    *text = secrets.redact(text).into_owned();
    preview
}
