//! When the sandbox stops a command: what the person and the model are told, and the way out.
//!
//! Nothing is run again by itself, since the command may have done half of its work. Its result
//! leaves a mark, and if the same command comes next it goes to a person, whose yes runs it
//! unconfined. Any other command clears the mark.

use std::path::{Path, PathBuf};

use tole_core::{Cover, Digest, Output, Part, Plan, ToolContext};

use crate::{
    jobs::Jobs,
    sandbox::{Obstacle, Sandbox},
};

/// Holds the command's digest, a space, and what the sandbox did.
const MARK: &str = "sandbox.stopped";

/// Makes `plan` a question for a person, if the sandbox has just stopped this very command.
pub(super) fn ask_if_stopped(
    plan: Plan,
    command: &str,
    jobs: &Jobs,
    context: &ToolContext<'_>,
) -> Plan {
    match stopped_because(command, jobs, context) {
        Some(cause) => {
            let reason = format!("{cause} last time, and a yes runs it unconfined");
            plan.part(Part::text(command, Cover::Person).because(reason))
        }
        None => plan,
    }
}

/// What the sandbox did to `command`, if that was the last one to run, or a job that ended since.
pub(super) fn stopped_because(
    command: &str,
    jobs: &Jobs,
    context: &ToolContext<'_>,
) -> Option<String> {
    let marked = context.mark(MARK).and_then(|mark| mark.split_once(' '));
    match marked {
        Some((digest, cause)) if digest == digest_of(command) => Some(cause.to_owned()),
        _ => jobs.stopped_because(context.session(), command),
    }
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
    /// What the person must hear of a command's sandbox, if anything. `restored` are the files of
    /// git that were put back.
    pub(super) fn find(
        sandbox: &Sandbox,
        output: &str,
        restored: &[PathBuf],
        failed: bool,
    ) -> Option<Self> {
        if !restored.is_empty() {
            return Some(Self::of_restored(restored, &sandbox.workspace));
        }
        // A script may carry on after a refusal, but a reader that succeeded was only quoting one.
        if !sandbox.writes && !failed {
            return None;
        }
        match sandbox.obstacle(output)? {
            // A search that passed over a secret file has done what it was meant to.
            Obstacle::Secret(_) if !sandbox.writes => None,
            obstacle => Some(Self::of_obstacle(&obstacle, &sandbox.workspace)),
        }
    }

    fn of_obstacle(obstacle: &Obstacle, workspace: &Path) -> Self {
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
