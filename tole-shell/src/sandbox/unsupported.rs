//! A system with no sandbox.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    layout::Layout,
    level::{SandboxLevel, SandboxStatus},
};

pub(super) fn status() -> SandboxStatus {
    SandboxStatus::Unavailable
}

pub(super) fn level() -> SandboxLevel {
    SandboxLevel::None
}

pub(super) fn restrict(_: &mut Command, _: &Layout, _: SandboxLevel) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn namespace_would_break_ssh(_: &[PathBuf]) -> bool {
    false
}

pub(super) fn user_can_write(_: &Path) -> bool {
    false
}

pub(super) fn is_socket(_: &Path) -> bool {
    false
}
