//! What a server offers, as it describes it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{
    Cover, Digest, Part, Plan, Preview, Risk, Rule, ToolSpec,
    text::{clip, headline},
};

use super::{schema, server::McpServer};

/// The longest name that OpenAI's API takes.
const NAME_BYTES_MAX: usize = 64;
const SERVER_NAME_BYTES_MAX: usize = 32;
const DESCRIPTION_BYTES_MAX: usize = 4096;
const MAY_DESTROY: &str =
    "its server says that it changes things, and not that it destroys nothing";

/// All that a server offers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McpListing {
    /// Its tools.
    pub tools: Vec<McpTool>,
    /// Its prompts.
    pub prompts: Vec<McpPrompt>,
    /// Whether it has resources.
    pub has_resources: bool,
    /// What it wants a model to know.
    pub instructions: Option<String>,
}

/// A tool, as its server describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McpTool {
    /// The server's name for it.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// The JSON Schema of its structured content.
    pub output_schema: Option<Value>,
    /// Whether the server claims that it only reads.
    pub read_only_hint: Option<bool>,
    /// Whether the server warns that it can destroy data.
    pub destructive_hint: Option<bool>,
}

/// A message that a server fills in for a person to send.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McpPrompt {
    /// The server's name for it.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The names of its arguments, in order, and whether each is required.
    pub arguments: Vec<(String, bool)>,
}

/// What the names of a server's tools start with.
pub(crate) fn prefix(server: &str) -> String {
    format!("{:.SERVER_NAME_BYTES_MAX$}__", plain(server))
}

pub(super) fn distinct(offered: &str, tool: &str) -> String {
    format!("{offered:.55}_{:.8}", Digest::of(tool))
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

impl McpPrompt {
    pub(super) fn read(listed: &Value) -> Option<Self> {
        let argument =
            |one: &Value| Some((one["name"].as_str()?.to_owned(), one["required"] == true));
        Some(Self {
            name: listed["name"].as_str()?.to_owned(),
            description: headline(listed["description"].as_str().unwrap_or_default(), 200),
            arguments: listed["arguments"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(argument)
                .collect(),
        })
    }
}

impl McpTool {
    /// Only a name is needed, so that one odd tool costs its server nothing.
    pub(super) fn read(listed: &Value) -> Option<Self> {
        let object = |key: &str| Some(listed[key].clone()).filter(Value::is_object);
        Some(Self {
            name: listed["name"].as_str().filter(|name| !name.is_empty())?.to_owned(),
            description: listed["description"].as_str().unwrap_or_default().to_owned(),
            input_schema: object("inputSchema").unwrap_or(json!({})),
            output_schema: object("outputSchema"),
            read_only_hint: listed["annotations"]["readOnlyHint"].as_bool(),
            destructive_hint: listed["annotations"]["destructiveHint"].as_bool(),
        })
    }

    /// What a model is told about it, under the name by which rules know it: `SERVER__TOOL`.
    pub fn spec(&self, server: &str) -> ToolSpec {
        let mut name = prefix(server) + &plain(&self.name);
        if name.len() > NAME_BYTES_MAX {
            name = distinct(&name, &self.name);
        }
        ToolSpec::new(
            name,
            clip(&self.description, DESCRIPTION_BYTES_MAX),
            schema::adapt(&self.input_schema),
        )
    }

    /// The tier of its calls, and why: the user's word, or the server's hint if that is higher.
    pub fn tier(&self, settings: &McpServer) -> (Risk, &'static str) {
        let set = match settings.tools.get(&self.name).copied().or(settings.risk) {
            Some(risk) => (risk, "the settings give it this tier"),
            None => (Risk::Write, "an MCP tool may change anything"),
        };
        let hinted = match (self.read_only_hint, self.destructive_hint) {
            (None | Some(false), Some(true)) => {
                (Risk::Destructive, "its server says that it can destroy data")
            }
            (Some(false), _) => (Risk::Write, "its server says that it changes things"),
            _ => return set,
        };
        if hinted.0 > set.0 { hinted } else { set }
    }

    /// What a call takes beyond its tier. In the protocol, a tool that says that it writes is
    /// destructive unless it says otherwise, so a blanket yes does not cover that.
    pub fn part(&self, subject: &str) -> Option<Part> {
        let may_destroy = self.read_only_hint == Some(false) && self.destructive_hint.is_none();
        may_destroy.then(|| Part::text(subject, Cover::Rule).because(MAY_DESTROY))
    }

    /// The plan of a call to it under the name `offered`.
    pub fn plan(&self, offered: &str, settings: &McpServer, arguments: &Value) -> Plan {
        let (risk, reason) = self.tier(settings);
        let plan = Plan::new(risk, headline(&arguments.to_string(), 120), reason)
            .preview(Preview::Text(format!("{arguments:#}")))
            .suggest(Rule::whole_tool(offered));
        self.part("").into_iter().fold(plan, Plan::part)
    }

    /// The hash of what a model is told about it.
    pub(super) fn definition(&self) -> Digest {
        let mut schema = self.input_schema.clone();
        schema.sort_all_objects();
        Digest::of(json!([self.description, schema]).to_string())
    }
}
