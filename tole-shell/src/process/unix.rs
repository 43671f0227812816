//! A child and its descendants on Unix: a session of their own, and a watchdog beside it.

use std::{
    fs,
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use super::outcome::Exit;

/// Reads the session's id, then waits for its input to close, which the kernel sees to however the
/// host dies. `timeout` and its like move to a group of their own, hence the look at `/proc`.
/// Last it runs the script in `rescue`, unless a further line has withdrawn it.
const WATCHDOG: &str = r#"read -r session || exit
while read -r _; do rescue=; done
kill -s KILL -- "-$session"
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
}

impl Group {
    #[allow(unsafe_code)]
    pub(super) fn spawn(mut command: Command, rescue: &str) -> io::Result<Self> {
        let (input, lifeline) = io::pipe()?;
        let announce = lifeline.try_clone()?;
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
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
            Ok(child) => Ok(Self { child, watchdog }),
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
            !self.groups().is_empty()
        } else {
            process::test_kill_process_group(self.id()).is_ok()
        }
    }

    pub(super) fn ask_to_end(&mut self) {
        self.signal(Signal::TERM);
    }

    pub(super) fn kill(&mut self) {
        self.signal(Signal::KILL);
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    fn signal(&self, signal: Signal) {
        let others = self.groups().into_iter().filter(|group| *group != self.id());
        for group in others.chain([self.id()]) {
            // A group that has just ended needs no signal.
            let _ = process::kill_process_group(group, signal);
        }
    }

    /// The session's groups that have a living member, where `/proc` tells.
    fn groups(&self) -> Vec<Pid> {
        let session = self.child.id().to_string();
        let group_of = |entry: fs::DirEntry| {
            entry.file_name().to_str()?.parse::<u32>().ok()?;
            let stat = fs::read(entry.path().join("stat")).ok()?;
            let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
            match after_name.split_whitespace().take(4).collect::<Vec<_>>()[..] {
                [state, _, group, of] if of == session && state != "Z" => {
                    Pid::from_raw(group.parse().ok()?)
                }
                _ => None,
            }
        };
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut groups: Vec<_> = entries.filter_map(group_of).collect();
        groups.dedup();
        groups
    }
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
