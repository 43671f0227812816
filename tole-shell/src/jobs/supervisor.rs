//! The thread that looks after one job.

use std::{
    io, mem,
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tole_core::Cancel;

use super::{job::Job, transcript::Transcript};
use crate::process::{Exit, Reader, Running};

const POLL: Duration = Duration::from_millis(50);
/// Once the shell has ended, each look for the job's processes reads all of `/proc`.
const SLOW_POLL: Duration = Duration::from_millis(500);
/// The person may run git while the job goes on, so a hook cannot wait for its end.
const GIT_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Reports a job's end, and returns what the sandbox did to it, if anything.
type OnEnd = Box<dyn FnOnce(&Job, Ending) -> Option<String> + Send>;

/// A command that is to go on after its call.
pub(crate) struct Handover {
    pub(crate) command: String,
    pub(crate) began: Instant,
    pub(crate) timeout: Option<Duration>,
    pub(crate) running: Running,
    pub(crate) reader: Reader,
    pub(crate) transcript: Transcript,
    pub(crate) on_end: OnEnd,
}

/// What a job left.
pub(crate) struct Ending {
    /// The start and the end of its output.
    pub(crate) output: String,
    /// The hooks and git settings that were put back, and that nobody has been told of.
    pub(crate) restored: Vec<PathBuf>,
}

pub(super) struct Supervisor {
    pub(super) id: u32,
    pub(super) transcript: Transcript,
    command: String,
    began: Instant,
    stop: Cancel,
    /// `None` once the job has ended.
    processes: Mutex<Option<Processes>>,
    end: Mutex<Option<JobEnd>>,
    ended: Condvar,
}

struct Processes {
    running: Running,
    restored: Vec<PathBuf>,
    /// How many approved commands are running, whose changes to hooks must stay.
    pause_count: u32,
}

struct JobEnd {
    job: Job,
    /// What the sandbox did to it.
    cause: Option<String>,
}

impl Supervisor {
    pub(super) fn start(handover: Handover) -> io::Result<Arc<Self>> {
        let Handover { command, began, timeout, mut running, reader, transcript, on_end } =
            handover;
        // By the time that the host dies, a change could as well be the person's own.
        running.tree.withdraw_rescue();
        let supervisor = Arc::new(Self {
            id: transcript.keep(),
            transcript,
            command,
            began,
            stop: Cancel::new(),
            processes: Mutex::new(Some(Processes {
                running,
                restored: Vec::new(),
                pause_count: 0,
            })),
            end: Mutex::new(None),
            ended: Condvar::new(),
        });
        let shared = Arc::clone(&supervisor);
        thread::Builder::new().spawn(move || {
            let exit = shared.watch(timeout);
            shared.finish(exit, &reader, on_end);
        })?;
        Ok(supervisor)
    }

    pub(super) fn job(&self) -> Job {
        self.end.lock().as_ref().map_or_else(|| self.describe(None), |end| end.job.clone())
    }

    pub(super) fn is_running(&self) -> bool {
        self.end.lock().is_none()
    }

    pub(super) fn ask_to_stop(&self) {
        self.stop.cancel();
    }

    /// Returns once the job's processes are gone and its end is reported.
    pub(super) fn wait(&self) -> Job {
        self.ended.wait_while(&mut self.end.lock(), |end| end.is_none());
        self.job()
    }

    /// What the sandbox did to the job, if it has ended and `command` is its own.
    pub(super) fn stopped_because(&self, command: &str) -> Option<String> {
        self.end.lock().as_ref().filter(|_| self.command.trim() == command.trim())?.cause.clone()
    }

    pub(super) fn forget_cause(&self) {
        if let Some(end) = &mut *self.end.lock() {
            end.cause = None;
        }
    }

    /// Puts back hooks and git settings, and returns all that were put back since the last call.
    pub(super) fn restore_git(&self) -> Vec<PathBuf> {
        let mut processes = self.processes.lock();
        let Some(processes) = processes.as_mut() else { return Vec::new() };
        if let Some(guard) = &mut processes.running.tree.git_guard
            && processes.pause_count == 0
        {
            processes.restored.extend(guard.restore());
        }
        mem::take(&mut processes.restored)
    }

    pub(super) fn pause_git_guard(&self) {
        if let Some(processes) = &mut *self.processes.lock() {
            processes.pause_count += 1;
        }
    }

    /// Goes on guarding the hooks, as they are now.
    pub(super) fn resume_git_guard(&self) {
        if let Some(processes) = &mut *self.processes.lock() {
            processes.pause_count -= 1;
            processes.running.tree.git_guard.iter_mut().for_each(|guard| guard.accept());
        }
    }

    fn describe(&self, exit: Option<Exit>) -> Job {
        Job { id: self.id, command: self.command.clone(), elapsed: self.began.elapsed(), exit }
    }

    /// A job lasts until its last process ends, and has the exit status of its shell.
    fn watch(&self, timeout: Option<Duration>) -> Exit {
        let mut git_checked_at = Instant::now();
        loop {
            let mut locked = self.processes.lock();
            let Some(Processes { running, restored, pause_count }) = locked.as_mut() else {
                return Exit::UNKNOWN;
            };
            let pause = match running.try_wait().unwrap_or(Some(Exit::UNKNOWN)) {
                Some(exit) if !running.tree.is_alive() => return exit,
                Some(_) => SLOW_POLL,
                None => POLL,
            };
            if self.stop.is_cancelled() {
                return Exit::Cancelled;
            }
            if timeout.is_some_and(|timeout| self.began.elapsed() >= timeout) {
                return Exit::TimedOut;
            }
            if let Some(guard) = &mut running.tree.git_guard
                && *pause_count == 0
                && git_checked_at.elapsed() >= GIT_CHECK_INTERVAL
            {
                let files = guard.restore_known().into_iter();
                let new: Vec<_> = files.filter(|file| !restored.contains(file)).collect();
                restored.extend(new);
                git_checked_at = Instant::now();
            }
            drop(locked);
            self.stop.wait(pause);
        }
    }

    fn finish(&self, exit: Exit, reader: &Reader, on_end: OnEnd) {
        let processes = self.processes.lock().take();
        let restored = processes.map(Processes::end).unwrap_or_default();
        reader.wait_for_end();
        self.transcript.close();
        let job = self.describe(Some(exit));
        let ending = Ending { output: self.transcript.clipped().text, restored };
        // Whoever has heard of the end must find it here, so the lock is taken first.
        let mut end = self.end.lock();
        let cause = on_end(&job, ending);
        *end = Some(JobEnd { job, cause });
        self.ended.notify_all();
    }
}

impl Processes {
    fn end(mut self) -> Vec<PathBuf> {
        self.running.stop();
        if self.pause_count > 0 {
            self.running.tree.git_guard.iter_mut().for_each(|guard| guard.accept());
        }
        self.restored.extend(self.running.tree.end());
        self.restored
    }
}
