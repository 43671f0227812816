//! Landlock: what a child may read, write, signal and connect to.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};

use super::privileges::check;
use crate::sandbox::{
    layout::{Layout, pieces},
    level::{SandboxLevel, SandboxStatus},
};

const RULE_PATH_BENEATH: libc::c_int = 1;

/// The kernel's `landlock_path_beneath_attr`.
#[repr(C, packed)]
struct PathBeneath {
    allowed_access: u64,
    parent_fd: i32,
}

pub(super) fn status() -> SandboxStatus {
    let has = |abi| {
        let ruleset = landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        ruleset.handle_access(AccessFs::from_write(abi)).and_then(landlock::Ruleset::create).is_ok()
    };
    // The first version refuses every move between folders, which breaks ordinary builds.
    match () {
        () if has(ABI::V3) => SandboxStatus::Enforced,
        () if has(ABI::V2) => SandboxStatus::Partial,
        () => SandboxStatus::Unavailable,
    }
}

/// Rules that are ready to enforce. What an older kernel does not know is left out.
pub(super) struct Ruleset {
    descriptor: OwnedFd,
    terminals: bool,
}

impl Ruleset {
    pub(super) fn new(layout: &Layout, level: SandboxLevel) -> io::Result<Self> {
        let descriptor = create(layout, level).map_err(io::Error::other)?;
        let descriptor = descriptor.ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self { descriptor, terminals: layout.terminals })
    }

    /// Restricts the calling process. It only makes system calls.
    #[allow(unsafe_code)]
    pub(super) fn enforce(&self) -> io::Result<()> {
        let ruleset = self.descriptor.as_raw_fd();
        // These are opened only now, because a namespace has its own.
        for path in [c"/dev/ptmx", c"/dev/pts"].into_iter().filter(|_| self.terminals) {
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            let Ok(file) = rustix::fs::open(path, flags, Mode::empty()) else { continue };
            let allowed_access = AccessFs::WriteFile as u64;
            let rule = PathBeneath { allowed_access, parent_fd: file.as_raw_fd() };
            // SAFETY: `rule` has the layout that the kernel expects, and outlives the call.
            check(unsafe {
                libc::syscall(
                    libc::SYS_landlock_add_rule,
                    ruleset,
                    RULE_PATH_BENEATH,
                    &raw const rule,
                    0,
                )
            })?;
        }
        // SAFETY: the call takes no pointer.
        check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset, 0) })
    }
}

fn create(layout: &Layout, level: SandboxLevel) -> Result<Option<OwnedFd>, RulesetError> {
    let mut access = AccessFs::from_write(ABI::V3);
    let hides = level == SandboxLevel::Landlock && !layout.hidden.is_empty();
    if hides {
        access |= AccessFs::ReadFile;
    }
    let mut scopes = BitFlags::from(Scope::AbstractUnixSocket);
    if !layout.signals {
        scopes |= Scope::Signal;
    }
    let mut ruleset = landlock::Ruleset::default()
        .handle_access(access | AccessFs::ResolveUnix)?
        .scope(scopes)?
        .create()?
        .add_rules(path_beneath_rules(&layout.writable, access))?
        .add_rules(path_beneath_rules(&layout.sockets, AccessFs::ResolveUnix))?;
    if hides {
        let readable = pieces(Path::new("/"), &layout.hidden);
        ruleset = ruleset.add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?;
    }
    Ok(ruleset.into())
}
