//! A [`Config`] as the library's settings.

use std::{fs, path::Path};

use serde_json::Value;
use tole::{
    Assistant, Pick, Sessions, Settings,
    settings::{Environment, Folders, Layer},
};
use tole_core::{Rule, ToolSpec};

use crate::api::{Config, HostTool, StoreKind, ToleError};

pub(crate) fn sessions(home: &str) -> Result<Sessions, ToleError> {
    Ok(Sessions::builder(home_folder(home)?.data).build()?)
}

fn home_folder(home: &str) -> Result<Folders, ToleError> {
    Folders::at(home).map_err(|_| ToleError::invalid("`home` must name a folder"))
}

pub(crate) fn open(config: &Config) -> Result<tole::Conversation, ToleError> {
    let mut assistant = Assistant::new(settings(config)?)?;
    if !config.full {
        assistant = assistant.bare();
    }
    if config.full || config.workspace.is_some() || !config.builtin_tools.is_empty() {
        // An app has no meaningful current folder.
        let workspace =
            config.workspace.as_deref().map(Path::new).filter(|path| path.is_absolute());
        let workspace =
            workspace.ok_or_else(|| ToleError::invalid("`workspace` must be an absolute path"))?;
        fs::create_dir_all(workspace)
            .map_err(|error| ToleError::invalid(format!("cannot create the workspace: {error}")))?;
        assistant = assistant.workspace(workspace);
    }
    let tools = config.tools.iter().map(host_tool).collect::<Result<Vec<_>, _>>()?;
    let pick = config.session.clone().map_or(Pick::New(None), Pick::Named);
    Ok(tole::Conversation::open(&assistant, pick, tools)?)
}

fn settings(config: &Config) -> Result<Settings, ToleError> {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let rules = |texts: &[String]| -> Result<Vec<Rule>, _> {
        texts.iter().map(|text| text.parse().map_err(ToleError::invalid)).collect()
    };
    let mut fields = Layer::default();
    fields.base_url = given(&config.base_url);
    fields.model = given(&config.model);
    fields.api_key.clone_from(&config.api_key);
    fields.system = given(&config.system);
    fields.tools = Some(config.builtin_tools.clone()).filter(|names| !names.is_empty());
    fields.store = (config.store == StoreKind::Sqlite).then_some(tole::sessions::StoreKind::Sqlite);
    fields.allow = rules(&config.allow)?;
    fields.deny = rules(&config.deny)?;
    let layer = Layer::from_toml(&config.settings).map_err(ToleError::invalid)?.under(fields);

    let settings = if config.user_settings {
        let home = given(&config.home).into_iter();
        let with_home = |environment: Environment, home| environment.with("TOLE_HOME", home);
        Settings::load(home.fold(Environment::of_process(), with_home), layer)
    } else {
        Settings::new(home_folder(&config.home)?.data, layer)
    };
    settings.map_err(ToleError::invalid)
}

fn host_tool(tool: &HostTool) -> Result<tole::HostTool, ToleError> {
    let HostTool { name, description, parameters, risk } = tool;
    let parameters = serde_json::from_str(parameters).map(Value::Object).map_err(|error| {
        ToleError::invalid(format!("the parameters of `{name}` are not a JSON object: {error}"))
    })?;
    Ok(tole::HostTool::new(ToolSpec::new(name, description, parameters), (*risk).into()))
}
