//! Giving up the privileges with which a child could get around the sandbox.
#![allow(unsafe_code)]

use std::io;

const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
/// What root needs for ordinary work: `CHOWN`, `DAC_OVERRIDE`, `FOWNER`, `FSETID`, `KILL`,
/// `SETGID`, `SETUID`, `NET_BIND_SERVICE` and `NET_RAW`.
const KEPT: u32 = 0b0010_0100_1111_1011;

/// The kernel's `__user_cap_data_struct`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Capabilities {
    effective: u32,
    permitted: u32,
    inheritable: u32,
}

/// Drops the other capabilities for good: no program that is run later gains any.
pub(super) fn drop_all() -> io::Result<()> {
    let mut header = [CAPABILITY_VERSION_3, 0];
    let mut held = [Capabilities::default(); 2];
    // SAFETY: the header and the two structures have the layout of version 3.
    check(unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), held.as_mut_ptr()) })?;
    let permitted = held[0].permitted & KEPT;
    let kept = Capabilities { effective: held[0].effective & permitted, permitted, inheritable: 0 };
    let kept = [kept, Capabilities::default()];
    // SAFETY: as above.
    check(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()) })?;
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) })
}

/// Turns the result of a system call into its error.
pub(super) fn check(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
