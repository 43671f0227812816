//! Skills: folders with a `SKILL.md`, in the Agent Skills convention.

mod catalog;
mod tool;

pub(crate) use catalog::LOAD_SKILL;
pub use catalog::{Skill, SkillError, Skills};
pub(crate) use tool::LoadSkill;
