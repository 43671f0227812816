//! The `git` and `gh` tools, whose arguments pass through no shell.

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{Output, Permit, Plan, Tool, ToolContext, ToolError, ToolSpec};

use super::{
    escalation::ask_if_stopped,
    execute::{self, Execution, Kind},
};
use crate::{Boundary, Jobs, Program, judge};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    args: Vec<String>,
}

fn read(spec: &ToolSpec, arguments: &Value) -> Result<Vec<String>, ToolError> {
    let Arguments { mut args } = spec.parse(arguments)?;
    // Models often repeat the program's name, which is no subcommand of either.
    if args.first() == Some(&spec.name) {
        args.remove(0);
    }
    if args.first().is_none_or(|first| first.is_empty() || first.contains(' ')) {
        return Err(ToolError::new(format!(
            "Give each word as an item of `args`. {}",
            spec.description
        )));
    }
    execute::check_text("arguments", &args.join(" "))?;
    Ok(args)
}

fn line(program: &str, args: &[String]) -> String {
    format!("{program} {}", args.join(" "))
}

macro_rules! program_tool {
    ($(#[$doc:meta])* $tool:ident, $name:literal, $description:literal) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $tool {
            spec: ToolSpec,
            boundary: Boundary,
            jobs: Jobs,
        }

        impl $tool {
            /// The tool, for calls within `boundary`.
            pub fn new(boundary: Boundary) -> Self {
                let parameters = json!({
                    "type": "object",
                    "properties": {"args": {"type": "array", "items": {"type": "string"}}},
                    "required": ["args"],
                });
                Self { spec: ToolSpec::new($name, $description, parameters), boundary, jobs: Jobs::new() }
            }

            /// Keeps its long output in `jobs`.
            pub fn jobs(self, jobs: Jobs) -> Self {
                Self { jobs, ..self }
            }
        }

        impl Tool for $tool {
            fn spec(&self) -> &ToolSpec {
                &self.spec
            }

            fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
                let args = read(&self.spec, arguments)?;
                let plan = judge::arguments(&self.boundary, context.workspace(), $name, &args);
                Ok(ask_if_stopped(plan, &line($name, &args), &self.jobs, context))
            }

            fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
                let args = read(&self.spec, permit.arguments())?;
                let execution = Execution {
                    name: $name,
                    line: &line($name, &args),
                    program: Program::new($name).args(&args),
                    timeout: None,
                    kind: Kind::Program,
                    boundary: &self.boundary,
                    jobs: &self.jobs,
                };
                execution.run(permit, context)
            }
        }
    };
}

program_tool! {
    /// Runs `git`, at the tier of its subcommand and options. Its rules leave out the program, as
    /// in `git:commit *`.
    Git, "git", r#"Run git, as in ["log","-5"]."#
}

program_tool! {
    /// Runs `gh`, at the tier of its command and options. Its rules leave out the program, as in
    /// `gh:pr create *`.
    Gh, "gh", r#"GitHub CLI, as in ["pr","list"]."#
}
