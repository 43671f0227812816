use crate::{error::Result, flags::PeriodFlags};
use tole::Assistant;

/// Search the messages, calls and results of all sessions
///
/// A word also finds its other forms and the words that start with it. Case and accents do not
/// matter, and no character is syntax.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tole search flaky test\n  tole search restaurant --since 2026-11 --until 2026-11\n  tole search --json -- --force"
)]
pub(crate) struct Args {
    /// The words to find
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    period: PeriodFlags,
    /// The most hits to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Print an array of {session, seq, snippet, …}
    #[arg(long)]
    json: bool,
}

impl Args {
    #[cfg(not(feature = "sqlite"))]
    pub(crate) fn run(self, _: &Assistant) -> Result {
        Err(crate::hints::not_built("sqlite", "`tole search`"))
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        use crate::output;

        let tole_audit::Partial { found: hits, missing } = assistant.sessions().search_in(
            &self.text.join(" "),
            &self.period.local()?,
            self.limit,
        )?;
        if self.json {
            output::json(&hits)?;
        } else {
            show(&hits)?;
        }
        super::printing::conclude(missing)
    }
}

#[cfg(feature = "sqlite")]
pub(crate) fn show(hits: &[tole_audit::Hit]) -> std::io::Result<()> {
    if hits.is_empty() {
        crate::output::note("No match.");
    } else if hits.iter().any(|hit| hit.partial) {
        crate::output::note("Nothing has all the words. These have some:");
    }
    hits.iter().try_for_each(|hit| crate::output::line(shown(hit)))
}

#[cfg(feature = "sqlite")]
fn shown(hit: &tole_audit::Hit) -> String {
    use tole_terminal::{Style, safe_line};

    let style = Style::stdout();
    let session = [Some(hit.session.short()), hit.name.clone()].into_iter().flatten();
    let place = format!("seq {} · {} · {}", hit.seq, hit.kind, hit.at.get(..10).unwrap_or(&hit.at));
    let mut text = format!(
        "{}  {}\n  ",
        style.cyan(&safe_line(&session.collect::<Vec<_>>().join(" "))),
        style.dim(&safe_line(&place))
    );
    let mut end = 0;
    for found in &hit.matches {
        text += &safe_line(&hit.snippet[end..found.start]);
        text += &style.bold(&style.yellow(&safe_line(&hit.snippet[found.clone()])));
        end = found.end;
    }
    text + &safe_line(&hit.snippet[end..])
}
