use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    Output, Permit, Plan, Risk, Store, Tool, ToolContext, ToolError, ToolSpec, text::headline,
};

use super::{handle::Index, search::Hit};
use crate::{partial::Partial, removal::SEARCH_TOOL};

const HITS_MAX: usize = 10;

/// The tool `search_history`: [`Index::search`] for a model.
pub struct SearchHistory {
    index: Index,
    spec: ToolSpec,
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

impl SearchHistory {
    /// Searches `stores` through the index under `home`. Nothing is opened until it is called.
    pub fn new(home: impl Into<PathBuf>, stores: Vec<Arc<dyn Store>>) -> Self {
        let parameters = json!({
            "type": "object",
            "properties": {"query": {"type": "string"}},
            "required": ["query"],
        });
        let description = "Search past conversations. Give a few keywords; all must occur.";
        Self {
            index: Index::new(home, stores),
            spec: ToolSpec::new(SEARCH_TOOL, description, parameters),
        }
    }
}

impl Tool for SearchHistory {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { query } = self.spec.parse(arguments)?;
        Ok(Plan::new(Risk::ReadOnly, headline(&query, 200), "it only reads past sessions"))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { query } = self.spec.parse(permit.arguments())?;
        let index = self.index.clone().cancel_handle(context.cancel().clone());
        let Partial { found: hits, missing } = index.search(&query, HITS_MAX)?;
        let line = |Hit { session, name, seq, at, kind, snippet, .. }: Hit| {
            let place = if session == context.session() {
                "this session".into()
            } else {
                format!("session {}", name.unwrap_or_else(|| session.short()))
            };
            format!("[{}, {place}, seq {seq}, {kind}] {snippet}", at.get(..10).unwrap_or(&at))
        };
        let mut lines: Vec<_> = hits.into_iter().map(line).collect();
        if lines.is_empty() {
            lines.push("No match. Try fewer or other words.".into());
        }
        if !missing.is_empty() {
            lines.push("Some sessions could not be read, so there may be other matches.".into());
        }
        Ok(lines.join("\n").into())
    }
}
