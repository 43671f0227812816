//! All sessions of a period, with what needs a look first.

mod gather;
mod html;
mod markdown;
mod sections;

use std::io::{self, Write};

pub use gather::Overview;

impl Overview {
    /// Writes it as one page that runs nothing and loads nothing.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        html::write(self, out)
    }

    /// Writes it as Markdown, with fewer rows.
    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        markdown::write(self, out)
    }
}
