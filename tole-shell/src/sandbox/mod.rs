//! What a child may read, write and reach.
//!
//! A [`Request`] says what one command is and needs. `setup` turns it into a `Layout`, a list of
//! paths, which the platform module has the kernel enforce. Afterwards `git_guard` undoes changes
//! to hooks and git settings, and `obstacle` finds out whether the sandbox stopped the command.

mod caches;
mod credentials;
mod git;
mod git_config;
mod git_guard;
mod layout;
mod level;
mod obstacle;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod platform;
mod repository;
mod request;
mod search;
mod setup;
mod values;
mod variables;

pub(crate) use git_guard::GitGuard;
pub use level::{Confinement, SandboxLevel, SandboxStatus};
pub(crate) use obstacle::Obstacle;
pub(crate) use request::{Call, Request};
pub(crate) use setup::{Sandbox, register_all_secrets};

/// Whether the kernel can confine a child.
pub fn sandbox_status() -> SandboxStatus {
    platform::status()
}

/// The mechanism that confines children here. The first call probes the kernel.
pub fn sandbox_level() -> SandboxLevel {
    platform::level()
}

/// Whether a child held to `confinement` is unable to open the workspace's secret files.
pub(crate) fn hides_secrets(confinement: Confinement) -> bool {
    match confinement {
        Confinement::None => false,
        Confinement::ReadOnly => sandbox_status() != SandboxStatus::Unavailable,
        Confinement::Workspace => sandbox_level() == SandboxLevel::Namespaces,
    }
}
