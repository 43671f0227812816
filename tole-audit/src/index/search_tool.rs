//! `search_history`.

use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    Output, Permit, Plan, Risk, Seq, SessionId, Store, Tool, ToolContext, ToolError, ToolSpec,
    text::headline,
};

use super::{
    handle::Index,
    search::{Hit, best_lines},
};
use crate::{partial::Partial, period::Period, removal::SEARCH_TOOL};

const HITS_MAX: usize = 10;
const FACTS_MAX: usize = 5;
pub(super) const THIS_SESSION: &str = "this session";

type Facts = dyn Fn() -> Vec<String> + Send + Sync;

/// The tool `search_history`: [`Index::search`] for a model.
pub struct SearchHistory {
    index: Index,
    facts: Box<Facts>,
    spec: ToolSpec,
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
    since: Option<String>,
    until: Option<String>,
}

impl SearchHistory {
    /// Searches `stores` through the index under `home`. Nothing is opened until it is called.
    pub fn new(home: impl Into<PathBuf>, stores: Vec<Arc<dyn Store>>) -> Self {
        let parameters = json!({
            "type": "object",
            "properties": {
                "query": {"type": "string"},
                "since": {"type": "string"},
                "until": {"type": "string"},
            },
            "required": ["query"],
        });
        let description = "Search past chats and memory.";
        Self {
            index: Index::new(home, stores),
            facts: Box::new(Vec::new),
            spec: ToolSpec::new(SEARCH_TOOL, description, parameters),
        }
    }

    /// Searches the remembered facts too, which `facts` reads at each call.
    #[must_use]
    pub fn facts(self, facts: impl Fn() -> Vec<String> + Send + Sync + 'static) -> Self {
        Self { facts: Box::new(facts), ..self }
    }
}

impl Tool for SearchHistory {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { query, .. } = self.spec.parse(arguments)?;
        Ok(Plan::new(Risk::ReadOnly, headline(&query, 200), "it only reads past sessions"))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { query, since, until } = self.spec.parse(permit.arguments())?;
        let period = Period::parse(since.as_deref(), until.as_deref())?;
        let index = self.index.clone().cancel_handle(context.cancel().clone());
        let Partial { found: hits, missing } = index.search_in(&query, &period, HITS_MAX)?;
        let facts = (self.facts)();
        let remembered = best_lines(&facts, &query, FACTS_MAX)?.into_iter();
        let mut lines: Vec<_> = remembered.map(|at| format!("[memory] {}", facts[at])).collect();
        if hits.iter().any(|hit| hit.partial) {
            lines.push("No message has all the words. These have some:".into());
        }
        for Hit { session, name, seq, at, kind, snippet, .. } in &hits {
            let citation = citation(*session, name.as_deref(), *seq, at, kind, context);
            lines.push(format!("{citation} {snippet}"));
        }
        if lines.is_empty() {
            lines.push("No match. Try fewer or other words.".into());
        }
        if !missing.is_empty() {
            lines.push("Some sessions could not be read, so there may be other matches.".into());
        }
        let output = Output::ok(lines.join("\n"));
        Ok(if hits.iter().any(|hit| hit.untrusted) { output.untrusted() } else { output })
    }
}

/// Where an entry is, as both tools tell the model.
pub(super) fn citation(
    session: SessionId,
    name: Option<&str>,
    seq: Seq,
    at: &str,
    kind: &str,
    context: &ToolContext<'_>,
) -> String {
    let place = match session == context.session() {
        true => THIS_SESSION.to_owned(),
        false => format!("session {}", name.map_or_else(|| session.short(), str::to_owned)),
    };
    format!("[{}, {place}, seq {seq}, {kind}]", at.get(..10).unwrap_or(at))
}
