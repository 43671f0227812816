//! The gated call that writes a draft into its folder.

use std::path::Path;

use serde_json::{Value, json};
use tole_core::{
    Output, Permit, Plan, Preview, Risk, Rule, Tool, ToolContext, ToolError, ToolSpec,
};
use tole_shell::Boundary;

use super::{brief::DraftFiles, draft::OWNER};
use crate::{
    generated::{Folder, PlannedChange},
    history::{OUTPUT_FIELD, SAVE_DRAFT},
};

pub(super) struct SaveDraft {
    spec: ToolSpec,
    boundary: Boundary,
}

impl SaveDraft {
    pub(super) fn new(boundary: Boundary) -> Self {
        let spec =
            ToolSpec::new(SAVE_DRAFT, "Writes a draft into its folder.", DraftFiles::schema());
        Self { spec, boundary }
    }
}

impl Tool for SaveDraft {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let DraftFiles { folder: root, files } = self.spec.parse(arguments)?;
        let locate =
            |path: &str| self.boundary.locate(context.workspace(), &format!("{root}/{path}"));
        let folder = Folder::open(Path::new(&root), OWNER)?;
        let planned = folder.plan(&files);
        let mut diff = String::new();
        let mut plan = Plan::new(Risk::Write, locate(".").subject, "it writes the files of a flow");
        // Whatever allows or denies `write_file` a path does the same here.
        let part = |path: &str| locate(path).write_part().of_tool("write_file");
        for PlannedChange { path, before, after, .. } in planned.iter().filter(|file| file.writes())
        {
            diff += &tole_tools::diff(path, Some(before.as_bytes()), Some(after.as_bytes()));
            plan = plan.part(part(path));
        }
        let plan = plan.part(part(&folder.manifest_name)).suggest(Rule::whole_tool(SAVE_DRAFT));
        Ok(plan.preview(Preview::Diff(diff)))
    }

    fn run(&self, permit: &Permit<'_>, _: &ToolContext<'_>) -> Result<Output, ToolError> {
        let DraftFiles { folder, files } = self.spec.parse(permit.arguments())?;
        let changes = Folder::open(Path::new(&folder), OWNER)?.write(&files)?;
        let lines: Vec<_> = changes.iter().map(|c| format!("{} {}", c.change, c.path)).collect();
        Ok(Output::ok(lines.join("\n")).details(json!({OUTPUT_FIELD: changes})))
    }
}
