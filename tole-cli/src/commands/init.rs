use std::{fs, path::Path};

use serde_json::json;
use tole::settings::{Environment, Folders, Layer};
use tole_core::{Cancel, Delta, Message, Provider, Request, Risk, ToolSpec};
use tole_provider_openai::OpenAi;
use tole_terminal::{ask_line, choose, confirm, safe_line};
use tole_tools::WebSearch;

use crate::{
    error::{CliError, Exit, Result},
    output,
};

/// A name, a base URL, and the variable that usually holds its key.
const PRESETS: [(&str, &str, Option<&str>); 5] = [
    ("OpenAI", "https://api.openai.com/v1", Some("OPENAI_API_KEY")),
    ("OpenRouter", "https://openrouter.ai/api/v1", Some("OPENROUTER_API_KEY")),
    ("Ollama", "http://localhost:11434/v1", None),
    ("llama.cpp", "http://localhost:8080/v1", None),
    ("LM Studio", "http://localhost:1234/v1", None),
];
const MODELS_SHOWN_MAX: usize = 20;

/// Choose a model, try it, and write config.toml
#[derive(clap::Args, Default)]
#[command(after_help = "\
Examples:
  tole init
  tole init --base-url http://localhost:11434/v1 --model qwen3")]
pub(super) struct Args {
    /// The server, in place of a question
    #[arg(long, value_name = "URL", requires = "model")]
    base_url: Option<String>,
    /// The model, in place of a question
    #[arg(long)]
    model: Option<String>,
    /// The variable that holds the key
    #[arg(long, value_name = "NAME")]
    api_key_env: Option<String>,
    /// A command that prints the key
    #[arg(long, value_name = "COMMAND", conflicts_with = "api_key_env")]
    api_key_command: Option<String>,
    /// A SearXNG server for web searches; the model's queries are sent there unasked
    #[arg(long, value_name = "URL")]
    searxng_url: Option<String>,
    /// The variable that holds a Tavily key, for web searches there
    #[arg(long, value_name = "NAME", conflicts_with = "searxng_url")]
    tavily_key_env: Option<String>,
    /// Replace config.toml without asking; the old one is kept as config.toml.old
    #[arg(long)]
    force: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let path = Folders::find(&Environment::of_process())?.config_file();
        let replace = format!("Replace {}? A copy is kept.", path.display());
        if path.exists() && !self.force && confirm(&replace, Risk::Write) != Some(true) {
            return Err(CliError::usage(format!("{} exists, and was left alone", path.display()))
                .hint("edit it, or run `tole init --force`"));
        }
        let asks = self.base_url.is_none();
        let mut chosen = Layer::default();
        chosen.base_url = self.base_url;
        chosen.model = self.model;
        chosen.api_key_env = self.api_key_env;
        chosen.api_key_command = self.api_key_command;
        if asks {
            ask_server(&mut chosen)?;
        }
        if let Err(error) = ask_model(&mut chosen).and_then(|()| try_request(&impatient(&chosen)?))
        {
            if !asks || chosen.model.is_none() {
                return Err(error.hint("nothing was written"));
            }
            let exit = error.report(false);
            if confirm("Save these settings anyway?", Risk::Write) != Some(true) {
                return Ok(exit);
            }
        }
        let mut search = WebSearch::default();
        search.searxng_url = self.searxng_url;
        search.tavily_key_env = self.tavily_key_env;
        if search == WebSearch::default() {
            output::note("To let it search the web, see [web_search] in config.toml.");
        } else {
            if let Err(error) = try_search(&search) {
                output::warn(format!("web search does not work yet: {}", error.message));
            }
            chosen.web_search = Some(search);
        }
        save(&path, &chosen)?;
        output::note(format!("Wrote {}. Start with: tole chat", path.display()));
        Ok(Exit::Done)
    }
}

fn unanswered() -> CliError {
    CliError::usage("`tole init` got no answer")
        .hint("without a terminal, run: tole init --base-url URL --model NAME [--api-key-env NAME]")
}

fn ask(prompt: &str) -> Result<String> {
    Ok(ask_line(prompt).ok_or_else(unanswered)?.trim().to_owned())
}

fn ask_server(chosen: &mut Layer) -> Result<()> {
    let presets = PRESETS.iter().map(|(name, url, _)| format!("{name:<11} {url}"));
    let choices: Vec<_> = presets.chain(["Another URL".to_owned()]).collect();
    let preset = PRESETS.get(choose("Where is your model?", &choices).ok_or_else(unanswered)?);
    let (url, usual) = match preset {
        Some((_, url, usual)) => (url.to_string(), *usual),
        None => (ask("Its base URL, such as http://localhost:8000/v1:")?, None),
    };
    chosen.base_url = Some(url);
    let given = chosen.api_key_env.is_some() || chosen.api_key_command.is_some();
    if given || preset.is_some() && usual.is_none() {
        return Ok(());
    }
    output::note(
        "Do not type the key itself: name a variable, or `!` and a command that prints it.",
    );
    let answer = ask(&format!("Where is the key? [{}]", usual.unwrap_or("no key")))?;
    match answer.strip_prefix('!') {
        Some(command) => chosen.api_key_command = Some(command.trim().to_owned()),
        None if answer.is_empty() => chosen.api_key_env = usual.map(str::to_owned),
        None if answer.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c)) => {
            chosen.api_key_env = Some(answer.trim_start_matches('$').to_owned());
        }
        None => {
            return Err(CliError::usage("that is not the name of a variable; nothing was written"));
        }
    }
    Ok(())
}

fn ask_model(chosen: &mut Layer) -> Result<()> {
    if chosen.model.is_some() {
        return Ok(());
    }
    let mut any_model = chosen.clone();
    any_model.model = Some("any".into());
    let provider = any_model.provider(&Environment::of_process())?;
    let mut models = provider.models().unwrap_or_else(|error| {
        output::warn(format!("cannot list the server's models: {error}"));
        Vec::new()
    });
    while models.len() > MODELS_SHOWN_MAX {
        let part = ask(&format!("It has {} models. Type a part of the name:", models.len()))?;
        if models.contains(&part) {
            models = vec![part];
        } else {
            models.retain(|model| model.to_lowercase().contains(&part.to_lowercase()));
        }
    }
    let lines: Vec<_> = models.iter().map(|model| safe_line(model).into()).collect();
    chosen.model = match models.len() {
        0 => Some(ask("The model's name:")?).filter(|name| !name.is_empty()),
        _ => Some(models.swap_remove(choose("Which model?", &lines).ok_or_else(unanswered)?)),
    };
    Ok(())
}

/// A provider that reports a failure at once.
pub(super) fn impatient(settings: &Layer) -> Result<OpenAi> {
    let mut settings = settings.clone();
    settings.retries = Some(0);
    Ok(settings.provider(&Environment::of_process())?)
}

/// Asks the model for one word, with a tool on offer, since some models fail only then.
pub(super) fn try_request(provider: &OpenAi) -> Result<()> {
    output::note(format!("Trying {}…", provider.model()));
    let messages = [Message::user("Reply with the one word: ready")];
    let tools =
        [ToolSpec::new("ping", "Not needed here.", json!({"type": "object", "properties": {}}))];
    let mut request = Request::new("", &messages);
    request.tools = &tools;
    let mut on_delta = |delta: Delta<'_>| {
        if let Delta::Warning(text) = delta {
            output::warn(text);
        }
    };
    provider.complete(&request, &mut on_delta, &Cancel::new())?;
    Ok(())
}

pub(super) fn try_search(settings: &WebSearch) -> Result<String> {
    Ok(format!("a search gave {} results", settings.check().map_err(CliError::new)?))
}

fn save(path: &Path, chosen: &Layer) -> Result<()> {
    let set = |key: &str, value: &Option<String>| {
        value.as_deref().map(|value| format!("{key} = {}\n", toml_edit::Value::from(value)))
    };
    let lines = [
        set("base_url", &chosen.base_url),
        set("model", &chosen.model),
        set("api_key_env", &chosen.api_key_env),
        set("api_key_command", &chosen.api_key_command),
    ];
    let lines: String = lines.into_iter().flatten().collect();
    if path.exists() {
        fs::copy(path, path.with_extension("toml.old"))?;
    }
    let mut text = include_str!("config.toml.in").replace("{model}\n", &lines);
    if let Some(search) = &chosen.web_search {
        text += "\n[web_search]\n";
        text.extend(set("searxng_url", &search.searxng_url));
        text.extend(set("tavily_key_env", &search.tavily_key_env));
    }
    Ok(tole_os::replace_file(path, text.as_bytes())?)
}
