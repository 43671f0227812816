use tole::Assistant;

use crate::{error::Result, flags::PeriodFlags};

/// Print one page on all sessions of a period: what needs a look, the cost, and what was done
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tole report --since 7d > week.html
  tole report --since yesterday --format md")]
pub(crate) struct Args {
    #[command(flatten)]
    period: PeriodFlags,
    /// The form to print [default: md at a terminal, else html]
    #[arg(long, short, value_enum, ignore_case = true)]
    format: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One page that runs and loads nothing, with the SQL of each section
    Html,
    /// Markdown, with fewer rows
    #[value(alias = "markdown")]
    Md,
}

impl Args {
    #[cfg(not(feature = "sqlite"))]
    pub(crate) fn run(self, _: &Assistant) -> Result {
        Err(crate::hints::not_built("sqlite", "`tole report`"))
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        use std::io::{self, IsTerminal, Write};

        let prices = &assistant.settings().values().prices;
        let overview = assistant.sessions().overview(&self.period.local()?, prices)?;
        let mut out = super::printing::buffered();
        match self.format.unwrap_or(if io::stdout().is_terminal() {
            Format::Md
        } else {
            Format::Html
        }) {
            Format::Html => overview.found.write_html(&mut out)?,
            Format::Md => overview.found.write_markdown(&mut out)?,
        }
        out.flush()?;
        super::printing::conclude(overview.missing)
    }
}
