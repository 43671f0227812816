use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    plan::{Cover, Part, Plan, Risk},
    rule::Rule,
};
use crate::{DecidedBy, words::words};

/// What "all edits in this workspace" allows: changing its ordinary files, and committing them.
const ALL_EDITS: [&str; 3] = ["write_file:**", "git:add *", "git:commit *"];
const PLAN_INSTEAD: &str = "the session is in read-only mode. Go on reading, and then answer with \
    a plan of the changes. Only the user can switch the mode";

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

words! {
    /// How much a [`Policy`] allows before its rules are consulted, from the least to the most.
    ///
    /// No mode covers a Destructive call, and deny rules hold in all of them.
    #[derive(PartialOrd, Ord)]
    Mode {
        /// For planning: every Write and Destructive call is denied, whatever the rules allow.
        ReadOnly = "read-only",
        /// A Write call asks, unless a rule allows it.
        Ask = "ask",
        /// The workspace's ordinary files may be changed and committed. Other Write calls ask.
        Edits = "edits",
        /// A Write call runs if [`Cover::Yes`] is enough for all of it.
        Yes = "yes",
    }
}

impl Mode {
    /// Every mode, from the least to the most.
    pub const ALL: [Self; 4] = [Self::ReadOnly, Self::Ask, Self::Edits, Self::Yes];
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
    read_only: bool,
    edits: bool,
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
    /// It may not, because it would change something and the mode is [`Mode::ReadOnly`].
    DenyByMode {
        /// Why, and what the model should do in its place.
        reason: String,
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
        self.with_mode(Mode::Yes)
    }

    /// Switches to `mode`. The rules and the threshold stay.
    pub fn with_mode(self, mode: Mode) -> Self {
        Self {
            read_only: mode == Mode::ReadOnly,
            edits: mode == Mode::Edits,
            yes: mode == Mode::Yes,
            ..self
        }
    }

    /// The mode that it is in.
    pub fn mode(&self) -> Mode {
        match self {
            Self { read_only: true, .. } => Mode::ReadOnly,
            Self { yes: true, .. } => Mode::Yes,
            Self { edits: true, .. } => Mode::Edits,
            _ => Mode::Ask,
        }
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
        if self.mode() == Mode::ReadOnly && plan.risk > Risk::ReadOnly {
            return Verdict::DenyByMode { reason: PLAN_INSTEAD.to_owned() };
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
        let mut by_mode = false;
        for part in parts().filter(|part| part.cover >= threshold) {
            match self.allow.iter().chain(also_allow).find(|rule| allows(rule, tool, part)) {
                Some(rule) if rules.contains(&rule) => {}
                Some(rule) => rules.push(rule),
                None if plan.irreversible.is_none() && self.mode_allows(tool, part) => {
                    by_mode = true;
                }
                None => return ask(part.reason.as_ref().unwrap_or(&plan.reason)),
            }
        }
        let (by, reason) = if by_mode && self.mode() == Mode::Edits {
            (DecidedBy::Policy, "edits in the workspace are allowed".to_owned())
        } else if by_mode {
            (DecidedBy::Policy, "Write calls are allowed (--yes)".to_owned())
        } else if rules.is_empty() {
            (DecidedBy::Policy, "below the threshold".to_owned())
        } else {
            let rules: Vec<_> = rules.iter().map(ToString::to_string).collect();
            (DecidedBy::Rule, rules.join(", "))
        };
        Verdict::Allow { by, reason }
    }

    fn mode_allows(&self, tool: &str, part: &Part) -> bool {
        match self.mode() {
            Mode::ReadOnly | Mode::Ask => false,
            Mode::Edits => {
                part.cover <= Cover::Yes && edit_rules().any(|rule| allows(&rule, tool, part))
            }
            Mode::Yes => part.cover <= Cover::Yes,
        }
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
        let rules = edit_rules().filter(|rule| !remembered.contains(rule)).collect();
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

fn edit_rules() -> impl Iterator<Item = Rule> {
    ALL_EDITS.iter().filter_map(|rule| rule.parse().ok())
}

fn allows(rule: &Rule, tool: &str, part: &Part) -> bool {
    part.spellings().any(|spelling| covers(rule, tool, spelling))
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
