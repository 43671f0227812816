//! The jobs and the kept output of all sessions.

use std::{
    collections::HashMap,
    fmt, fs,
    io::{self, Cursor, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tempfile::TempDir;
use tole_core::{Secrets, SessionId};

use super::{
    job::Job,
    log::{LogReader, LogWriter, Page},
    retention,
    supervisor::{Handover, Supervisor},
    transcript::Transcript,
};

/// The most jobs that one session runs at once.
pub(crate) const RUNNING_MAX: usize = 16;
/// How many of a session's jobs are listed. The oldest that have ended are forgotten.
const LISTED_MAX: usize = 100;
const FOLDER: &str = "output";

/// The background jobs of sessions, and the output that was too long for their results.
///
/// The command tools and the host share one through clones. A host calls
/// [`stop_all`](Self::stop_all) when it leaves a session. Jobs also end when the last clone is
/// dropped, and when the process dies.
///
/// ```
/// # #[cfg(unix)] {
/// use serde_json::json;
/// use tole_core::{MemoryStore, Reply, ScriptedProvider, Session};
/// use tole_shell::{Boundary, JobTool, Jobs, RunCommand};
///
/// let jobs = Jobs::new();
/// let start = Reply::call("run_command", json!({"command": "sleep 60", "background": true}));
/// let mut session = Session::builder()
///     .provider(ScriptedProvider::new([start, Reply::text("It runs.")]))
///     .tool(RunCommand::new(Boundary::new()).jobs(jobs.clone()))
///     .tool(JobTool::new(jobs.clone()))
///     .create(&MemoryStore::new())?;
/// session.send("Wait in the background")?;
///
/// assert_eq!(jobs.stop_all(session.id())[0].command, "sleep 60");
/// session.settle()?; // Records that it has ended.
/// # }
/// # Ok::<(), tole_core::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Jobs(Arc<Shared>);

#[derive(Default)]
struct Shared {
    sessions: Mutex<HashMap<SessionId, SessionJobs>>,
    root: Arc<Root>,
}

#[derive(Default)]
struct SessionJobs {
    supervisors: Vec<Arc<Supervisor>>,
    latest_command: Option<Transcript>,
    last_id: u32,
}

/// The folder that holds a folder of logs for each session.
#[derive(Default)]
struct Root {
    lasting: Option<PathBuf>,
    temporary: Mutex<Option<TempDir>>,
}

impl Jobs {
    /// Keeps output in a temporary folder, for as long as it lives.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps output under `data_dir`, where a resumed session finds it again.
    pub fn with_data_dir(data_dir: impl AsRef<Path>) -> Self {
        let root = Root { lasting: Some(data_dir.as_ref().join(FOLDER)), ..Root::default() };
        Self(Arc::new(Shared { sessions: Mutex::default(), root: Arc::new(root) }))
    }

    /// The jobs that the session has started in this process, oldest first.
    pub fn list(&self, session: SessionId) -> Vec<Job> {
        self.supervisors(session).iter().map(|supervisor| supervisor.job()).collect()
    }

    /// Those that still run, and would end if the host left the session.
    pub fn running(&self, session: SessionId) -> Vec<Job> {
        self.list(session).into_iter().filter(|job| job.exit.is_none()).collect()
    }

    /// Stops a job, and returns how it ended. `None` if there is no such job.
    pub fn stop(&self, session: SessionId, id: u32) -> Option<Job> {
        stop(self.supervisor(session, id).into_iter().collect()).pop()
    }

    /// Stops the session's jobs, and returns those that were running.
    /// [`Session::settle`](tole_core::Session::settle) then records their ends.
    pub fn stop_all(&self, session: SessionId) -> Vec<Job> {
        let mut supervisors = self.supervisors(session);
        supervisors.retain(|supervisor| supervisor.is_running());
        stop(supervisors)
    }

    /// The output of a job or of a long command, or without an `id` that of the session's latest
    /// command in this process. `None` if it is not kept.
    ///
    /// It is redacted UTF-8, and may hold control characters.
    pub fn output(
        &self,
        session: SessionId,
        id: Option<u32>,
    ) -> io::Result<Option<Box<dyn Read + Send>>> {
        let latest =
            self.0.sessions.lock().get(&session).and_then(|jobs| jobs.latest_command.clone());
        let latest = latest.filter(|_| id.is_none());
        let id = id.or_else(|| latest.as_ref()?.id());
        if let Some(log) = id.map(|id| self.open_log(session, id)).transpose()?.flatten() {
            return Ok(Some(log.whole()));
        }
        Ok(latest.map(|latest| Box::new(Cursor::new(latest.clipped().text)) as _))
    }

    /// Stops the session's jobs, and durably removes its output.
    pub fn erase(&self, session: SessionId) -> io::Result<()> {
        self.stop_all(session);
        self.0.sessions.lock().remove(&session);
        let Some(root) = self.0.root.existing() else { return Ok(()) };
        match fs::remove_dir_all(root.join(session.to_string())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| tole_os::flush_dir(&root)),
        }
    }

    /// The transcript for a command that is about to start. `last_id` is the last in the record.
    pub(crate) fn begin_command(
        &self,
        session: SessionId,
        last_id: Option<u32>,
        secrets: &Secrets,
    ) -> Transcript {
        self.supervisors(session).iter().for_each(|supervisor| supervisor.forget_cause());
        let folder = self.0.root.existing().map(|root| root.join(session.to_string()));
        let logs = folder.iter().flat_map(|folder| retention::entries(folder));
        let on_disk = logs.filter_map(|log| log.file_name()?.to_str()?.parse().ok()).max();

        let mut sessions = self.0.sessions.lock();
        let jobs = sessions.entry(session).or_default();
        let latest = jobs.latest_command.as_ref().and_then(Transcript::id);
        jobs.last_id =
            [last_id, on_disk, latest].into_iter().flatten().fold(jobs.last_id, u32::max);
        let id = jobs.last_id.saturating_add(1);
        let root = Arc::clone(&self.0.root);
        let open_log = move || {
            let root = root.get_or_create()?;
            retention::remove_old_logs(&root);
            LogWriter::create(&log_folder(&root, session, id))
        };
        let transcript = Transcript::new(id, secrets.clone(), Box::new(open_log));
        jobs.latest_command.insert(transcript).clone()
    }

    /// Makes a running command a job.
    pub(crate) fn adopt(&self, session: SessionId, handover: Handover) -> io::Result<()> {
        let supervisor = Supervisor::start(handover)?;
        let mut sessions = self.0.sessions.lock();
        let supervisors = &mut sessions.entry(session).or_default().supervisors;
        if supervisors.len() >= LISTED_MAX
            && let Some(oldest) = supervisors.iter().position(|other| !other.is_running())
        {
            supervisors.remove(oldest);
        }
        supervisors.push(supervisor);
        Ok(())
    }

    pub(crate) fn is_full(&self, session: SessionId) -> bool {
        self.running(session).len() >= RUNNING_MAX
    }

    pub(crate) fn find(&self, session: SessionId, id: u32) -> Option<Job> {
        self.supervisor(session, id).map(|supervisor| supervisor.job())
    }

    /// Why a job's log is missing or incomplete.
    pub(crate) fn log_failure(&self, session: SessionId, id: u32) -> Option<String> {
        self.supervisor(session, id)?.transcript.failure()
    }

    /// A part of a log: from `offset` on, or else its end. `None` if the log is not kept.
    pub(crate) fn page(
        &self,
        session: SessionId,
        id: u32,
        offset: Option<u64>,
        bytes_max: u64,
    ) -> io::Result<Option<Page>> {
        self.open_log(session, id)?.map(|mut log| log.page(offset, bytes_max)).transpose()
    }

    /// What the sandbox did to a job of this `command` that has ended since the last one began.
    pub(crate) fn stopped_because(&self, session: SessionId, command: &str) -> Option<String> {
        self.supervisors(session).iter().find_map(|supervisor| supervisor.stopped_because(command))
    }

    /// Puts back the hooks and git settings that the session's jobs have changed, and returns them.
    pub(crate) fn restore_git(&self, session: SessionId) -> Vec<PathBuf> {
        self.supervisors(session).iter().flat_map(|supervisor| supervisor.restore_git()).collect()
    }

    /// Lets changes to hooks and git settings stay, until the result is dropped. Sessions may share
    /// a workspace, so it applies to the jobs of all.
    pub(crate) fn pause_git_guards(&self) -> GitGuardPause {
        let supervisors = self.0.all_supervisors();
        supervisors.iter().for_each(|supervisor| supervisor.pause_git_guard());
        GitGuardPause(supervisors)
    }

    fn supervisors(&self, session: SessionId) -> Vec<Arc<Supervisor>> {
        let sessions = self.0.sessions.lock();
        sessions.get(&session).map(|jobs| jobs.supervisors.clone()).unwrap_or_default()
    }

    fn supervisor(&self, session: SessionId, id: u32) -> Option<Arc<Supervisor>> {
        self.supervisors(session).into_iter().find(|supervisor| supervisor.id == id)
    }

    fn open_log(&self, session: SessionId, id: u32) -> io::Result<Option<LogReader>> {
        let Some(root) = self.0.root.existing() else { return Ok(None) };
        LogReader::open(&log_folder(&root, session, id))
    }
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jobs").finish_non_exhaustive()
    }
}

impl Shared {
    fn all_supervisors(&self) -> Vec<Arc<Supervisor>> {
        self.sessions.lock().values().flat_map(|jobs| jobs.supervisors.clone()).collect()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        stop(self.all_supervisors());
        // A job's thread may hold the root a moment longer than the process lives.
        self.root.temporary.lock().take();
    }
}

impl Root {
    fn existing(&self) -> Option<PathBuf> {
        let temporary = || Some(self.temporary.lock().as_ref()?.path().join(FOLDER));
        self.lasting.clone().or_else(temporary)
    }

    fn get_or_create(&self) -> io::Result<PathBuf> {
        if let Some(root) = &self.lasting {
            return Ok(root.clone());
        }
        let mut temporary = self.temporary.lock();
        let folder = match temporary.take() {
            Some(folder) => folder,
            None => tempfile::Builder::new().prefix("tole-").tempdir()?,
        };
        Ok(temporary.insert(folder).path().join(FOLDER))
    }
}

/// See [`Jobs::pause_git_guards`].
pub(crate) struct GitGuardPause(Vec<Arc<Supervisor>>);

impl Drop for GitGuardPause {
    fn drop(&mut self) {
        self.0.iter().for_each(|supervisor| supervisor.resume_git_guard());
    }
}

fn log_folder(root: &Path, session: SessionId, id: u32) -> PathBuf {
    root.join(session.to_string()).join(id.to_string())
}

/// All are asked first, so that their times of grace run together.
fn stop(supervisors: Vec<Arc<Supervisor>>) -> Vec<Job> {
    supervisors.iter().for_each(|supervisor| supervisor.ask_to_stop());
    supervisors.iter().map(|supervisor| supervisor.wait()).collect()
}
