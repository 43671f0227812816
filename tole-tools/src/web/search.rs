//! `web_search`, on SearXNG or Tavily.

use std::env;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::{
    Cancel, Cover, Output, Part, Permit, Plan, Risk, Secrets, Tool, ToolContext, ToolError,
    ToolSpec, text::headline,
};
use ureq::Agent;
use url::Url;

use super::{fetch::found_key, public::looks_public, within_time};
use crate::{helper::check_query, http, spec::spec};

const TAVILY_URL: &str = "https://api.tavily.com";
const RESULTS_MAX: usize = 8;
const ANSWER_BYTES_MAX: u64 = 5 << 20;
const SNIPPET_CHARS_MAX: usize = 400;

/// Where web searches go: the table `[web_search]` of `config.toml`. It needs either `searxng_url`
/// or `tavily_key_env`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WebSearch {
    /// The address of a SearXNG server that has `json` among its `search.formats`.
    pub searxng_url: Option<String>,
    /// The variable that holds a key for Tavily.
    pub tavily_key_env: Option<String>,
    /// The address of Tavily's API, if it is behind a gateway.
    pub tavily_url: Option<String>,
}

#[derive(Deserialize)]
struct Answer {
    results: Vec<Found>,
    /// SearXNG's sources that failed.
    #[serde(default)]
    unresponsive_engines: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Found {
    url: Option<String>,
    title: Option<String>,
    content: Option<String>,
}

impl WebSearch {
    /// The key and the password in these settings.
    pub fn credentials(&self) -> Vec<String> {
        let url = self.searxng_url.as_deref().and_then(|url| Url::parse(url).ok());
        let password = url.as_ref().and_then(Url::password).map(str::to_owned);
        self.key().ok().flatten().into_iter().chain(password).collect()
    }

    /// Makes one search, and returns how many results came, or what is wrong.
    pub fn check(&self) -> Result<usize, ToolError> {
        Ok(self.search("weather", &Secrets::new(), &Cancel::new())?.len())
    }

    fn key(&self) -> Result<Option<String>, ToolError> {
        let read = |name| {
            let key = env::var(name).ok().filter(|key| !key.trim().is_empty());
            let unset = || ToolError::new("The variable that tavily_key_env names is not set.");
            key.map(|key| key.trim().to_owned()).ok_or_else(unset)
        };
        self.tavily_key_env.as_ref().map(read).transpose()
    }

    fn endpoint(&self) -> Result<Url, ToolError> {
        let base = match (&self.searxng_url, &self.tavily_key_env) {
            (Some(url), None) => url,
            (None, Some(_)) => self.tavily_url.as_deref().unwrap_or(TAVILY_URL),
            _ => {
                return Err(ToolError::new(
                    "[web_search] needs either searxng_url or tavily_key_env.",
                ));
            }
        };
        let mut url = http::parse_url(base).map_err(|cause| {
            ToolError::new(format!("The address in [web_search] is wrong: {cause}."))
        })?;
        let folder = url.path().trim_end_matches('/').trim_end_matches("/search").to_owned();
        url.set_path(&format!("{folder}/search"));
        Ok(url)
    }

    fn search(
        &self,
        query: &str,
        secrets: &Secrets,
        cancel: &Cancel,
    ) -> Result<Vec<Found>, ToolError> {
        let url = self.endpoint()?;
        let key = self.key()?;
        self.credentials().into_iter().for_each(|secret| secrets.add(secret));
        let query = query.to_owned();
        let secrets = secrets.clone();
        let answer = within_time(http::agent(&url), cancel, move |agent| {
            ask(agent, url, key.as_deref(), &query, &secrets)
        })?;
        if answer.results.is_empty() && !answer.unresponsive_engines.is_empty() {
            let engines = headline(&Value::from(answer.unresponsive_engines).to_string(), 300);
            return Err(ToolError::new(format!(
                "SearXNG got no answer from its sources: {engines}"
            )));
        }
        Ok(answer.results)
    }
}

impl std::fmt::Debug for WebSearch {
    /// The address may hold a password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WebSearch").finish_non_exhaustive()
    }
}

/// With a key it asks Tavily, and without one SearXNG.
fn ask(
    agent: &Agent,
    mut url: Url,
    key: Option<&str>,
    query: &str,
    secrets: &Secrets,
) -> Result<Answer, ToolError> {
    let host = url.host_str().unwrap_or_default().to_owned();
    let failed = |error| ToolError::new(format!("Cannot search on {host}: {error}."));
    let response = match key {
        Some(key) => agent
            .post(url.as_str())
            .header("authorization", format!("Bearer {key}"))
            .content_type("application/json")
            .send(json!({"query": query, "max_results": RESULTS_MAX}).to_string()),
        None => {
            url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
            agent.get(url.as_str()).header("accept", "application/json").call()
        }
    };
    let mut response = response.map_err(failed)?;
    let status = response.status();
    let body =
        response.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_vec().map_err(failed)?;
    if status.is_success() {
        return serde_json::from_slice(&body).map_err(|_| {
            ToolError::new(format!(
                "{host} did not answer with search results. Is the address right?"
            ))
        });
    }
    let advice = match (status.as_u16(), key) {
        (403, None) => "Add json to search.formats in SearXNG's settings.yml.".to_owned(),
        (401, Some(_)) => "Tavily refuses the key that tavily_key_env names.".to_owned(),
        (300..=399, _) => "It redirects; put its final address in [web_search].".to_owned(),
        _ => headline(&secrets.redact(&String::from_utf8_lossy(&body)), 300),
    };
    Err(ToolError::new(format!("{host} answered HTTP {status}. {advice}")))
}

pub(crate) struct SearchTool {
    spec: ToolSpec,
    settings: WebSearch,
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

impl SearchTool {
    pub(crate) fn new(settings: WebSearch) -> Self {
        Self { spec: spec("web_search", "Search the web.", &[("query", "string")]), settings }
    }
}

impl Tool for SearchTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { query } = self.spec.parse(arguments)?;
        check_query(&query)?;
        let plan = Plan::new(Risk::ReadOnly, headline(&query, 200), "it asks your search service");
        Ok(plan.part(Part::text(query, Cover::Free)))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { query } = self.spec.parse(permit.arguments())?;
        let results = self.settings.search(&query, context.secrets(), context.cancel())?;
        let line = |text: Option<String>, chars_max| {
            headline(&context.secrets().redact(&text.unwrap_or_default()), chars_max)
        };
        let with_address = results
            .into_iter()
            .filter_map(|found| Some((super::fetch::address(found.url.as_deref()?).ok()?, found)));
        let mut output = Output::ok("").untrusted();
        let mut count = 0;
        for (url, found) in with_address.take(RESULTS_MAX) {
            count += 1;
            let title = line(found.title, 200);
            let snippet = line(found.content, SNIPPET_CHARS_MAX);
            output = output.append(&format!("{count}. {title}\n{url}\n{snippet}"));
            if looks_public(&url) {
                output = output.mark(found_key(&url), "1");
            }
        }
        Ok(if count == 0 { output.append("No results.") } else { output })
    }
}
