//! Closing the network where there are no namespaces.

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::privileges::check;

/// The kernel's `AUDIT_ARCH` value. Each of these is little-endian, and has no `socketcall`.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xC000_00B7)
} else if cfg!(target_arch = "riscv64") {
    Some(0xC000_00F3)
} else {
    None
};
/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
/// From here on, numbers belong to the x32 interface.
const X32: u32 = 0x4000_0000;

/// Lets the calling process make only Unix and netlink sockets. It only makes a system call.
#[allow(unsafe_code)]
pub(super) fn close_network() -> io::Result<()> {
    let Some(architecture) = ARCHITECTURE else { return Ok(()) };
    let statement = |code: u32, k| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let load = |offset| statement(BPF_LD | BPF_W | BPF_ABS, offset);
    // `jt` and `jf` count the instructions to skip if the test holds, and if it does not.
    let jump =
        |test: u32, k, jt, jf| sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt, jf, k };
    let mut filter = [
        load(ARCH),
        jump(BPF_JEQ, architecture, 0, 7),
        load(NUMBER),
        jump(BPF_JGE, X32, 5, 0),
        // A ring can make sockets without the system call.
        jump(BPF_JEQ, libc::SYS_io_uring_setup as u32, 4, 0),
        jump(BPF_JEQ, libc::SYS_socket as u32, 0, 4),
        load(FIRST_ARGUMENT),
        jump(BPF_JEQ, libc::AF_UNIX as u32, 2, 0),
        jump(BPF_JEQ, libc::AF_NETLINK as u32, 1, 0),
        statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENETUNREACH as u32),
        statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: `program` points to `filter`, and both outlive the call.
    check(unsafe {
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program)
    })
}
