use std::path::PathBuf;

use tole::Assistant;

use crate::error::Result;

/// Show each change that tole made to a file, who asked for it, and who allowed it
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file. It need not exist any more
    path: PathBuf,
    /// Print an array of {session, seq, at, tool, decided_by, request, …}, newest first
    #[arg(long)]
    json: bool,
}

impl Args {
    #[cfg(not(feature = "sqlite"))]
    pub(crate) fn run(self, _: &Assistant) -> Result {
        Err(crate::hints::not_built("sqlite", "`tole why`"))
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        use crate::output;

        let changes = assistant.sessions().why(&self.path)?;
        if self.json {
            output::json(&changes.found)?;
        } else if changes.found.is_empty() {
            output::note(format!(
                "No finished call changed {}. `tole report` lists those whose outcome is unknown.",
                self.path.display()
            ));
        } else {
            changes.found.iter().try_for_each(|change| output::line(describe(change)))?;
        }
        super::printing::conclude(changes.missing)
    }
}

#[cfg(feature = "sqlite")]
fn describe(blame: &tole_audit::Blame) -> String {
    use tole_core::text::headline;
    use tole_terminal::{Style, safe_line};

    let style = Style::stdout();
    let shown = |text: &str| safe_line(&headline(text, 200)).into_owned();
    let decided_by = blame.decided_by.map(|by| by.to_string());
    let who: Vec<_> =
        [&decided_by, &blame.actor, &blame.via].into_iter().flatten().cloned().collect();
    format!(
        "{} {} {}\n  asked    {}\n  call     {}\n  allowed  {}\n",
        style.bold(&shown(&blame.change)),
        super::printing::local_time(&blame.at, "%F %H:%M %Z"),
        style.dim(&format!("· session {}, seq {}", blame.session.short(), blame.seq)),
        shown(&blame.request),
        shown(&format!("{} {}", blame.tool, blame.title)),
        shown(&format!("by {}", who.join(", "))),
    )
}
