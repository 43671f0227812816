use std::io::{self, Write};

use tole_terminal::Style;

const BAR_CELLS_MAX: usize = 30;

/// A progress bar on a terminal's stderr, which erases itself when dropped.
pub(crate) struct Bar {
    label: &'static str,
    /// `None` without a terminal.
    cells: Option<usize>,
    percent: Option<u64>,
}

impl Bar {
    /// What stands around the cells, beside the label.
    const FRAME: &str = " [] 100% ";

    pub(crate) fn new(label: &'static str) -> Self {
        let room = Style::stderr()
            .width()
            .and_then(|width| width.checked_sub(label.len() + Self::FRAME.len()));
        Self { label, cells: room.map(|room| room.min(BAR_CELLS_MAX)), percent: None }
    }

    pub(crate) fn show(&mut self, done: u64, total: u64) {
        let Some(cells) = self.cells else { return };
        let percent = done.min(total).saturating_mul(100) / total.max(1);
        if self.percent.replace(percent) != Some(percent) {
            let done = "#".repeat(cells * percent as usize / 100);
            let line = format!("\r{} [{done:-<cells$}] {percent:>3}%", self.label);
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some(cells) = self.cells.filter(|_| self.percent.is_some()) {
            let _ = write!(
                io::stderr(),
                "\r{}\r",
                " ".repeat(self.label.len() + cells + Self::FRAME.len() - 1)
            );
        }
    }
}
