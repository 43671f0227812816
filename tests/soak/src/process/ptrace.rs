//! The system calls that start, step through and end a child. All unsafe code is here.
#![allow(unsafe_code)]

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
};

use libc::{c_int, c_long, pid_t};

const GET_SYSCALL_INFO: c_long = 0x420e;
const SYSCALL_ENTRY: u8 = 1;
const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;

/// The kernel's `ptrace_syscall_info`, as far as the entry of a call fills it.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Syscall {
    op: u8,
    _unused: [u64; 2],
    number: u64,
    args: [u64; 6],
}

impl Syscall {
    pub(crate) fn number(&self) -> c_long {
        self.number as c_long
    }

    pub(crate) fn sleeps(&self) -> bool {
        [libc::SYS_nanosleep, libc::SYS_clock_nanosleep].contains(&self.number())
    }

    pub(crate) fn waits_for_lock(&self) -> bool {
        let operation = self.args[1] as c_int;
        match self.number() {
            libc::SYS_flock => operation & (libc::LOCK_NB | libc::LOCK_UN) == 0,
            libc::SYS_fcntl => [libc::F_SETLKW, libc::F_OFD_SETLKW].contains(&operation),
            _ => false,
        }
    }
}

/// Takes the terminal from the command, so that it cannot ask whoever runs the soak, and has it
/// die with the soak, or of `SIGALRM` after `seconds`.
pub(crate) fn detach(command: &mut Command, seconds: u32) {
    // SAFETY: the closure only makes system calls, which is allowed between fork and exec, and the
    // one pointer is to a constant string.
    unsafe {
        command.pre_exec(move || {
            let terminal = libc::open(c"/dev/tty".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
            if terminal >= 0 {
                libc::ioctl(terminal, libc::TIOCNOTTY);
            }
            libc::alarm(seconds);
            checked(libc::prctl(libc::PR_SET_PDEATHSIG, c_long::from(libc::SIGKILL)).into())
        });
    }
}

/// Runs the command, and calls `before` ahead of each system call of any of its threads. The
/// programs that it starts are not traced. The thread waits until `before` returns, and if that
/// gives `false`, the process is killed without making the call.
pub(crate) fn trace(
    command: &mut Command,
    mut before: impl FnMut(&Syscall) -> bool,
) -> io::Result<ExitStatus> {
    // SAFETY: the closure only makes a system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| request(libc::PTRACE_TRACEME as c_long, 0, 0)) };
    let process = command.spawn()?.id() as pid_t;
    // The first stop is the end of its exec.
    wait_for_own_child()?;
    let options = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_EXITKILL;
    request(libc::PTRACE_SETOPTIONS as c_long, process, options)?;
    request(libc::PTRACE_SYSCALL as c_long, process, 0)?;
    loop {
        let (thread, status) = wait_for_own_child()?;
        let signal = match status.stopped_signal() {
            None if thread == process => return Ok(status),
            None => continue,
            Some(SYSCALL_STOP) => {
                if entered_call(thread).is_some_and(|call| !before(&call)) {
                    kill(process);
                }
                0
            }
            // These announce a new thread, and are not the program's to see.
            Some(libc::SIGTRAP | libc::SIGSTOP) => 0,
            Some(signal) => signal,
        };
        // This fails only for a thread that has just died, which the next wait reports.
        let _ = request(libc::PTRACE_SYSCALL as c_long, thread, signal);
    }
}

/// Makes this process the parent of whatever a killed child leaves running.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, c_long::from(1)) }.into())
}

/// Reaps the children that have ended, and says whether any still runs.
pub(crate) fn has_running_children() -> bool {
    loop {
        // SAFETY: the pointer for the status may be null.
        match unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) } {
            0 => return true,
            -1 => return false,
            _ => {}
        }
    }
}

/// Kills a child that has not been reaped, so that the id is still its own.
pub(crate) fn kill(child: pid_t) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(child, libc::SIGKILL) };
}

/// Waits for a stop or the end of anything that this thread started or traces.
fn wait_for_own_child() -> io::Result<(pid_t, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let thread = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
    checked(thread.into())?;
    Ok((thread, ExitStatus::from_raw(status)))
}

/// The call that a stopped thread is about to make; `None` if it is returning from one.
fn entered_call(thread: pid_t) -> Option<Syscall> {
    let mut call = Syscall::default();
    let thread = c_long::from(thread);
    let size = size_of::<Syscall>();
    // SAFETY: the kernel writes at most `size` bytes to `call`, for which any bytes are valid.
    unsafe { libc::syscall(libc::SYS_ptrace, GET_SYSCALL_INFO, thread, size, &raw mut call) };
    (call.op == SYSCALL_ENTRY).then_some(call)
}

/// Makes one of the ptrace requests whose data is a number.
fn request(request: c_long, thread: pid_t, data: c_int) -> io::Result<()> {
    let thread = c_long::from(thread);
    let address: c_long = 0;
    let data = c_long::from(data);
    // SAFETY: these requests read and write no memory of this process.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, address, data) })
}

fn checked(returned: c_long) -> io::Result<()> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
