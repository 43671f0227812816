use std::{
    env,
    io::{self, IsTerminal},
    process::Command,
};

use jiff::tz::TimeZone;
use tole::{
    Assistant, Risk,
    schedule::{InboxItem, OccurrenceStatus},
};
use tole_core::text::headline;
use tole_terminal::{Style, safe, safe_line};

use crate::{
    error::{Exit, Result},
    flags::Global,
    output,
};

/// Read the reminders and results of schedules, and answer the runs that wait for you
#[derive(clap::Args)]
#[command(after_help = "What it shows is marked as read. A question stays until it is answered.")]
pub(super) struct Args {
    /// Print the items as JSON, and mark nothing as read
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = global.assistant()?;
        let inbox = assistant.schedules().inbox()?;
        if self.json {
            output::json(&inbox.found)?;
        } else {
            go_through(&assistant, &inbox.found, io::stdin().is_terminal())?;
        }
        inbox.missing.iter().for_each(output::warn);
        Ok(if inbox.missing.is_empty() { Exit::Done } else { Exit::Failed })
    }
}

/// Shows the items, and offers to carry on each run that waits.
pub(super) fn go_through(assistant: &Assistant, items: &[InboxItem], may_ask: bool) -> Result<()> {
    if items.is_empty() {
        output::note("The inbox is empty.");
    }
    items.iter().try_for_each(|item| output::line(whole(item) + "\n"))?;
    assistant.schedules().mark_read(items)?;
    for item in items.iter().filter(|item| item.status == OccurrenceStatus::Waiting) {
        let Some(session) = item.session else { continue };
        let question = format!("Go to the question of {} now?", item.schedule);
        if !may_ask || tole_terminal::confirm(&question, Risk::Write) != Some(true) {
            output::note(format!("To answer {}: tole resume {}", item.schedule, session.short()));
            continue;
        }
        // The run has its own model, rules and workspace, so it gets a process of its own.
        Command::new(env::current_exe()?).args(["resume", &session.to_string()]).status()?;
        let mut results = assistant.schedules().inbox()?.found;
        results.retain(|later| later.session == item.session && later.status != item.status);
        for result in &results {
            output::note(result.text.lines().last().unwrap_or_default());
        }
        assistant.schedules().mark_read(&results)?;
    }
    Ok(())
}

pub(super) fn whole(item: &InboxItem) -> String {
    let style = Style::stdout();
    let due = item.due.to_zoned_datetime(TimeZone::system()).strftime("%a %-d %b %H:%M");
    let status = item.status.to_string();
    let status = match item.status {
        OccurrenceStatus::Done => style.green(&status),
        OccurrenceStatus::Failed => style.red(&status),
        _ => style.yellow(&status),
    };
    let run = item.session.map(|id| format!(" · tole log {}", id.short())).unwrap_or_default();
    let name = style.bold(&safe_line(&item.schedule));
    let about = style.dim(&format!("· {due}{run}"));
    // Indented, so that nothing a model wrote can pass for the head of another item.
    format!("{name} {status} {about}\n{}", textwrap::indent(&safe(&item.text), "  "))
}

pub(super) fn brief(item: &InboxItem) -> String {
    let status = match item.status {
        OccurrenceStatus::Done => String::new(),
        status => format!(" ({status})"),
    };
    safe_line(&format!("{}{status}: {}", item.schedule, headline(&item.text, 200))).into_owned()
}
