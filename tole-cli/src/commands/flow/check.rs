use std::path::{Path, PathBuf};

use serde_json::json;
use tole_flow::{Error, Problem, Severity};
use tole_terminal::{Style, safe_line};

use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
};

/// Report every mistake in a pipeline, and print the waves of a sound one
#[derive(clap::Args)]
pub(super) struct Args {
    /// A pipeline.yaml, its folder, or the name of a saved flow
    file: PathBuf,
    /// Print the graph as a Mermaid flowchart instead
    #[arg(long, conflicts_with = "json")]
    graph: bool,
    /// Print {name, waves, problems}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = global.assistant()?;
        let flow = match assistant.flows().load(&self.file) {
            Ok(flow) => flow,
            Err(Error::Invalid { path, problems }) => {
                show(&path, &problems);
                let errors = problems.iter().filter(|p| p.severity == Severity::Error).count();
                let plural = if errors == 1 { "" } else { "s" };
                return Err(CliError::usage(format!(
                    "{} has {errors} mistake{plural}",
                    path.display()
                ))
                .with_json(json!({"name": null, "waves": null, "problems": problems})));
            }
            Err(error) => return Err(error.into()),
        };
        let warnings = assistant.flows().runner()?.check(&flow);
        show(flow.path(), &warnings);
        if self.json {
            output::json(
                &json!({"name": flow.name(), "waves": flow.waves(), "problems": warnings}),
            )?;
        } else if self.graph {
            output::line(flow.mermaid().trim_end())?;
        } else {
            let is_blocked = warnings.iter().any(Problem::blocks_run);
            let verdict =
                if is_blocked { "is well-formed, but cannot run yet" } else { "is sound" };
            output::line(format!("{} {verdict}.", flow.name()))?;
            for (number, wave) in (1..).zip(flow.waves()) {
                output::line(format!("wave {number}: {}", wave.join(", ")))?;
            }
        }
        Ok(Exit::Done)
    }
}

fn show(path: &Path, problems: &[Problem]) {
    use std::io::Write;
    let style = Style::stderr();
    let path = path.to_string_lossy();
    for Problem { line, severity, message, fix, .. } in problems {
        let severity = match severity {
            Severity::Error => style.red("error:"),
            Severity::Warning => style.yellow("warning:"),
        };
        let path = safe_line(&path);
        let message = safe_line(message);
        let fix = safe_line(fix);
        let _ = writeln!(
            std::io::stderr(),
            "{path}:{line}: {severity} {message}\n  {} {fix}",
            style.cyan("fix:")
        );
    }
}
