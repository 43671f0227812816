//! The sandbox on Linux.
//!
//! Everything is prepared in the parent. Between fork and exec the child only makes system calls,
//! since another thread of the parent may have held the allocator's lock.

mod namespace;
mod privileges;
mod ruleset;
mod seccomp;

use std::{
    fs, io,
    os::unix::{fs::FileTypeExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use namespace::Namespace;
use ruleset::Ruleset;

use super::{
    layout::Layout,
    level::{SandboxLevel, SandboxStatus},
};

static STATUS: LazyLock<SandboxStatus> = LazyLock::new(ruleset::status);
static LEVEL: LazyLock<SandboxLevel> = LazyLock::new(|| match status() {
    SandboxStatus::Unavailable => SandboxLevel::None,
    _ if namespace::probe() => SandboxLevel::Namespaces,
    _ => SandboxLevel::Landlock,
});

pub(super) fn status() -> SandboxStatus {
    *STATUS
}

pub(super) fn level() -> SandboxLevel {
    *LEVEL
}

#[allow(unsafe_code)]
pub(super) fn restrict(
    command: &mut Command,
    layout: &Layout,
    level: SandboxLevel,
) -> io::Result<()> {
    let folder = command.get_current_dir().unwrap_or(Path::new("."));
    let has_namespace = level == SandboxLevel::Namespaces;
    let namespace = has_namespace.then(|| Namespace::new(layout, folder)).transpose()?;
    let ruleset = Ruleset::new(layout, level)?;
    let network = layout.network;
    let confine = move || {
        namespace.as_ref().map_or(Ok(()), Namespace::enter)?;
        // A network of its own keeps a test's loopback server working, which the filter does not.
        let is_isolated = !network && has_namespace && namespace::isolate_network().is_ok();
        privileges::drop_all()?;
        if !network && !is_isolated {
            seccomp::close_network()?;
        }
        ruleset.enforce()
    };
    // SAFETY: `confine` only makes system calls, on data that it owns.
    unsafe { command.pre_exec(confine) };
    Ok(())
}

/// In a user namespace root's files seem to belong to nobody, and ssh refuses to include those.
pub(super) fn namespace_would_break_ssh(credentials: &[PathBuf]) -> bool {
    credentials.iter().any(|path| path.ends_with(".ssh"))
        && !rustix::process::geteuid().is_root()
        && fs::read_dir("/etc/ssh/ssh_config.d").is_ok_and(|mut files| files.next().is_some())
}

pub(super) fn user_can_write(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

pub(super) fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
}
