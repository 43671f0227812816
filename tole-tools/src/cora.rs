//! The tools that ask cora, a code indexer and reviewer.

use std::{path::Path, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    Cover, Output, Part, Permit, Plan, Risk, Tool, ToolContext, ToolError, ToolSpec, text::headline,
};

use crate::{
    files::is_open,
    files::text::read_text,
    helper::{Helper, check_query, lines},
    spec::spec,
};

const SEVERITIES: [&str; 4] = ["critical", "major", "minor", "info"];
const WITHHELD: &str = "withheld_as_secret";

pub(crate) fn tools(cora: Helper) -> [Arc<dyn Tool>; 3] {
    let lookup = |name, description, command| {
        let spec = spec(name, description, &[("query", "string")]);
        Arc::new(Lookup { spec, command, cora: cora.clone() })
    };
    let review = "Review changes since base.";
    [
        lookup("cora_search", "Find a symbol.", "explore"),
        lookup("cora_brain", "Find code by meaning.", "brain"),
        Arc::new(Review { spec: spec("cora_review", review, &[("base?", "string")]), cora }),
    ]
}

struct Lookup {
    spec: ToolSpec,
    command: &'static str,
    cora: Helper,
}

#[derive(Deserialize)]
struct Query {
    query: String,
}

impl Tool for Lookup {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Query { query } = self.spec.parse(arguments)?;
        check_query(&query)?;
        Ok(Plan::new(Risk::ReadOnly, headline(&query, 80), "it changes only cora's own index"))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Query { query } = self.spec.parse(permit.arguments())?;
        // The index never refreshes itself, and a project without one merely has no hits.
        self.cora.run(&["index"], context)?;
        let args = [self.command, "--json", "--limit", "20", "--", &query];
        let hits = self.cora.json(&self.cora.run(&args, context)?)?;
        let fields = ["file", "line", "kind", "name", "signature", WITHHELD];
        Ok(lines(&showable(&hits, &self.cora, context), &fields, "No hits.").into())
    }
}

struct Review {
    spec: ToolSpec,
    cora: Helper,
}

#[derive(Deserialize)]
struct Scope {
    base: Option<String>,
}

impl Review {
    fn base(&self, arguments: &Value) -> Result<Option<String>, ToolError> {
        let base = self.spec.parse::<Scope>(arguments)?.base.filter(|base| !base.is_empty());
        // cora hands it to git, which would take a leading dash for an option.
        if base.as_ref().is_some_and(|base| base.starts_with('-') || base.len() > 255) {
            return Err(ToolError::new("base must be the name of a branch."));
        }
        Ok(base)
    }

    /// A cloned repository can have cora build it, or keep its history in any folder.
    fn does_more_than_read(&self, workspace: &Path) -> bool {
        let asks_for_more = |path: std::path::PathBuf| {
            let text = read_text(&path).ok();
            let config = text.and_then(|text| serde_saphyr::from_str::<Value>(&text).ok());
            config.is_none_or(|config| has_key(&config, &["auto_clippy", "history_dir"]))
        };
        let configs = workspace.ancestors().map(|folder| folder.join(".cora.yaml"));
        configs.filter(|path| path.exists()).any(asks_for_more)
            || !is_open(&self.cora.boundary.locate(workspace, ".cora/history"))
    }
}

impl Tool for Review {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let title = match self.base(arguments)? {
            Some(base) => format!("the changes since {base}"),
            None => "the uncommitted changes".to_owned(),
        };
        if self.does_more_than_read(context.workspace()) {
            let reason = "this repository's cora settings can run a build or write elsewhere";
            return Ok(Plan::new(Risk::Write, &title, reason).part(Part::text(title, Cover::Rule)));
        }
        Ok(Plan::new(Risk::ReadOnly, title, "it changes only cora's own history"))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let scopes = match self.base(permit.arguments())? {
            Some(base) => vec![format!("--base={base}")],
            None => vec!["--staged".to_owned(), "--unstaged".to_owned()],
        };
        let mut findings = Vec::new();
        let mut reviewed = false;
        for scope in &scopes {
            // Left to itself, cora drops the findings below `major`.
            let args = ["review", "--no-llm", "--severity", "info", "--format", "json", scope];
            let finished = self.cora.attempt(&args, "", context)?;
            if !finished.succeeded() {
                let cause = self.cora.failure(&finished, context);
                let only_reads = permit.risk() == Risk::ReadOnly;
                return Ok(if only_reads { Output::error(cause) } else { Output::unknown(cause) });
            }
            // An empty diff is answered in prose.
            if finished.stdout.trim_start().starts_with('{') {
                let review = self.cora.json(&finished)?;
                findings.extend(showable(&review["issues"], &self.cora, context));
                reviewed = true;
            }
        }
        let rank = |finding: &Value| SEVERITIES.iter().position(|s| finding["severity"] == *s);
        findings.sort_by_key(|finding| rank(finding).unwrap_or(SEVERITIES.len()));
        let fields = ["severity", "file", "line", "title", "body", "suggested_fix", WITHHELD];
        let if_none = if reviewed { "No findings." } else { "There are no changes to review." };
        Ok(lines(&findings, &fields, if_none).into())
    }
}

/// Hits and findings quote their file, so those in a guarded one lose all but their place.
fn showable(items: &Value, cora: &Helper, context: &ToolContext<'_>) -> Vec<Value> {
    let shown = |item: &Value| {
        let file = item["file"].as_str().unwrap_or_default();
        if is_open(&cora.boundary.locate(context.workspace(), file)) {
            return item.clone();
        }
        json!({ "severity": item["severity"], "file": file, "line": item["line"], WITHHELD: true })
    };
    items.as_array().into_iter().flatten().map(shown).collect()
}

fn has_key(value: &Value, keys: &[&str]) -> bool {
    value.as_object().into_iter().flatten().any(|(key, value)| {
        let is_set = !matches!(value, Value::Null | Value::Bool(false));
        is_set && keys.contains(&key.as_str()) || has_key(value, keys)
    })
}
