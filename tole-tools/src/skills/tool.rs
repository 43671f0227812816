//! `load_skill`.

use std::path::{Component, Path};

use serde::Deserialize;
use serde_json::Value;
use tole_core::{
    Cover, Output, Part, Permit, Plan, Risk, Tool, ToolContext, ToolError, ToolSpec, text::headline,
};
use tole_shell::Boundary;

use super::{catalog::Skills, skill::LOAD_SKILL};
use crate::{files::text::read_within, page::page, project, spec::spec};

pub(crate) struct LoadSkill {
    spec: ToolSpec,
    skills: Skills,
    boundary: Boundary,
}

#[derive(Deserialize)]
struct Arguments {
    name: String,
    file: Option<String>,
    offset: Option<u64>,
}

impl LoadSkill {
    pub(crate) fn new(skills: Skills, boundary: Boundary) -> Self {
        let arguments = [("name", "string"), ("file?", "string"), ("offset?", "integer")];
        Self { spec: spec(LOAD_SKILL, "Read a skill.", &arguments), skills, boundary }
    }
}

impl Tool for LoadSkill {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { name, file, .. } = self.spec.parse(arguments)?;
        let title = headline(&format!("{name} {}", file.unwrap_or_default()), 200);
        let part = Part::text(name.trim().to_lowercase(), Cover::Free);
        Ok(Plan::new(Risk::ReadOnly, title, "it only reads").part(part))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { name, file, offset } = self.spec.parse(permit.arguments())?;
        let skill = self.skills.load(&name, context.workspace())?;
        let page_of =
            |text: &str| page(text.as_bytes(), offset, None, context.secrets(), context.cancel());
        let (Some(file), Some(folder)) = (file.filter(|file| !file.is_empty()), &skill.folder)
        else {
            if !skill.is_for_model {
                return Err(ToolError::new(format!(
                    "Only the user can start it, with /{}.",
                    skill.name
                )));
            }
            let part = offset.filter(|line| *line > 1).map(|line| format!(", from line {line}"));
            let label = skill.name.clone() + &part.unwrap_or_default();
            return Ok(Output::ok(page_of(&skill.prompt())?).pin(label));
        };
        // A cloned skill's folder may itself be a link, and then is no bound at all.
        let bound = if self.skills.is_personal(&skill) {
            folder
        } else {
            project::top(context.workspace())
        };
        let path = folder.join(&file);
        let stays_below = Path::new(&file)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !stays_below {
            return Err(ToolError::new("file must be a path inside the skill's folder."));
        }
        let text = read_within(&path, bound, &self.boundary)
            .map_err(|error| ToolError::new(format!("Cannot read {file}: {error}.")))?;
        Ok(Output::ok(page_of(&text)?))
    }
}
