//! A run's progress on standard error: a spinner for what is going on, a line for what is done.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tole_core::text::duration;
use tole_flow::{Kind, Progress};
use tole_terminal::{Screen, Style, safe, safe_line};

/// Where no spinner can be shown, a fan-out reports this often.
const QUIET_MAX: Duration = Duration::from_secs(5);

struct Shown {
    screen: Screen,
    style: Style,
    /// The nodes that have begun, and how far each fan-out is.
    running: BTreeMap<String, (Kind, Option<(usize, usize)>)>,
    last_count: Instant,
}

pub(crate) fn shown_on(screen: &Screen) -> impl Fn(&Progress) + Send + Sync + use<> {
    let shown = Mutex::new(Shown {
        screen: screen.clone(),
        style: Style::stderr(),
        running: BTreeMap::new(),
        last_count: Instant::now(),
    });
    move |progress: &Progress| shown.lock().show(progress)
}

impl Shown {
    fn show(&mut self, progress: &Progress) {
        if let Some(line) = self.follow(progress) {
            self.screen.tell(&line);
        }
        let label = |(node, (_, count)): (&String, &(Kind, Option<_>))| match count {
            Some((done, of)) => format!("{node} {done}/{of}"),
            None => node.clone(),
        };
        // What Python prints may arrive after the run has ended, and must not wake the spinner.
        if !self.running.is_empty() && !matches!(progress, Progress::Printed { .. }) {
            self.screen.spin(&self.running.iter().map(label).collect::<Vec<_>>().join(", "));
        }
    }

    /// Takes note of `progress`, and returns its line if it deserves one.
    fn follow(&mut self, progress: &Progress) -> Option<String> {
        let style = self.style;
        let warning = |text: &str| format!("{} {}", style.yellow("warning:"), safe(text));
        match progress {
            Progress::Started { node, kind } => {
                self.running.insert(node.clone(), (*kind, None));
                None
            }
            Progress::Item { node, done, of } => {
                self.running.get_mut(node)?.1 = Some((*done, *of));
                let is_due = !style.is_coloured() && self.last_count.elapsed() >= QUIET_MAX;
                is_due.then(|| {
                    self.last_count = Instant::now();
                    format!("  {node} {done}/{of}")
                })
            }
            Progress::Finished { node, duration_ms } => {
                let items = match self.running.remove(node)? {
                    // The gate has shown its call.
                    (Kind::ExternalCall, None) => return None,
                    (_, None) => String::new(),
                    (_, Some((_, 1))) => "1 item · ".to_owned(),
                    (_, Some((_, of))) => format!("{of} items · "),
                };
                let facts = style.dim(&format!("{items}{}", duration(*duration_ms)));
                Some(format!("{} {}  {facts}", style.green("✓"), style.bold(node)))
            }
            Progress::Skipped { node } => Some(style.dim(&format!("- {node}  skipped"))),
            Progress::Retrying { step, cause, wait_ms } => {
                Some(warning(&format!("{step}: {cause}; trying again in {}", duration(*wait_ms))))
            }
            Progress::Printed { text } => Some(style.dim(&format!("  │ {}", safe_line(text)))),
            Progress::Warning { text } => Some(warning(text)),
            _ => None,
        }
    }
}
