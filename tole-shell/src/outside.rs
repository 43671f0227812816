//! The places outside the workspace that hold nothing of the person's own: the temporary folder,
//! the system's folders and those of installed dependencies.

use std::path::{Path, PathBuf};

const SYSTEM_FOLDERS: &[&str] = &[
    "/bin",
    "/etc",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/Library/Developer",
    "/Library/Frameworks",
    "/nix/store",
    "/opt",
    "/private/etc",
    "/sbin",
    "/snap",
    "/sys",
    "/System/Library",
    "/usr",
    "/var/lib/dpkg",
];
/// What `/proc` says about the machine, as opposed to a process.
const MACHINE_FILES: &[&str] =
    &["/proc/cpuinfo", "/proc/loadavg", "/proc/meminfo", "/proc/uptime", "/proc/version"];
/// Where package managers unpack what they download, under the home folder.
const HOME_DEPENDENCIES: &[&str] = &[
    ".asdf/installs",
    ".bun/install/cache",
    ".cargo/git/checkouts",
    ".cargo/registry",
    ".gradle/caches/modules-2",
    ".local/share/mise/installs",
    ".local/share/uv/python",
    ".m2/repository",
    ".nuget/packages",
    ".nvm/versions",
    ".pub-cache/hosted",
    ".pyenv/versions",
    ".rbenv/versions",
    ".rustup/toolchains",
    ".sdkman/candidates",
    "go/pkg/mod",
];
/// Folders of dependencies, wherever they lie.
const DEPENDENCY_NAMES: &[&str] = &["dist-packages", "node_modules", "site-packages"];
/// Nothing under these is public, whatever it is called.
const LIVE_FOLDERS: &[&str] = &["/dev", "/proc", "/run"];

/// Whether a resolved path lies in a system or dependency folder, and anyone may read it.
pub(crate) fn is_public(path: &Path, home: Option<&Path>) -> bool {
    if MACHINE_FILES.iter().any(|file| path == Path::new(file)) {
        return true;
    }
    if LIVE_FOLDERS.iter().any(|folder| path.starts_with(folder)) {
        return false;
    }
    let home = home.filter(|home| home.parent().is_some() && path.starts_with(home));
    let is_top = |folder: &Path| {
        let is_listed = match home {
            Some(home) => HOME_DEPENDENCIES.iter().any(|name| folder == home.join(name)),
            None => SYSTEM_FOLDERS.iter().any(|system| folder == Path::new(system)),
        };
        is_listed || DEPENDENCY_NAMES.iter().any(|name| folder.ends_with(name))
    };
    let Some(depth) = path.ancestors().position(is_top) else { return false };
    path.ancestors().take(depth + 1).all(is_world_readable)
}

/// What does not exist has nothing to show.
#[cfg(unix)]
fn is_world_readable(path: &Path) -> bool {
    use std::{io::ErrorKind, os::unix::fs::PermissionsExt};

    match path.metadata() {
        Ok(file) => (file.is_file() || file.is_dir()) && file.permissions().mode() & 0o004 != 0,
        Err(error) => error.kind() == ErrorKind::NotFound,
    }
}

#[cfg(not(unix))]
fn is_world_readable(_: &Path) -> bool {
    false
}

/// Whether a resolved path is a plain file or a folder in the temporary folder `root`.
///
/// An entry of `root` that holds one of `owned`, such as the workspace or the home folder, is in
/// lasting use, so nothing in it counts.
pub(crate) fn is_temporary(path: &Path, root: &Path, owned: &[PathBuf]) -> bool {
    let Ok(below) = path.strip_prefix(root) else { return false };
    let entry = root.join(below.iter().next().unwrap_or_default());
    let is_in_use = path != root && owned.iter().any(|owned| owned.starts_with(&entry));
    let is_special = path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
    !is_in_use && !is_special
}
