//! A child and its descendants on Unix: a session of their own, and a watchdog beside it.

use std::{
    fs,
    io::{self, Write},
    mem,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    time::UNIX_EPOCH,
};

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use super::outcome::Exit;

/// Reads the session's id, then waits for its input to close, which the kernel sees to however the
/// host dies. `timeout` and its like move to a group of their own, hence the look at `/proc`.
/// Its argument, if any, is the tag. Last it runs the script in `rescue`, unless a further line has withdrawn it.
const WATCHDOG: &str = r#"read -r session || exit
while read -r _; do rescue=; done
kill -s KILL -- "-$session"
[ -n "$1" ] && for environ in $(grep -lsF "$1" /proc/[0-9]*/environ); do
  folder=${environ%/*}
  kill -s KILL "${folder##*/}"
done
for stat in /proc/[0-9]*/stat; do
  read -r line <"$stat" || continue
  set -- ${line##*) }
  [ "$4" = "$session" ] && kill -s KILL -- "-$3"
done
eval "$rescue""#;

/// Dropping it kills every process in it. Its leader is not reaped before then, so its id cannot
/// pass to a stranger.
#[derive(Debug)]
pub(super) struct Group {
    pub(super) child: Child,
    watchdog: Child,
    /// A variable that descendants inherit, by which those in other sessions are found.
    tag: Option<String>,
    is_killed: bool,
}

impl Group {
    #[allow(unsafe_code)]
    pub(super) fn spawn(
        mut command: Command,
        rescue: &str,
        follows_daemons: bool,
    ) -> io::Result<Self> {
        let tag = follows_daemons.then(new_tag);
        command.envs(tag.iter().map(|tag| (tag, "1")));
        let (input, lifeline) = io::pipe()?;
        let announce = lifeline.try_clone()?;
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "watchdog"])
            .args(&tag)
            .env_clear()
            .env("rescue", rescue)
            .current_dir("/")
            .process_group(0)
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        watchdog.stdin = Some(std::os::fd::OwnedFd::from(lifeline).into());
        // The child names itself to the watchdog, so there is no instant at which it runs unwatched.
        // SAFETY: between fork and exec this only makes system calls and formats on the stack.
        unsafe {
            command.pre_exec(move || {
                let session = process::setsid()?;
                let mut line = io::Cursor::new([0; 16]);
                writeln!(line, "{}", session.as_raw_nonzero())?;
                (&announce).write_all(&line.get_ref()[..line.position() as usize])
            });
        }
        match command.spawn() {
            Ok(child) => Ok(Self { child, watchdog, tag, is_killed: false }),
            Err(error) => {
                end(&mut watchdog);
                Err(error)
            }
        }
    }

    /// Keeps the watchdog from running its script.
    pub(super) fn withdraw_rescue(&mut self) {
        // A watchdog that has gone runs nothing.
        let _ = self.watchdog.stdin.as_mut().map(|lifeline| lifeline.write_all(b"\n"));
    }

    /// How the child ended, if it has.
    pub(super) fn exit(&mut self) -> io::Result<Option<Exit>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(process::waitid(WaitId::Pid(self.id()), options)?.map(|status| {
            match status.terminating_signal() {
                Some(signal) => Exit::Signal(signal),
                None => Exit::Code(status.exit_status().unwrap_or(1)),
            }
        }))
    }

    /// Whether any process in it still runs.
    pub(super) fn is_alive(&self) -> bool {
        if cfg!(target_os = "linux") {
            let Members { groups, daemons } = self.members();
            !groups.is_empty() || !daemons.is_empty()
        } else {
            process::test_kill_process_group(self.id()).is_ok()
        }
    }

    pub(super) fn ask_to_end(&mut self) {
        self.signal(Signal::TERM);
    }

    pub(super) fn kill(&mut self) {
        if !mem::replace(&mut self.is_killed, true) {
            self.signal(Signal::KILL);
        }
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    fn signal(&self, signal: Signal) {
        // The leader's group comes first, since the search for the others takes time. What has just
        // ended needs no signal, so errors are ignored.
        let _ = process::kill_process_group(self.id(), signal);
        let Members { groups, daemons } = self.members();
        for group in groups.into_iter().filter(|group| *group != self.id()) {
            let _ = process::kill_process_group(group, signal);
        }
        for daemon in daemons {
            let _ = process::kill_process(daemon, signal);
        }
    }

    /// What still lives, where `/proc` tells.
    fn members(&self) -> Members {
        let mut members = Members::default();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let id = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
            let Some(id) = id else { continue };
            match group_and_session(&entry.path()) {
                Some((group, session)) if session == self.id() => members.groups.push(group),
                Some(_) if self.has_tag(&entry.path()) => members.daemons.push(id),
                _ => {}
            }
        }
        members.groups.dedup();
        members
    }

    fn has_tag(&self, process: &Path) -> bool {
        let Some(tag) = &self.tag else { return false };
        let variables = fs::read(process.join("environ")).unwrap_or_default();
        variables.split(|byte| *byte == 0).any(|variable| variable.starts_with(tag.as_bytes()))
    }
}

#[derive(Default)]
struct Members {
    /// The process groups in the session.
    groups: Vec<Pid>,
    /// The processes that have left it.
    daemons: Vec<Pid>,
}

/// `None` if the process has ended.
fn group_and_session(process: &Path) -> Option<(Pid, Pid)> {
    let stat = fs::read(process.join("stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let id = |field: &str| Pid::from_raw(field.parse().ok().filter(|id| *id > 0)?);
    match after_name.split_whitespace().take(4).collect::<Vec<_>>()[..] {
        [state, _, group, session] if state != "Z" => Some((id(group)?, id(session)?)),
        _ => None,
    }
}

/// The name is unique, so that a job of a tole that runs as a job has both tags.
fn new_tag() -> String {
    let nanoseconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("TOLE_JOB_{}_{nanoseconds}", std::process::id())
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        end(&mut self.watchdog);
        end(&mut self.child);
    }
}

/// A child that cannot be signalled, as after `sudo`, is not waited for either.
fn end(child: &mut Child) {
    let _ = child.kill().and_then(|()| child.wait());
}
