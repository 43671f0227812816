//! Skills: folders with a `SKILL.md`, in the Agent Skills convention.

mod catalog;
mod skill;
mod tool;

pub(crate) use catalog::can_work;
pub use catalog::{SkillError, Skills};
pub(crate) use skill::LOAD_SKILL;
pub use skill::Skill;
pub(crate) use tool::LoadSkill;
