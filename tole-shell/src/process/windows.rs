//! A child and its descendants on Windows: a job that ends when its handle closes.
#![allow(unsafe_code)]

use std::{
    io,
    os::windows::{
        io::{AsRawHandle, FromRawHandle, OwnedHandle},
        process::CommandExt,
    },
    process::{Child, Command},
    ptr,
};

use windows_sys::Win32::System::{
    JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
        JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
        JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
        QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
    },
    Threading::CREATE_NO_WINDOW,
};

use super::outcome::Exit;

/// Dropping it kills every process in it, and so does the death of the host.
#[derive(Debug)]
pub(super) struct Group {
    pub(super) child: Child,
    job: OwnedHandle,
}

impl Group {
    /// No descendant can leave a job, so daemons are always followed.
    pub(super) fn spawn(
        mut command: Command,
        _rescue: &str,
        _follows_daemons: bool,
    ) -> io::Result<Self> {
        // SAFETY: both arguments may be null.
        let job = unsafe { CreateJobObjectW(ptr::null(), ptr::null()) };
        if job.is_null() {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the handle is new, valid and ours.
        let job = unsafe { OwnedHandle::from_raw_handle(job) };
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let mut child = command.creation_flags(CREATE_NO_WINDOW).spawn()?;
        // SAFETY: both handles are open, and `limits` has the type and size of its class.
        let held = unsafe {
            let class = JobObjectExtendedLimitInformation;
            let size = size_of_val(&limits) as u32;
            SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size)
                != 0
                && AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) != 0
        };
        let error = io::Error::last_os_error();
        if !held && child.try_wait()?.is_none() {
            child.kill()?;
            return Err(error);
        }
        Ok(Self { child, job })
    }

    /// There is no sandbox here, and so no script to withdraw.
    pub(super) fn withdraw_rescue(&mut self) {}

    /// How the child ended, if it has.
    pub(super) fn exit(&mut self) -> io::Result<Option<Exit>> {
        Ok(self.child.try_wait()?.map(|status| Exit::Code(status.code().unwrap_or(1))))
    }

    /// Whether any process in it still runs.
    pub(super) fn is_alive(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let class = JobObjectBasicAccountingInformation;
        let size = size_of_val(&counts) as u32;
        let job = self.job.as_raw_handle();
        // SAFETY: the handle is open, and `counts` has the type and size of its class.
        unsafe {
            QueryInformationJobObject(job, class, (&raw mut counts).cast(), size, ptr::null_mut())
        };
        counts.ActiveProcesses > 0
    }

    /// A process without a console cannot be asked politely.
    pub(super) fn ask_to_end(&mut self) {
        self.kill();
    }

    pub(super) fn kill(&mut self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job.as_raw_handle(), 1) };
    }
}
