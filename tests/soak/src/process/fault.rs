//! Where a process is killed or paused.

use std::fmt;

use fastrand::Rng;
use libc::c_long;

/// System calls of one kind.
///
/// A fault picks a class first and then one call of it. A command makes hundreds of reads and
/// writes but takes a handful of locks, so a uniform choice would seldom stop it between two locks.
#[derive(Debug)]
pub(crate) struct Class {
    name: &'static str,
    numbers: &'static [c_long],
    /// About as many as the busiest command makes.
    count_max: u32,
}

#[cfg(target_arch = "x86_64")]
const NAMING: &[c_long] = &[
    libc::SYS_link,
    libc::SYS_linkat,
    libc::SYS_mkdir,
    libc::SYS_mkdirat,
    libc::SYS_rename,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_rmdir,
    libc::SYS_unlink,
    libc::SYS_unlinkat,
];
#[cfg(not(target_arch = "x86_64"))]
const NAMING: &[c_long] =
    &[libc::SYS_linkat, libc::SYS_mkdirat, libc::SYS_renameat2, libc::SYS_unlinkat];

const WRITING: &[c_long] = &[libc::SYS_write, libc::SYS_writev, libc::SYS_sendto];

static CLASSES: &[Class] = &[
    Class { name: "flock", numbers: &[libc::SYS_flock], count_max: 16 },
    Class { name: "flush", numbers: &[libc::SYS_fsync, libc::SYS_fdatasync], count_max: 14 },
    Class { name: "change of a folder", numbers: NAMING, count_max: 12 },
    Class { name: "write", numbers: WRITING, count_max: 20 },
    Class { name: "pwrite", numbers: &[libc::SYS_pwrite64, libc::SYS_ftruncate], count_max: 120 },
    Class { name: "fcntl", numbers: &[libc::SYS_fcntl], count_max: 160 },
    Class { name: "open", numbers: &[libc::SYS_openat], count_max: 60 },
    Class {
        name: "wait",
        numbers: &[libc::SYS_wait4, libc::SYS_waitid, libc::SYS_recvfrom],
        count_max: 6,
    },
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Kill,
    /// Let the next process have its turn.
    Pause,
}

/// An action that is taken just before the process's `nth` call of a class, if it gets that far.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) action: Action,
    class: &'static Class,
    nth: u32,
    seen: u32,
}

impl Fault {
    #[cfg(test)]
    pub(crate) fn before_write(action: Action, nth: u32) -> Self {
        let class = CLASSES.iter().find(|class| class.numbers == WRITING).unwrap();
        Self { action, class, nth, seen: 0 }
    }

    /// Counts a system call that is about to be made, and says whether it is this fault's.
    pub(crate) fn strikes(&mut self, number: c_long) -> bool {
        if !self.class.numbers.contains(&number) {
            return false;
        }
        self.seen += 1;
        self.seen == self.nth
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self.action {
            Action::Kill => "killed",
            Action::Pause => "paused",
        };
        write!(f, "{action} before {} {}", self.class.name, self.nth)
    }
}

/// The faults of one episode, which favours some classes and has its own share of kills.
pub(crate) struct FaultMix {
    classes: Vec<&'static Class>,
    kill_percent: u32,
}

impl FaultMix {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        let mut classes: Vec<_> = CLASSES.iter().collect();
        rng.shuffle(&mut classes);
        classes.truncate(rng.usize(2..=5));
        // Most races are between one lock and the next.
        if rng.bool() {
            classes.extend([&CLASSES[0]; 4]);
        }
        Self { classes, kill_percent: [0, 15, 35, 60][rng.usize(..4)] }
    }

    /// The faults of one process.
    pub(crate) fn faults(&self, rng: &mut Rng, pauses_max: usize) -> Vec<Fault> {
        let mut actions = vec![Action::Pause; rng.usize(pauses_max.min(1)..=pauses_max)];
        if rng.u32(..100) < self.kill_percent {
            actions.push(Action::Kill);
        }
        let place = |action| {
            let class = self.classes[rng.usize(..self.classes.len())];
            // Most commands make far fewer calls than the busiest.
            let count = if rng.bool() { class.count_max } else { class.count_max / 2 };
            Fault { action, class, nth: rng.u32(1..=count), seen: 0 }
        };
        actions.into_iter().map(place).collect()
    }
}
