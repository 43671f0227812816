//! The gate: a tool's [`Plan`] meets the [`Policy`], and what that leaves open goes to a person.

mod approver;
mod plan;
mod policy;
mod rule;

pub use approver::{Answer, Approver, Nobody, Question};
pub use plan::{Cover, Footprint, Part, Plan, Preview, Risk};
pub use policy::{AskFrom, Mode, Policy, Verdict};
pub use rule::{InvalidRule, Rule};
