use super::printing::buffered;
use crate::{
    error::{Exit, Result},
    flags::find_or_last,
};
use tole::Assistant;

/// Print a session as Markdown, an HTML page, lossless JSON lines or OpenAI messages
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tole export work --format html > work.html
  tole export work --format jsonl > work.jsonl")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    #[arg(required_unless_present = "last")]
    pub(crate) session: Option<String>,
    /// The session of this folder that was used last
    #[arg(long, conflicts_with = "session")]
    pub(crate) last: bool,
    /// The form to print
    #[arg(long, short, value_enum, default_value_t, ignore_case = true)]
    pub(crate) format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Format {
    /// The timeline as Markdown
    #[default]
    #[value(alias = "markdown")]
    Md,
    /// The timeline as one page that runs and loads nothing
    Html,
    /// Everything, for `tole import` to take back with the same hashes
    Jsonl,
    /// The active branch as chat-completions messages
    Openai,
}

impl From<Format> for tole_audit::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Md => Self::Markdown,
            Format::Html => Self::Html,
            Format::Jsonl => Self::Jsonl,
            Format::Openai => Self::OpenAi,
        }
    }
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let (store, id) = find_or_last(assistant, self.session.as_deref())?;
        tole_audit::export(store, id, self.format.into(), &mut buffered())?;
        Ok(Exit::Done)
    }
}
