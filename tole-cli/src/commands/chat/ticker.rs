//! An open chat ticks, and tells of what reaches the inbox.

use std::{
    collections::HashSet,
    env, io,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tole::Assistant;

use crate::commands::inbox::brief;

const INTERVAL: Duration = Duration::from_secs(60);
const SHOWN_MAX: usize = 5;

/// Ticks until the process ends.
pub(super) fn start(assistant: Assistant) -> io::Result<()> {
    let mut ticker = Ticker { assistant, last: None, ticks: Vec::new() };
    let work = move || {
        loop {
            ticker.tick_if_due();
            thread::sleep(Duration::from_secs(1));
        }
    };
    thread::Builder::new().spawn(work).map(drop)
}

struct Ticker {
    assistant: Assistant,
    /// When it last ticked, and what was due next by then.
    last: Option<(Instant, Option<Timestamp>)>,
    ticks: Vec<Child>,
}

impl Ticker {
    /// A tick is a process of its own, so that a run outlives the chat.
    fn tick_if_due(&mut self) {
        self.ticks.retain_mut(|tick| matches!(tick.try_wait(), Ok(None)));
        let schedules = self.assistant.schedules();
        let due = schedules.next_due().filter(|due| *due <= schedules.now());
        let is_time = self
            .last
            .is_none_or(|(time, seen)| time.elapsed() > INTERVAL || due.is_some() && due != seen);
        if !is_time || !schedules.needs_ticks() {
            return;
        }
        self.last = Some((Instant::now(), due));
        let Ok(program) = env::current_exe() else { return };
        let mut command = Command::new(program);
        command.arg("tick").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // Ctrl-C in the chat is not meant for it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        self.ticks.extend(command.spawn());
    }
}

/// Words the items of the inbox that it has not told of yet.
pub(super) fn news(assistant: Assistant) -> impl FnMut() -> Option<String> + Send {
    let mut told = HashSet::new();
    let mut seen = None;
    move || {
        let changed = assistant.schedules().changed_at()?;
        // A file's time is coarse, so a fresh one may yet stand for one more change.
        let is_fresh = changed.elapsed().is_ok_and(|age| age < Duration::from_secs(3));
        if seen.replace(changed) == Some(changed) && !is_fresh {
            return None;
        }
        let items = assistant.schedules().peek().ok()?.found;
        let new: Vec<_> = items.iter().rev().filter(|item| !told.contains(*item)).collect();
        let mut lines: Vec<_> = new.iter().take(SHOWN_MAX).rev().map(|item| brief(item)).collect();
        let count = new.len();
        told = items.into_iter().collect();
        lines.push(format!("{count} new in the inbox; /inbox opens it."));
        (count > 0).then(|| lines.join("\n"))
    }
}
