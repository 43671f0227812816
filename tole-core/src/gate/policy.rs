use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    plan::{Cover, Part, Plan, Risk},
    rule::Rule,
};
use crate::{DecidedBy, words::words};

/// What "all edits in this workspace" allows: changing its ordinary files, and committing them.
const ALL_EDITS: [&str; 3] = ["write_file:**", "git:add *", "git:commit *"];

words! {
    /// The lowest tier that needs approval.
    #[derive(Default)]
    AskFrom {
        /// Every call does.
        ReadOnly = "read_only",
        /// Reading does not.
        #[default]
        Write = "write",
    }
}

/// What may run without asking, and what may not run at all. No policy allows a Destructive call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Policy {
    /// The threshold.
    pub ask_from: AskFrom,
    /// Whether to allow every part that [`Cover::Yes`] is enough for.
    pub yes: bool,
    /// Calls to allow.
    pub allow: Vec<Rule>,
    /// Calls to refuse, at any tier. They beat every allow.
    pub deny: Vec<Rule>,
}

/// What a [`Policy`] says about a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It may run.
    Allow {
        /// The policy itself, or its rules.
        by: DecidedBy,
        /// Why.
        reason: String,
    },
    /// It may not.
    Deny {
        /// The rule that refuses it.
        rule: Rule,
    },
    /// A person must decide.
    Ask {
        /// Why.
        why: String,
    },
}

impl Policy {
    /// Asks about every Write and Destructive call.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the threshold.
    pub fn ask_from(self, ask_from: AskFrom) -> Self {
        Self { ask_from, ..self }
    }

    /// Allows Write calls without asking.
    pub fn yes(self) -> Self {
        Self { yes: true, ..self }
    }

    /// Adds an allow rule.
    pub fn allow(mut self, rule: Rule) -> Self {
        self.allow.push(rule);
        self
    }

    /// Adds a deny rule.
    pub fn deny(mut self, rule: Rule) -> Self {
        self.deny.push(rule);
        self
    }

    /// Judges a call to `tool`. `also_allow` holds further allow rules, such as a session's own.
    pub fn judge(&self, tool: &str, plan: &Plan, also_allow: &[Rule]) -> Verdict {
        // A tool cannot lower its tier by describing only harmless parts.
        let least = if plan.risk == Risk::ReadOnly { Cover::Free } else { Cover::Yes };
        let whole = plan.parts.iter().all(|part| part.cover < least).then(|| Part::text("", least));
        let parts = || plan.parts.iter().chain(&whole);

        let denies = |rule: &&Rule| {
            parts()
                .flat_map(Part::spellings)
                .any(|part| matches_part(rule, tool, part) || names_whole_tool(rule, tool))
        };
        if let Some(rule) = self.deny.iter().find(denies) {
            return Verdict::Deny { rule: rule.clone() };
        }
        let ask = |why: &str| match &plan.irreversible {
            Some(reason) => Verdict::Ask { why: format!("{why}; {reason}") },
            None => Verdict::Ask { why: why.to_owned() },
        };
        if plan.risk == Risk::Destructive {
            return ask(&plan.reason);
        }
        let threshold = if self.ask_from == AskFrom::ReadOnly { Cover::Free } else { Cover::Yes };
        let mut rules = Vec::new();
        let mut by_yes = false;
        let has_blanket_yes = self.yes && plan.irreversible.is_none();
        for part in parts().filter(|part| part.cover >= threshold) {
            let allows = |rule: &&Rule| part.spellings().any(|part| covers(rule, tool, part));
            match self.allow.iter().chain(also_allow).find(allows) {
                Some(rule) if rules.contains(&rule) => {}
                Some(rule) => rules.push(rule),
                None if has_blanket_yes && part.cover <= Cover::Yes => by_yes = true,
                None => return ask(part.reason.as_ref().unwrap_or(&plan.reason)),
            }
        }
        let (by, reason) = match (by_yes, rules.is_empty()) {
            (true, _) => (DecidedBy::Policy, "Write calls are allowed (--yes)".to_owned()),
            (false, true) => (DecidedBy::Policy, "below the threshold".to_owned()),
            (false, false) => (
                DecidedBy::Rule,
                rules.iter().map(|r| r.to_string()).collect::<Vec<_>>().join(", "),
            ),
        };
        Verdict::Allow { by, reason }
    }

    /// The rules to offer as "always": the plan's own, if they can be written down and are all that
    /// it lacks beyond `remembered`.
    pub fn suggestions(&self, tool: &str, plan: &Plan, remembered: &[Rule]) -> Vec<Rule> {
        let mut rules = plan.suggested.clone();
        if plan.parts.is_empty() && rules.is_empty() {
            rules.push(Rule::whole_tool(tool));
        }
        rules.retain(|rule| rule.to_string().parse().as_ref() == Ok(rule));
        self.if_sufficient(rules, tool, plan, remembered)
    }

    /// The rules to offer as "all edits in this workspace", if they are all that the plan lacks
    /// beyond `remembered`.
    pub(crate) fn all_edits(&self, tool: &str, plan: &Plan, remembered: &[Rule]) -> Vec<Rule> {
        let rules = ALL_EDITS.iter().filter_map(|rule| rule.parse().ok());
        let rules = rules.filter(|rule| !remembered.contains(rule)).collect();
        self.if_sufficient(rules, tool, plan, remembered)
    }

    fn if_sufficient(
        &self,
        rules: Vec<Rule>,
        tool: &str,
        plan: &Plan,
        remembered: &[Rule],
    ) -> Vec<Rule> {
        match self.judge(tool, plan, &[remembered, &rules].concat()) {
            Verdict::Allow { .. } => rules,
            _ => Vec::new(),
        }
    }
}

fn matches_part(rule: &Rule, tool: &str, part: &Part) -> bool {
    rule.names(part.tool.as_deref().unwrap_or(tool)) && rule.fits(&part.subject, part.is_path)
}

/// Such a rule also reaches the parts that its tool attributes to another.
fn names_whole_tool(rule: &Rule, tool: &str) -> bool {
    rule.pattern().is_none() && rule.names(tool)
}

fn covers(rule: &Rule, tool: &str, part: &Part) -> bool {
    let strong_enough = match part.cover {
        Cover::Alias | Cover::Free | Cover::Yes | Cover::Rule => true,
        Cover::Pattern => rule.pattern().is_some(),
        Cover::Exact => rule.is_exact(),
        Cover::Person => false,
    };
    // `**` means the workspace: only an absolute pattern reaches outside it.
    let is_absolute = |path: &str| Path::new(path).has_root();
    let reaches =
        !part.is_path || !is_absolute(&part.subject) || rule.pattern().is_none_or(is_absolute);
    // Allowing a whole tool allows the files that it writes, but not the hosts that it names.
    let through_tool = names_whole_tool(rule, tool) && part.cover <= Cover::Yes;
    strong_enough && reaches && (matches_part(rule, tool, part) || through_tool)
}
