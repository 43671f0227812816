use std::path::{Path, PathBuf};

use serde_json::json;
use tole_flow::{Error, Inspection, Problem, ServerNeed, Severity};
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
    /// Print {name, waves, problems, kinds, roteness, stubs, servers}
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
        let inspection = assistant.flows().inspect(&flow)?;
        let warnings = &inspection.problems;
        show(flow.path(), warnings);
        if self.json {
            let mut report = json!(inspection);
            report["name"] = flow.name().into();
            report["waves"] = json!(flow.waves());
            output::json(&report)?;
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
            describe(&inspection)?;
        }
        Ok(Exit::Done)
    }
}

fn describe(inspection: &Inspection) -> std::io::Result<()> {
    let row = |name: &str, text: &str| output::line(format!("{name:<15}{}", safe_line(text)));
    output::line("")?;
    for (kind, ids) in &inspection.kinds {
        row(kind, &ids.join(", "))?;
    }
    row("roteness", &format!("{:.0}% of the nodes need no model", inspection.roteness * 100.0))?;
    inspection.stubs.iter().try_for_each(|stub| row("stub", stub))?;
    for (name, need) in &inspection.servers {
        let state = match need {
            ServerNeed::SignedIn => "signed in".to_owned(),
            ServerNeed::NeedsSignIn => format!("needs `tole mcp login {name}`"),
            ServerNeed::Unreachable { cause } => format!("does not answer ({cause})"),
            ServerNeed::NotSetUp { url: Some(url) } => format!("not set up, so a run uses {url}"),
            ServerNeed::NotSetUp { url: None } => "not set up".to_owned(),
            _ => "ready".to_owned(),
        };
        row("server", &format!("{name}: {state}"))?;
    }
    Ok(())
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
