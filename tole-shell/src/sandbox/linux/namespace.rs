//! A child's own view of the files, in which secrets are masked and hooks are read-only.
//!
//! Landlock, which comes afterwards, forbids the child to change any mount.
#![allow(unsafe_code)]

use std::{
    collections::BTreeSet,
    ffi::{CStr, CString},
    io, mem,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    path::{self, Path},
    process::Command,
    ptr,
};

use rustix::{
    fs::{Mode, OFlags},
    process::{getegid, geteuid},
};

use super::privileges::check;
use crate::sandbox::layout::Layout;

/// The error with which the probe's child reports success, so that it need run no program.
const PROBE_PASSED: i32 = libc::ENOTRECOVERABLE;
const MOUNT_ATTR_RDONLY: u64 = 1;
const MOUNT_ATTR_NODEV: u64 = 4;

#[derive(Clone, Copy)]
enum Mount {
    Pin,
    Freeze,
    MaskFile,
    MaskFolder,
}

/// A namespace that is ready to enter.
pub(super) struct Namespace {
    uid_map: String,
    gid_map: String,
    mounts: Vec<(Mount, CString)>,
    terminals: bool,
    folder: CString,
}

/// Whether a child can set up a namespace. Some systems let it make one, and then mount nothing.
pub(super) fn probe() -> bool {
    let layout = Layout { hidden: ["/dev/zero".into(), "/etc".into()].into(), ..Layout::default() };
    let Ok(namespace) = Namespace::new(&layout, Path::new("/")) else { return false };
    let attempt = move || {
        namespace.enter()?;
        let is_masked = rustix::fs::open(c"/dev/zero", OFlags::RDONLY, Mode::empty()).is_err();
        Err(io::Error::from_raw_os_error(if is_masked { PROBE_PASSED } else { libc::EPERM }))
    };
    let mut command = Command::new("/");
    // SAFETY: `attempt` only makes system calls, on data that it owns.
    unsafe { command.pre_exec(attempt) };
    command.output().is_err_and(|error| error.raw_os_error() == Some(PROBE_PASSED))
}

impl Namespace {
    pub(super) fn new(layout: &Layout, folder: &Path) -> io::Result<Self> {
        let c_string = |path: &Path| CString::new(path.as_os_str().as_bytes());
        // A mount keeps its flags when a folder above it is frozen, so pins come first. Within
        // each kind, a folder comes before what it holds.
        let pinned = BTreeSet::from_iter(&layout.pinned).into_iter().map(|path| (Mount::Pin, path));
        let frozen = BTreeSet::from_iter(&layout.frozen).into_iter();
        let hidden = layout
            .hidden
            .iter()
            .map(|path| (if path.is_dir() { Mount::MaskFolder } else { Mount::MaskFile }, path));
        let mounts = pinned.chain(frozen.map(|path| (Mount::Freeze, path))).chain(hidden);
        let mounts = mounts.map(|(mount, path)| Ok((mount, c_string(path)?)));
        Ok(Self {
            uid_map: format!("{0} {0} 1", geteuid().as_raw()),
            gid_map: format!("{0} {0} 1", getegid().as_raw()),
            mounts: mounts.collect::<io::Result<_>>()?,
            terminals: layout.terminals,
            folder: c_string(&path::absolute(folder)?)?,
        })
    }

    /// Moves the calling process into it. It only makes system calls.
    pub(super) fn enter(&self) -> io::Result<()> {
        // Root needs no user namespace, and in one would lose its access to other users' files.
        if unshare(libc::CLONE_NEWNS).is_err() {
            unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", &self.uid_map)?;
            write(c"/proc/self/gid_map", &self.gid_map)?;
        }
        mount(c"none", c"/", None, libc::MS_REC | libc::MS_SLAVE)?;
        for (kind, path) in &self.mounts {
            match apply(*kind, path) {
                // What has gone, or lies where the user cannot go, needs no mount.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EACCES)) => {
                }
                result => result?,
            }
        }
        if self.terminals {
            // This keeps the person's own terminals out of reach. The system's will do otherwise.
            let devpts = Some((c"devpts", c"newinstance,ptmxmode=0666,mode=0620"));
            let _ = mount(c"devpts", c"/dev/pts", devpts, libc::MS_NOSUID | libc::MS_NOEXEC);
        }
        // The working folder still refers to what lies under the new mounts.
        Ok(rustix::process::chdir(&*self.folder)?)
    }
}

fn apply(kind: Mount, path: &CStr) -> io::Result<()> {
    let bind = |source| mount(source, path, None, libc::MS_BIND | libc::MS_REC);
    match kind {
        Mount::Pin => bind(path),
        Mount::Freeze => bind(path).and_then(|()| set_flags(path, MOUNT_ATTR_RDONLY)),
        // A device on a mount without devices fails to open, even for root.
        Mount::MaskFile => {
            bind(c"/dev/null").and_then(|()| set_flags(path, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV))
        }
        Mount::MaskFolder => mount(c"tmpfs", path, Some((c"tmpfs", c"mode=000")), libc::MS_RDONLY),
    }
}

/// Gives the calling process a network that has only a loopback interface.
pub(super) fn isolate_network() -> io::Result<()> {
    unshare(libc::CLONE_NEWNET)?;
    // SAFETY: the descriptor is new and checked before it is owned. An `ifreq` may be all zeros,
    // and it outlives the call that reads it.
    unsafe {
        let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0);
        check(socket)?;
        let socket = OwnedFd::from_raw_fd(socket);
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[0] = b'l' as libc::c_char;
        request.ifr_name[1] = b'o' as libc::c_char;
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request))
    }
}

fn unshare(flags: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::unshare(flags) })
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, text.as_bytes())?;
    Ok(())
}

/// `new` holds the type and the options of a new file system.
fn mount(
    source: &CStr,
    target: &CStr,
    new: Option<(&CStr, &CStr)>,
    flags: libc::c_ulong,
) -> io::Result<()> {
    let kind = new.map_or(ptr::null(), |(kind, _)| kind.as_ptr());
    let options = new.map_or(ptr::null(), |(_, options)| options.as_ptr());
    // SAFETY: each pointer is null where that is allowed, or a C string that outlives the call.
    check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind, flags, options.cast()) })
}

/// Adds flags to a mount. A remount would have to repeat those that it has.
fn set_flags(path: &CStr, flags: u64) -> io::Result<()> {
    let attributes = [flags, 0, 0, 0];
    let size = size_of_val(&attributes);
    // SAFETY: `attributes` has the layout of `mount_attr`, and outlives the call as `path` does.
    check(unsafe {
        let pointer = attributes.as_ptr();
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), 0, pointer, size)
    })
}
