//! The tools that use uteke, a store of memories and documents.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    Cover, Output, Part, Permit, Plan, Preview, Risk, Tool, ToolContext, ToolError, ToolSpec,
    text::headline,
};

use crate::{
    helper::{Helper, check_query, lines},
    spec::spec,
};

/// uteke's own limit.
const CONTENT_BYTES_MAX: usize = 100_000;
const SLUG_BYTES_MAX: usize = 200;

pub(crate) fn tools(uteke: Helper) -> [Arc<dyn Tool>; 3] {
    let recall = spec("uteke_recall", "Search notes.", &[("query", "string")]);
    let remember = spec("uteke_remember", "Store a note.", &[("text", "string")]);
    let mut document = spec(
        "uteke_document",
        "Stored documents.",
        &[("action", "string"), ("slug?", "string"), ("content?", "string")],
    );
    document.parameters["properties"]["action"]["enum"] = json!(["get", "list", "save", "delete"]);
    [
        Arc::new(Recall { spec: recall, uteke: uteke.clone() }),
        Arc::new(Remember { spec: remember, uteke: uteke.clone() }),
        Arc::new(Document { spec: document, uteke }),
    ]
}

struct Recall {
    spec: ToolSpec,
    uteke: Helper,
}

#[derive(Deserialize)]
struct Query {
    query: String,
}

impl Tool for Recall {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Query { query } = self.spec.parse(arguments)?;
        check_query(&query)?;
        Ok(Plan::new(Risk::ReadOnly, headline(&query, 80), "it only reads"))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Query { query } = self.spec.parse(permit.arguments())?;
        let recall = |options: &[&str]| {
            let args = [&["--json", "recall"], options, &["--", &query]].concat();
            self.uteke.json(&self.uteke.run(&args, context)?)
        };
        let mut hits = recall(&[])?;
        // Without a working embedder uteke reports success and no hits. Keywords need none.
        if hits.as_array().is_some_and(Vec::is_empty) {
            hits = recall(&["--strategy", "fts5"])?;
        }
        let fields =
            ["memory_id", "doc_slug", "doc_title", "created_at", "content", "chunk_snippet"];
        Ok(lines(hits.as_array().into_iter().flatten(), &fields, "No hits.").into())
    }
}

struct Remember {
    spec: ToolSpec,
    uteke: Helper,
}

#[derive(Deserialize)]
struct Note {
    text: String,
}

impl Tool for Remember {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Note { text } = self.spec.parse(arguments)?;
        check_content("text", &text)?;
        let plan = Plan::new(Risk::Write, headline(&text, 80), "it stores a note in uteke");
        Ok(plan.preview(Preview::Text(text)))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Note { text } = self.spec.parse(permit.arguments())?;
        self.uteke.change(&["--json", "remember", "--author", "tole", "--", "-"], &text, context)
    }
}

struct Document {
    spec: ToolSpec,
    uteke: Helper,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Request {
    Get { slug: String },
    List,
    Save { slug: String, content: String },
    Delete { slug: String },
}

impl Tool for Document {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let request = self.spec.parse(arguments)?;
        let (action, slug, risk, reason) = match &request {
            Request::List => return Ok(Plan::new(Risk::ReadOnly, "list", "it only reads")),
            Request::Get { slug } => ("get", slug, Risk::ReadOnly, "it only reads"),
            Request::Save { slug, .. } => {
                ("save", slug, Risk::Write, "it stores a document, in place of any of that name")
            }
            Request::Delete { slug } => {
                ("delete", slug, Risk::Destructive, "it deletes a document and all those under it")
            }
        };
        if slug.is_empty() || slug.len() > SLUG_BYTES_MAX || slug.contains(char::is_control) {
            return Err(ToolError::new(format!("slug needs 1 to {SLUG_BYTES_MAX} bytes.")));
        }
        let title = format!("{action} {slug}");
        let cover = if risk == Risk::ReadOnly { Cover::Free } else { Cover::Yes };
        let plan = Plan::new(risk, &title, reason)
            .suggest(tole_core::Rule::exact(&self.spec.name, &title))
            .part(Part::text(title, cover));
        let Request::Save { content, .. } = request else { return Ok(plan) };
        check_content("content", &content)?;
        Ok(plan.preview(Preview::Text(content)))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let read = |args: &[&str]| self.uteke.json(&self.uteke.run(args, context)?);
        match self.spec.parse(permit.arguments())? {
            Request::List => {
                let all = read(&["--json", "doc", "list", "--limit", "500"])?;
                let all = all.as_array().into_iter().flatten();
                Ok(lines(all, &["slug", "title"], "No documents.").into())
            }
            Request::Get { slug } => {
                let document = read(&["--json", "doc", "get", "--", &slug])?;
                let content = document["content"].as_str().map(Output::ok);
                content.ok_or_else(|| ToolError::new(format!("There is no document {slug}.")))
            }
            Request::Save { slug, content } => {
                let args = ["--json", "doc", "create", "--file", "-", "--", &slug];
                self.uteke.change(&args, &content, context)
            }
            Request::Delete { slug } => {
                self.uteke.change(&["--json", "doc", "delete", "--", &slug], "", context)
            }
        }
    }
}

fn check_content(name: &str, text: &str) -> Result<(), ToolError> {
    if text.trim().is_empty() || text.len() > CONTENT_BYTES_MAX {
        return Err(ToolError::new(format!("{name} needs 1 to {CONTENT_BYTES_MAX} bytes.")));
    }
    Ok(())
}
