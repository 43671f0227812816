//! When the sandbox stops a command: what the person and the model are told, and the way out.
//!
//! Nothing is run again by itself, since the command may have done half of its work. Its result
//! leaves a mark, and if the same command comes next it goes to a person, whose yes runs it
//! unconfined. Any other command clears the mark.

use std::path::{Path, PathBuf};

use tole_core::{Cover, Digest, Output, Part, Plan, ToolContext};

use crate::sandbox::Obstacle;

/// Holds the command's digest, a space, and what the sandbox did.
const MARK: &str = "sandbox.stopped";

/// Makes `plan` a question for a person, if the sandbox has just stopped this very command.
pub(super) fn ask_if_stopped(plan: Plan, command: &str, context: &ToolContext<'_>) -> Plan {
    match stopped_because(command, context) {
        Some(cause) => {
            let reason = format!("{cause} last time, and a yes runs it unconfined");
            plan.part(Part::text(command, Cover::Person).because(reason))
        }
        None => plan,
    }
}

/// What the sandbox did to `command`, if that was the last one to run.
pub(super) fn stopped_because<'a>(command: &str, context: &'a ToolContext<'_>) -> Option<&'a str> {
    let (digest, cause) = context.mark(MARK)?.split_once(' ')?;
    (digest == digest_of(command)).then_some(cause)
}

/// Leaves the mark if there is a `cause`, and clears an earlier one if there is none.
pub(super) fn mark(
    output: Output,
    command: &str,
    cause: Option<&str>,
    context: &ToolContext<'_>,
) -> Output {
    match cause {
        Some(cause) => output.mark(MARK, format!("{} {cause}", digest_of(command))),
        None if context.mark(MARK).is_some_and(|mark| !mark.is_empty()) => output.mark(MARK, ""),
        None => output,
    }
}

fn digest_of(command: &str) -> String {
    Digest::of(command.trim().as_bytes()).to_string()
}

/// What the sandbox did to a command, in words.
pub(super) struct Explanation {
    pub(super) cause: String,
    /// How the person can let such commands through for good.
    remedy: Option<String>,
}

impl Explanation {
    pub(super) fn of_obstacle(obstacle: &Obstacle, workspace: &Path) -> Self {
        let open = |path: &Path| format!("add {} to sandbox_writable", path.display());
        let (what, remedy) = match obstacle {
            Obstacle::Write(path) => {
                let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
                (format!("writing {}", shown(path, workspace)), Some(open(folder)))
            }
            Obstacle::Socket(path) => {
                (format!("connecting to {}", path.display()), Some(open(path)))
            }
            Obstacle::Secret(path) => {
                let path = shown(path, workspace);
                (
                    format!("opening {path}, which may hold secrets"),
                    Some(format!("allow read_file:{path}")),
                )
            }
            Obstacle::Git(path) => (format!("changing {}", shown(path, workspace)), None),
            Obstacle::Network => ("reaching the network".to_owned(), None),
        };
        Self { cause: format!("the sandbox kept it from {what}"), remedy }
    }

    pub(super) fn of_restored(files: &[PathBuf], workspace: &Path) -> Self {
        let files: Vec<_> = files.iter().take(5).map(|file| shown(file, workspace)).collect();
        let cause = format!(
            "the sandbox undid its change to {}, which could make git run a program",
            files.join(", ")
        );
        Self { cause, remedy: None }
    }

    pub(super) fn for_person(&self, command: &str) -> String {
        let command = tole_core::text::headline(command, 80);
        let remedy =
            self.remedy.as_ref().map(|remedy| format!("; or {remedy}")).unwrap_or_default();
        format!(
            "`{command}`: {}. If it is tried again next, you are asked whether to run it \
             unconfined{remedy}",
            self.cause
        )
    }

    pub(super) fn for_model(&self) -> String {
        format!(
            "no person saw this command, so {}. Do not work around that. If it is needed, repeat \
             the same command, and the user is asked whether to run it unconfined",
            self.cause
        )
    }
}

/// A path as rules spell it: relative inside the workspace.
pub(super) fn shown(path: &Path, workspace: &Path) -> String {
    let relative = path.strip_prefix(workspace).ok().filter(|rest| !rest.as_os_str().is_empty());
    relative.unwrap_or(path).display().to_string()
}
