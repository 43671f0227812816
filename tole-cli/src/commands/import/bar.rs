use std::io::{self, Write};

use tole_import::Progress;
use tole_terminal::Style;

const BAR_CELLS_MAX: usize = 30;

/// A progress bar on a terminal's stderr, which erases itself when dropped.
pub(super) struct Bar {
    /// `None` without a terminal.
    cells: Option<usize>,
    percent: Option<u64>,
}

impl Bar {
    /// What stands around the cells.
    const FRAME: &str = "Importing [] 100% ";

    pub(super) fn new() -> Self {
        let room = Style::stderr().width().and_then(|width| width.checked_sub(Self::FRAME.len()));
        Self { cells: room.map(|room| room.min(BAR_CELLS_MAX)), percent: None }
    }

    pub(super) fn show(&mut self, progress: Progress) {
        let Some(cells) = self.cells else { return };
        let percent = progress.done_bytes.saturating_mul(100) / progress.total_bytes.max(1);
        if self.percent.replace(percent) != Some(percent) {
            let done = "#".repeat(cells * percent as usize / 100);
            let line = format!("\rImporting [{done:-<cells$}] {percent:>3}%");
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some(cells) = self.cells.filter(|_| self.percent.is_some()) {
            let _ = write!(io::stderr(), "\r{}\r", " ".repeat(cells + Self::FRAME.len() - 1));
        }
    }
}
