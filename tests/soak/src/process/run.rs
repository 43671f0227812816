//! Starting the processes of a round and collecting their outcomes.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    os::unix::process::ExitStatusExt,
    process::{self, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    fault::{Action, Fault},
    ptrace::{self, Syscall},
    turns::Turns,
};
use crate::command::{Command, Exit, Outcome};

/// A command takes well under a second, so only a hang gets near this, even on a busy machine.
const LIFE_SECONDS_MAX: u32 = 120;
const ORPHAN_LIFE_MAX: Duration = Duration::from_secs(30);
/// Longer than tole waits for a busy session. Other locks it waits for until they are free.
const SLOW_TURN: Duration = Duration::from_secs(1);

/// A command to run, and the faults that it is to meet.
pub(crate) struct Job {
    pub(crate) command: Command,
    /// The binary with its environment and folder, but no arguments yet.
    pub(crate) program: process::Command,
    pub(crate) faults: Vec<Fault>,
}

/// How the processes of a round share the time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pace {
    /// They all run at once, as the kernel schedules them.
    Free,
    /// One runs until it is paused, ends, or has to wait.
    Turns,
    /// The same, but one that polls for a lock keeps its turn for a while, and so finds the session busy.
    SlowTurns,
}

/// Runs the jobs, and returns their outcomes and the faults that struck, in order.
pub(crate) fn run_together(jobs: Vec<Job>, pace: Pace) -> io::Result<(Vec<Outcome>, Vec<String>)> {
    let round = Schedule { pace, turns: Turns::new(jobs.len()), struck: Mutex::default() };
    let outcomes = thread::scope(|scope| {
        let round = &round;
        let start = |(index, job)| {
            scope.spawn(move || {
                let outcome = round.run(index, job);
                round.turns.leave(index);
                outcome
            })
        };
        let threads: Vec<_> = jobs.into_iter().enumerate().map(start).collect();
        let join = |thread: thread::ScopedJoinHandle<'_, _>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(join).collect::<io::Result<_>>()
    })?;
    Ok((outcomes, round.struck.into_inner()))
}

/// Runs one command with no fault.
pub(crate) fn run_alone(mut program: process::Command, command: Command) -> io::Result<Outcome> {
    let output = Output::connect(&mut program, &command)?;
    let status = program.status()?;
    output.collect(command, exit_of(status))
}

/// Waits for the programs that tole left running, so that they have no effect in a later round.
/// Returns the command lines of those that had to be killed.
pub(crate) fn end_orphans() -> io::Result<Vec<String>> {
    let start = Instant::now();
    let mut killed = Vec::new();
    while ptrace::has_running_children() {
        if start.elapsed() > ORPHAN_LIFE_MAX {
            let children = format!("/proc/self/task/{}/children", process::id());
            for child in fs::read_to_string(children)?.split_whitespace().flat_map(str::parse) {
                let line = fs::read_to_string(format!("/proc/{child}/cmdline")).unwrap_or_default();
                killed.push(line.replace('\0', " "));
                ptrace::kill(child);
            }
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(killed)
}

struct Schedule {
    pace: Pace,
    turns: Turns,
    struck: Mutex<Vec<String>>,
}

impl Schedule {
    fn run(&self, index: usize, mut job: Job) -> io::Result<Outcome> {
        if self.pace == Pace::Free && job.faults.is_empty() {
            return run_alone(job.program, job.command);
        }
        let output = Output::connect(&mut job.program, &job.command)?;
        let mut killed = false;
        let status = ptrace::trace(&mut job.program, |call| {
            killed = killed || !self.allows(index, call, &mut job.faults);
            !killed
        })?;
        output.collect(job.command, if killed { Exit::Killed } else { exit_of(status) })
    }

    /// Holds the process back while it is another's turn. Returns `false` if it is to be killed.
    fn allows(&self, index: usize, call: &Syscall, faults: &mut [Fault]) -> bool {
        for fault in faults {
            if fault.strikes(call.number()) {
                self.struck.lock().push(format!("[{index}] {fault}"));
                match fault.action {
                    Action::Kill => return false,
                    Action::Pause => self.turns.pass(index),
                }
            }
        }
        let must_yield = match self.pace {
            Pace::Free => false,
            Pace::Turns => true,
            Pace::SlowTurns => self.turns.age() > SLOW_TURN,
        };
        if must_yield && call.sleeps() {
            self.turns.pass(index);
        }
        if self.pace != Pace::Free {
            self.turns.wait(index, call.waits_for_lock());
        }
        true
    }
}

/// Files in place of pipes, which a paused process or an orphan could hold up.
struct Output {
    stdout: File,
    stderr: File,
}

impl Output {
    fn connect(program: &mut process::Command, command: &Command) -> io::Result<Self> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(command.stdin.as_bytes())?;
        stdin.rewind()?;
        let stdout = tempfile::tempfile()?;
        let stderr = tempfile::tempfile()?;
        program.args(&command.args);
        program.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        ptrace::detach(program, LIFE_SECONDS_MAX);
        Ok(Self { stdout, stderr })
    }

    fn collect(self, command: Command, exit: Exit) -> io::Result<Outcome> {
        let read = |mut file: File| {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.read_to_end(&mut bytes)?;
            io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        Ok(Outcome { command, exit, stdout: read(self.stdout)?, stderr: read(self.stderr)? })
    }
}

fn exit_of(status: ExitStatus) -> Exit {
    match status.signal() {
        Some(libc::SIGALRM) => Exit::TimedOut,
        Some(signal) => Exit::Signal(signal),
        None => Exit::Code(status.code().unwrap_or(-1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Intent;

    /// Runs a shell for each job, which adds `NAME1`, `NAME2` and `NAME3` to a shared file in three
    /// writes. Returns the file and the exits.
    fn check(jobs: &[(&str, &[Fault])]) -> (String, Vec<Exit>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        let script = r#"for n in 1 2 3; do printf "$0$n" >> "$1"; done"#;
        let job = |(name, faults): &(&str, &[Fault])| Job {
            command: Command::new(Intent::Read, &["-c", script, name, path]),
            program: process::Command::new("sh"),
            faults: faults.to_vec(),
        };
        let (outcomes, _) = run_together(jobs.iter().map(job).collect(), Pace::Turns).unwrap();
        (fs::read_to_string(path).unwrap(), outcomes.iter().map(|outcome| outcome.exit).collect())
    }

    #[test]
    fn a_killed_process_does_not_make_the_chosen_call() {
        let (written, exits) = check(&[("a", &[Fault::before_write(Action::Kill, 3)]), ("b", &[])]);
        assert_eq!(written, "a1a2b1b2b3");
        assert_eq!(exits, [Exit::Killed, Exit::Code(0)]);
    }

    #[test]
    fn pauses_decide_how_processes_interleave() {
        let pause = |nth| [Fault::before_write(Action::Pause, nth)];
        let (written, exits) = check(&[("a", &pause(2)), ("b", &pause(3))]);
        assert_eq!(written, "a1b1b2a2a3b3");
        assert_eq!(exits, [Exit::Code(0), Exit::Code(0)]);
    }
}
