use std::env;

use jiff::{SignedDuration, tz::TimeZone};
use serde_json::Value;
use tole::{Assistant, Settings, settings::Source};
use tole_core::text::headline;
use tole_terminal::{Style, safe_line};

use super::schedule::timer;
use crate::{
    error::{CliError, Exit, Result},
    flags::{Global, TurnFlags},
    output,
};

/// A program, what needs it, and how to get it.
const OVERDUE: SignedDuration = SignedDuration::from_mins(10);
const PROGRAMS: [(&str, &str, &str); 6] = [
    ("pdftotext", "reading PDFs", "install poppler-utils"),
    ("git", "the git tool", "install git"),
    ("gh", "the gh tool", "install the GitHub CLI"),
    ("cora", "the cora tools", "cargo install cora-code"),
    ("uteke", "the uteke tools", "cargo install uteke-cli"),
    ("python3", "flows", "install Python 3"),
];
/// Settings whose values may hold a key or a password.
const HIDDEN: [&str; 5] = ["api_key", "api_key_env", "api_key_command", "database_url", "base_url"];

/// Show each setting with its source, and check the model, the stores and the sandbox
#[derive(clap::Args)]
pub(super) struct Args {
    /// Check this profile of config.toml
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Print nothing, and exit with 0 if a model is set and 2 if none is
    #[arg(long)]
    model_set: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let mut flags = TurnFlags::default();
        flags.profile = self.profile;
        let assistant = flags.assistant(global);
        if self.model_set {
            // Broken settings are not a missing model, and must not be taken for one.
            let assistant = assistant.map_err(|error| CliError::new(error.message))?;
            return Ok(assistant
                .settings()
                .values()
                .server_and_model()
                .map_or(Exit::Usage, |_| Exit::Done));
        }
        let assistant = assistant?;
        show_settings(assistant.settings())?;
        output::line(format!("\n{}", Style::stdout().bold("Checks")))?;
        let mut sound = check("model", model(assistant.settings()))?;
        for store in assistant.sessions().all() {
            sound &= check(store.kind(), sessions(store))?;
        }
        sound &= check("home", writable(&assistant))?;
        match &assistant.settings().values().web_search {
            Some(settings) => sound &= check("search", super::init::try_search(settings))?,
            None => optional(
                "search",
                Err("not set up; for web_search: [web_search] in config.toml".into()),
            )?,
        }
        for server in assistant.mcp_statuses() {
            let found = format!("{}: {}, {} tools", server.name, server.state, server.tools.len());
            let failure =
                server.error.map(|cause| CliError::new(format!("{}: {cause}", server.name)));
            sound &= check("mcp", failure.map_or(Ok(found), Err))?;
        }
        sound &= ticks(&assistant)?;
        optional("sandbox", sandbox())?;
        for (name, purpose, fix) in PROGRAMS {
            let found = which::which(name).map(|path| path.display().to_string());
            optional(name, found.map_err(|_| format!("not installed; for {purpose}: {fix}")))?;
        }
        Ok(if sound { Exit::Done } else { Exit::Failed })
    }
}

fn show_settings(settings: &Settings) -> Result<()> {
    let style = Style::stdout();
    let row = |key: &str, value: &str, source: &str| {
        output::line(format!("  {key:<20} {}  {}", safe_line(value), style.dim(&safe_line(source))))
    };
    output::line(style.bold("Settings"))?;
    let file = settings.folders().config_file();
    row("config file", &file.to_string_lossy(), if file.exists() { "" } else { "(not there)" })?;
    row("sessions", &settings.folders().data.to_string_lossy(), "")?;
    let mut shown = Vec::new();
    for (source, layer) in settings.sources() {
        let Ok(Value::Object(values)) = serde_json::to_value(layer) else { continue };
        for (key, value) in values {
            let adds_up = value.is_object() || value.is_array() && key != "tools";
            let Some(text) = describe(&key, &value).filter(|_| adds_up || !shown.contains(&key))
            else {
                continue;
            };
            let source = match source {
                Source::Overrides => "a flag".into(),
                Source::ToleVariables => format!("TOLE_{} variable", key.to_uppercase()),
                Source::OpenAiVariables => format!("OPENAI_{} variable", key.to_uppercase()),
                Source::Profile(name) => format!("profile {name}"),
                Source::File => "config.toml".into(),
            };
            row(&key, &text, &format!("(from {source})"))?;
            shown.push(key);
        }
    }
    let steps = settings.limits().steps_max.to_string();
    let defaults = [("store", "jsonl"), ("ask_from", "write"), ("max_steps", &steps)];
    for (key, value) in defaults.into_iter().filter(|(key, _)| !shown.iter().any(|k| k == key)) {
        row(key, value, "(default)")?;
    }
    Ok(())
}

/// A setting's value, or `None` if it is not set. Of a table only the names are shown.
fn describe(key: &str, value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => return None,
        Value::String(url) if key == "base_url" && !url.contains(['@', '?']) => url.clone(),
        // It is easily given the key itself, in place of a variable's name.
        Value::String(name) if key == "api_key_env" && env::var_os(name).is_some() => name.clone(),
        _ if HIDDEN.contains(&key) => "set, not shown".to_owned(),
        Value::String(text) => headline(text, 60),
        Value::Array(items) => items.iter().flat_map(Value::as_str).collect::<Vec<_>>().join(", "),
        Value::Object(table) => {
            let set = table.iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
        }
        other => other.to_string(),
    };
    Some(text).filter(|text| !text.is_empty())
}

fn model(settings: &Settings) -> Result<String> {
    let provider = super::init::impatient(settings.values())?;
    super::init::try_request(&provider).map_err(|error| {
        let models = provider.models().unwrap_or_default();
        let listed = format!("the server has: {}", headline(&models.join(", "), 300));
        error.hints((!models.is_empty()).then_some(listed))
    })?;
    Ok(format!("{} answers", tole_core::Provider::model(&provider)))
}

fn sessions(store: &dyn tole_core::Store) -> Result<String> {
    let sessions = store.list()?;
    match sessions.iter().find_map(|session| Some((session.id, session.damage.as_ref()?))) {
        Some((id, damage)) => {
            Err(CliError::new(damage).hint(format!("`tole salvage {id}` copies what is sound")))
        }
        None => Ok(format!("sessions: {}", sessions.len())),
    }
}

fn writable(assistant: &Assistant) -> Result<String> {
    assistant.sessions().for_new()?;
    tole_os::create_private_dir(assistant.sessions().home())?;
    tempfile::tempfile_in(assistant.sessions().home())?;
    Ok("writable".to_owned())
}

fn sandbox() -> std::result::Result<String, String> {
    let status = tole_shell::sandbox_status();
    if status == tole_shell::SandboxStatus::Enforced {
        return Ok(tole_shell::sandbox_level().to_string());
    }
    Err(format!("{status}; use Linux 6.2 or later, or allow no command unasked"))
}

fn check(name: &str, found: Result<String>) -> Result<bool> {
    let style = Style::stdout();
    match &found {
        Ok(text) => {
            output::line(format!("  {} {name:<9} {}", style.green("ok  "), safe_line(text)))?
        }
        Err(error) => {
            output::line(format!(
                "  {} {name:<9} {}",
                style.red("FAIL"),
                safe_line(&error.message)
            ))?;
            for hint in &error.hints {
                output::line(format!("{:17}fix: {}", "", safe_line(hint)))?;
            }
        }
    }
    Ok(found.is_ok())
}

/// Returns `false` if schedules wait for a timer that is installed, and does not tick.
fn ticks(assistant: &Assistant) -> Result<bool> {
    let schedules = assistant.schedules();
    let last = schedules.last_tick().map_or("there has been no tick".to_owned(), |time| {
        format!(
            "the last tick was at {}",
            time.to_zoned_datetime(TimeZone::system()).strftime("%F %T")
        )
    });
    let is_overdue = schedules.next_due().is_some_and(|due| due < schedules.now() - OVERDUE);
    match timer::missing() {
        Some(missing) => optional("timer", Err(format!("{last}; {missing}"))).map(|()| true),
        None if is_overdue && !schedules.is_ticking() => {
            let error = CliError::new(format!("it is installed, but {last}"));
            check("timer", Err(error.hint("see that cron or systemd runs, and install it anew")))
        }
        None => check("timer", Ok(last)),
    }
}

/// Something that tole works without.
fn optional(name: &str, found: std::result::Result<String, String>) -> Result<()> {
    match found {
        Ok(text) => check(name, Ok(text)).map(drop),
        Err(text) => {
            Ok(output::line(format!("  {} {name:<9} {text}", Style::stdout().yellow("--  ")))?)
        }
    }
}
