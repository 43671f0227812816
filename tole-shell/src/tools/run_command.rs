//! The `run_command` tool.

use std::{
    env,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{Output, Permit, Plan, Tool, ToolContext, ToolError, ToolSpec};

use super::{
    escalation::ask_if_stopped,
    execute::{self, Execution, Kind},
};
use crate::{Boundary, Jobs, Program, jobs::RUNNING_MAX, judge};

const TIMEOUT_SECONDS_MAX: f64 = 3600.0;

/// Runs a line in `bash`, at the tier of the gravest thing in it.
///
/// Where there is no `bash` it runs in `sh`, and on Windows in PowerShell, where it always asks.
#[derive(Debug)]
pub struct RunCommand {
    spec: ToolSpec,
    boundary: Boundary,
    jobs: Jobs,
    bash: OnceLock<Option<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    command: String,
    timeout_seconds: Option<f64>,
    background: Option<bool>,
}

impl Arguments {
    fn kind(&self) -> Kind {
        if self.background == Some(true) { Kind::Job } else { Kind::Shell }
    }
}

impl RunCommand {
    /// The tool, for calls within `boundary`.
    pub fn new(boundary: Boundary) -> Self {
        let shell = if cfg!(windows) { "PowerShell" } else { "bash" };
        let description = format!("Run {shell}. No stdin. Default timeout 120 s.");
        let parameters = json!({
            "type": "object",
            "properties": {
                "command": {"type": "string"},
                "timeout_seconds": {"type": "integer"},
                "background": {"type": "boolean"},
            },
            "required": ["command"],
        });
        Self {
            spec: ToolSpec::new("run_command", description, parameters),
            boundary,
            jobs: Jobs::new(),
            bash: OnceLock::new(),
        }
    }

    /// Keeps its background jobs and its long output in `jobs`. By default it has its own, which
    /// end when it is dropped.
    pub fn jobs(self, jobs: Jobs) -> Self {
        Self { jobs, ..self }
    }

    /// What `command` would do in `workspace`. Nothing of it is run.
    pub fn judge(&self, workspace: &Path, command: &str) -> Result<Plan, ToolError> {
        self.judge_in_session(workspace, command, &|_| false)
    }

    fn judge_in_session(
        &self,
        workspace: &Path,
        command: &str,
        was_made: &dyn Fn(&Path) -> bool,
    ) -> Result<Plan, ToolError> {
        if command.trim().is_empty() {
            return Err(ToolError::new("The command is empty."));
        }
        execute::check_text("command", command)?;
        Ok(judge::command(&self.boundary, workspace, command, self.bash().is_none(), was_made))
    }

    /// The system's own comes first, since the `PATH` may lead into the workspace.
    fn bash(&self) -> Option<&Path> {
        let find = || {
            let path = env::var_os("PATH").unwrap_or_default();
            let folders =
                ["/bin".into(), "/usr/bin".into()].into_iter().chain(env::split_paths(&path));
            folders
                .map(|folder: PathBuf| folder.join("bash"))
                .find(|bash| bash.is_absolute() && bash.is_file())
        };
        self.bash.get_or_init(find).as_deref()
    }

    fn read(&self, arguments: &Value) -> Result<Arguments, ToolError> {
        let arguments: Arguments = self.spec.parse(arguments)?;
        match arguments.timeout_seconds {
            None | Some(1.0..=TIMEOUT_SECONDS_MAX) => Ok(arguments),
            Some(_) => Err(ToolError::new(format!(
                "timeout_seconds must be from 1 to {TIMEOUT_SECONDS_MAX}."
            ))),
        }
    }
}

impl Tool for RunCommand {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let was_made = |path: &Path| context.mark(&format!("made:{}", path.display())) == Some("1");
        let arguments = self.read(arguments)?;
        if arguments.kind() == Kind::Job && self.jobs.is_full(context.session()) {
            return Err(ToolError::new(format!("{RUNNING_MAX} jobs are running. Stop one first.")));
        }
        let command = arguments.command;
        let plan = self.judge_in_session(context.workspace(), &command, &was_made)?;
        Ok(ask_if_stopped(plan, &command, &self.jobs, context))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let arguments = self.read(permit.arguments())?;
        let shell = match self.bash() {
            _ if cfg!(windows) => {
                Program::new("powershell").args(["-NoProfile", "-NonInteractive", "-Command"])
            }
            // With `-p`, bash takes no functions or options from the environment.
            Some(bash) => Program::new(bash).args(["--norc", "-p", "-c", "--"]),
            None => Program::new("/bin/sh").args(["-c", "--"]),
        };
        let script = match self.bash().filter(|_| cfg!(unix)) {
            Some(_) => super::pipe_exit::script(&arguments.command, execute::COMMAND_BYTES_MAX),
            None => arguments.command.as_str().into(),
        };
        let execution = Execution {
            name: "The shell",
            line: &arguments.command,
            program: shell.args([&*script]),
            timeout: arguments.timeout_seconds.map(Duration::from_secs_f64),
            kind: arguments.kind(),
            boundary: &self.boundary,
            jobs: &self.jobs,
        };
        execution.run(permit, context)
    }
}
