//! The commands that only show something.

use tole_core::{AskFrom, Rule, Usage, text::headline};
use tole_terminal::{Style, safe_line};

use super::Chat;
use crate::{
    commands::audit::search,
    failure::{Failure, Result},
    output,
};

const ROWS_MAX: usize = 15;

/// `text` made safe, on what is left of a row after `taken` columns.
pub(super) fn fit(text: &str, taken: usize) -> String {
    let room = Style::stdout().width().unwrap_or(160).saturating_sub(taken + 1).max(20);
    safe_line(&headline(text, room)).into_owned()
}

/// A time of the record, to the minute and in the local zone.
fn local(at: &str) -> String {
    let zoned =
        at.parse().map(|at: jiff::Timestamp| at.to_zoned_datetime(jiff::tz::TimeZone::system()));
    zoned.map_or_else(|_| " ".repeat(16), |at| at.strftime("%Y-%m-%d %H:%M").to_string())
}

impl Chat {
    pub(super) fn list_sessions(&self) -> Result<()> {
        let tole_audit::Partial { found: sessions, missing } = self.host.stores.list();
        missing.iter().for_each(output::warn);
        let style = Style::stdout();
        self.show(sessions.iter().take(ROWS_MAX).map(|session| {
            let name = session.name.clone().unwrap_or_else(|| session.id.short());
            let name = format!("{:<14}", safe_line(&headline(&name, 24)));
            let (mark, state) = match session.id == self.session.id() {
                true => ('*', "this one"),
                false => (' ', session.state.as_str()),
            };
            let about = format!("{} {state:<11}", local(&session.updated_at));
            let taken = name.chars().count() + about.len() + 4;
            let title = fit(session.title.as_deref().unwrap_or_default(), taken);
            format!("{mark} {} {} {title}", style.cyan(&name), style.dim(&about))
        }));
        output::note(match sessions.len() {
            0 => "There are no sessions yet.".into(),
            1..=ROWS_MAX => "/sessions NAME switches to one.".into(),
            all => format!("/sessions NAME switches to one; `tole sessions` lists all {all}."),
        });
        Ok(())
    }

    pub(super) fn list_models(&mut self) -> Result<()> {
        let current = self.session.model().unwrap_or_default().to_owned();
        let profiles = self.host.settings.values.profiles.iter().map(|(name, profile)| {
            format!("  {name} (profile: {})", profile.model.as_deref().unwrap_or(&current))
        });
        let known = [format!("* {current}")].into_iter().chain(profiles);
        self.show(known.map(|line| safe_line(&line).into_owned()));
        let provider = match &mut self.editor {
            Some(editor) => editor.lend(|| self.host.provider()),
            None => self.host.provider(),
        };
        match provider?.models() {
            Ok(mut models) => {
                models.retain(|model| *model != current);
                self.show(models.iter().take(ROWS_MAX).map(|name| format!("  {}", fit(name, 2))));
                if let more @ 1.. = models.len().saturating_sub(ROWS_MAX) {
                    output::note(format!("  and {more} more"));
                }
            }
            Err(error) => output::note(format!("The server did not list its models: {error}")),
        }
        output::note("/model NAME switches to one.");
        Ok(())
    }

    pub(super) fn list_tools(&self) {
        let style = Style::stdout();
        self.show(self.session.tools().map(|tool| {
            let name = format!("{:<16}", safe_line(&tool.name));
            format!("{} {}", style.cyan(&name), fit(&tool.description, name.chars().count() + 1))
        }));
        if self.session.tools().next().is_none() {
            output::note("The model has no tools.");
        }
    }

    pub(super) fn list_rules(&self) {
        let (policy, style) = (self.session.policy(), Style::stdout());
        let rows = |verb: String, rules: &[Rule], from: &str| -> Vec<_> {
            let row = |rule: &Rule| {
                format!("{verb} {} {}", safe_line(&rule.to_string()), style.dim(from))
            };
            rules.iter().map(row).collect()
        };
        let threshold = match (policy.yes, policy.ask_from) {
            (true, _) => "Write calls that tole can classify run unasked.",
            (_, AskFrom::ReadOnly) => "Every call asks, unless a rule allows it.",
            _ => "Write calls ask, unless a rule allows them.",
        };
        self.show(
            [
                vec![format!("{threshold} Destructive calls always ask.")],
                rows(style.red("deny "), &policy.deny, "(settings)"),
                rows(style.green("allow"), &policy.allow, "(settings)"),
                rows(style.green("allow"), &self.session.facts().rules, "(this session)"),
            ]
            .concat(),
        );
    }

    pub(super) fn usage(&self) {
        let row = |label: &str, usage: &Usage| {
            let Usage { input_tokens, output_tokens, cached_tokens, .. } = usage;
            format!(
                "{label} {input_tokens} tokens in ({cached_tokens} cached), {output_tokens} out"
            )
        };
        let last = self.session.last_turn().usage.iter().map(|usage| row("Last turn:   ", usage));
        self.show(last.chain([row("This session:", &self.session.facts().totals)]));
        output::note("`tole usage` covers all sessions, with costs.");
    }

    pub(super) fn search(&self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Err(Failure::usage("write what to look for: /search TEXT"));
        }
        let search = search::Args { text: vec![text.into()], limit: ROWS_MAX, json: false };
        search.run(&self.host).map(drop)
    }
}
