//! Where a child may write.

use std::{
    env, fmt, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};

use crate::{
    Boundary,
    boundary::{Site, resolve},
};

/// Download and compile caches under the home folder, without which builds fail. None of them is
/// on a `PATH` or holds settings.
const CACHES: &[&str] = &[
    ".bun/install/cache",
    ".cache/ccache",
    ".cache/deno",
    ".cache/gh",
    ".cache/go-build",
    ".cache/pip",
    ".cache/pnpm",
    ".cache/uv",
    ".cache/yarn",
    ".cache/zig",
    ".gradle/.tmp",
    ".gradle/caches",
    ".gradle/daemon",
    ".gradle/native",
    ".gradle/wrapper",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".npm",
    "go/pkg",
];
const CARGO_CACHES: &[&str] =
    &["registry", "git", ".global-cache", ".package-cache", ".package-cache-mutate"];

/// How far a child's writes may reach. Reading and the network are not restricted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Confinement {
    /// As far as the user's own.
    #[default]
    None,
    /// To `/dev/null`.
    ReadOnly,
    /// To the workspace and its git folder, the temporary folder, the caches of build tools and
    /// the [writable](Boundary::writable) paths, but never to a [protected](Boundary::protect) one.
    Workspace,
}

/// Whether this system can hold a child to a [`Confinement`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SandboxStatus {
    /// It can.
    Enforced,
    /// It can, except that the kernel is too old to stop a file from being truncated.
    Partial,
    /// It cannot, and children run unconfined.
    Unavailable,
}

impl fmt::Display for SandboxStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Enforced => "Landlock confines the commands that no person saw",
            Self::Partial => "Landlock is on, but before Linux 6.2 it cannot stop a truncation",
            Self::Unavailable => "this system has no Landlock, so commands run unconfined",
        })
    }
}

/// Asks the kernel what it can enforce.
pub fn sandbox_status() -> SandboxStatus {
    platform::status()
}

/// Arranges for `command` to start confined, and returns whether it will.
pub(crate) fn confine(
    command: &mut Command,
    confinement: Confinement,
    boundary: &Boundary,
    workspace: &Path,
) -> io::Result<bool> {
    if confinement == Confinement::None || sandbox_status() == SandboxStatus::Unavailable {
        return Ok(false);
    }
    let mut open = vec![PathBuf::from("/dev/null")];
    if confinement == Confinement::Workspace {
        let site = boundary.seen_from(workspace);
        let temp = resolve(&env::temp_dir());
        if site.reaches_protected(&temp) {
            command.env("TMPDIR", private_temp(boundary, &mut open)?);
        }
        let shared =
            [temp, "/tmp".into(), "/dev/shm".into(), "/dev/zero".into(), "/dev/full".into()];
        open.extend(shared.into_iter().filter(|path| !site.reaches_protected(path)));
        let roots = [site.workspace.clone()].into_iter().chain(git_folder(&site.workspace));
        for root in roots.chain(caches()).chain(boundary.writable_paths()) {
            open_around_protected(&site, resolve(&site.workspace.join(root)), &mut open);
        }
    }
    platform::restrict(command, &open)?;
    Ok(true)
}

fn private_temp(boundary: &Boundary, open: &mut Vec<PathBuf>) -> io::Result<PathBuf> {
    let mut leftovers = boundary.leftovers();
    let folder = match leftovers.private_temp.take() {
        Some(folder) if folder.path().is_dir() => folder,
        _ => tempfile::Builder::new().prefix("tole-").tempdir()?,
    };
    let path = leftovers.private_temp.insert(folder).path().to_owned();
    open.push(path.clone());
    Ok(path)
}

/// Landlock only grants whole trees, so a tree with a protected path in it is granted in pieces.
fn open_around_protected(site: &Site, root: PathBuf, open: &mut Vec<PathBuf>) {
    if !site.reaches_protected(&root) {
        open.push(root);
    } else if !site.is_protected(&root) {
        let entries = fs::read_dir(&root).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        {
            open_around_protected(site, entry.path(), open);
        }
    }
}

fn caches() -> Vec<PathBuf> {
    let Some(home) = env::home_dir() else { return Vec::new() };
    let cargo = env::var_os("CARGO_HOME").map_or_else(|| home.join(".cargo"), PathBuf::from);
    let named = ["CARGO_TARGET_DIR", "GOCACHE", "GOMODCACHE"].into_iter().filter_map(env::var_os);
    let in_cargo = CARGO_CACHES.iter().map(|cache| cargo.join(cache));
    CACHES
        .iter()
        .map(|cache| home.join(cache))
        .chain(in_cargo)
        .chain(named.map(Into::into))
        .collect()
}

/// Where `git commit` writes, when the workspace is a subfolder, a submodule or a linked worktree.
fn git_folder(workspace: &Path) -> Option<PathBuf> {
    let top = workspace.ancestors().find(|folder| folder.join(".git").exists())?;
    let dot_git = top.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return Some(dot_git);
    }
    let pointer = |file: &Path, prefix: &str| {
        let text = file.is_file().then(|| fs::read_to_string(file).ok())??;
        Some(resolve(&file.parent()?.join(text.strip_prefix(prefix)?.trim())))
    };
    // A command can write this pointer, so it counts only if its target, which a command cannot
    // write, agrees.
    let target = pointer(&dot_git, "gitdir:").filter(|target| !target.starts_with(workspace))?;
    if top.ancestors().skip(1).any(|above| target.starts_with(above.join(".git/modules"))) {
        return Some(target);
    }
    let common = target.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?;
    let agrees = pointer(&target.join("gitdir"), "")? == dot_git && common.join("objects").is_dir();
    agrees.then(|| common.to_owned())
}

#[cfg(target_os = "linux")]
mod platform {
    use std::{
        io,
        os::{
            fd::{AsRawFd, OwnedFd},
            unix::process::CommandExt,
        },
        path::PathBuf,
        process::Command,
    };

    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
        path_beneath_rules,
    };

    use super::SandboxStatus;

    pub(super) fn status() -> SandboxStatus {
        let has = |abi| {
            let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            ruleset.handle_access(AccessFs::from_write(abi)).and_then(Ruleset::create).is_ok()
        };
        // The first version refuses every move between folders, which breaks ordinary builds.
        match () {
            () if has(ABI::V3) => SandboxStatus::Enforced,
            () if has(ABI::V2) => SandboxStatus::Partial,
            () => SandboxStatus::Unavailable,
        }
    }

    #[allow(unsafe_code)]
    pub(super) fn restrict(command: &mut Command, open: &[PathBuf]) -> io::Result<()> {
        let writes = AccessFs::from_write(ABI::V3);
        let ruleset = Ruleset::default()
            .handle_access(writes)
            .and_then(Ruleset::create)
            .and_then(|ruleset| ruleset.add_rules(path_beneath_rules(open, writes)))
            .map_err(io::Error::other)?;
        let ruleset = Option::<OwnedFd>::from(ruleset).ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: between fork and exec this only makes two system calls, on a descriptor that the
        // closure owns.
        unsafe {
            command.pre_exec(move || {
                let failed = libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                    || libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) != 0;
                if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
            });
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::{io, path::PathBuf, process::Command};

    pub(super) fn status() -> super::SandboxStatus {
        super::SandboxStatus::Unavailable
    }

    pub(super) fn restrict(_: &mut Command, _: &[PathBuf]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
