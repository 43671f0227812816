//! `find_tools`: with many tools, a model is told of those that it asks for.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tole_core::{
    Output, Permit, Plan, Risk, Tool, ToolContext, ToolError, ToolSpec, text::headline,
};

use super::{catalog::McpCatalog, listing::prefix};
use crate::{helper::check_query, spec::spec};

const FOUND_MAX: usize = 8;
/// The oldest make room.
const LOADED_MAX: usize = 48;
const PREFIX_CHARS_MIN: usize = 4;

pub(super) struct FindTools {
    spec: ToolSpec,
    tools: Vec<Entry>,
    /// Each server's prefix, and its instructions.
    instructions: Vec<(String, String)>,
}

struct Entry {
    name: String,
    summary: String,
    name_words: Vec<String>,
    other_words: Vec<String>,
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

impl FindTools {
    pub(super) fn new(tools: &[Arc<dyn Tool>], catalogs: &[Arc<McpCatalog>]) -> Self {
        let servers = Vec::from_iter(catalogs.iter().map(|catalog| catalog.name())).join(", ");
        let description = format!(
            "Find and load more tools, by keywords or a name. There are {} from: {}",
            tools.len(),
            headline(&servers, 600)
        );
        let entry = |tool: &Arc<dyn Tool>| {
            let ToolSpec { name, description, .. } = tool.spec();
            let summary = headline(description, 120);
            Entry {
                name: name.clone(),
                summary,
                name_words: words(name),
                other_words: words(description),
            }
        };
        let instructions = catalogs.iter().filter_map(|catalog| {
            Some((prefix(catalog.name()), catalog.listing()?.instructions.clone()?))
        });
        Self {
            spec: spec("find_tools", &description, &[("query", "string")]),
            tools: tools.iter().map(entry).collect(),
            instructions: instructions.collect(),
        }
    }

    /// A rare word counts for more, and so does one in a tool's name.
    fn best(&self, query: &str) -> Vec<&Entry> {
        let is_named = |tool: &Entry| query.split([' ', ',']).any(|word| word == tool.name);
        let mut scores: Vec<_> = self
            .tools
            .iter()
            .map(|tool| if is_named(tool) { f64::INFINITY } else { 0.0 })
            .collect();
        for wanted in words(query) {
            let has = |words: &[String]| words.iter().any(|word| is_alike(word, &wanted));
            let weight = |tool: &Entry| {
                f64::from(2 * u8::from(has(&tool.name_words)) + u8::from(has(&tool.other_words)))
            };
            let weights: Vec<_> = self.tools.iter().map(weight).collect();
            let count = weights.iter().filter(|weight| **weight > 0.0).count().max(1);
            let rarity = (1.0 + self.tools.len() as f64 / count as f64).ln();
            scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight * rarity);
        }
        let mut scored: Vec<_> =
            scores.into_iter().zip(&self.tools).filter(|(score, _)| *score > 0.0).collect();
        scored.sort_by(|one, other| other.0.total_cmp(&one.0));
        scored.into_iter().take(FOUND_MAX).map(|(_, tool)| tool).collect()
    }
}

/// In lower case. `listIssues` is two.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower = false;
    for c in text.chars() {
        spaced.extend((follows_lower && c.is_uppercase()).then_some(' '));
        spaced.extend(c.to_lowercase());
        follows_lower = c.is_lowercase();
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

fn is_alike(one: &str, other: &str) -> bool {
    one == other
        || one.len().min(other.len()) >= PREFIX_CHARS_MIN
            && (one.starts_with(other) || other.starts_with(one))
}

impl Tool for FindTools {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { query } = self.spec.parse(arguments)?;
        check_query(&query)?;
        Ok(Plan::new(Risk::ReadOnly, headline(&query, 200), "it only reads the list of tools"))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { query } = self.spec.parse(permit.arguments())?;
        let found = self.best(&query);
        if found.is_empty() {
            return Ok(Output::ok("No tool fits. Try other words."));
        }
        let mut loaded: Vec<_> =
            context.mark(Output::LOADED_TOOLS).unwrap_or_default().split_whitespace().collect();
        let mut output = Output::ok("You can now call:").untrusted();
        for tool in &found {
            output = output.append(&format!("{}: {}", tool.name, tool.summary));
        }
        for (prefix, text) in &self.instructions {
            let is_new = !loaded.iter().any(|name| name.starts_with(prefix));
            if is_new && found.iter().any(|tool| tool.name.starts_with(prefix)) {
                output = output.append(&format!("[The server of {prefix}* says]\n{text}"));
            }
        }
        let names = Vec::from_iter(found.iter().map(|tool| tool.name.as_str()));
        if !names.iter().all(|name| loaded.contains(name)) {
            loaded.retain(|name| !names.contains(name));
            loaded.extend(names);
        }
        Ok(output.mark(
            Output::LOADED_TOOLS,
            loaded[loaded.len().saturating_sub(LOADED_MAX)..].join(" "),
        ))
    }
}
