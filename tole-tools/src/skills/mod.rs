//! Skills: folders with a `SKILL.md`, in the Agent Skills convention.

mod catalog;
mod skill;
mod tool;

pub(crate) use catalog::{LOAD_SKILL, can_work};
pub use catalog::{SkillError, Skills};
pub use skill::Skill;
pub(crate) use tool::LoadSkill;
