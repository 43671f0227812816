//! `fetch_url`.

use std::{io::Read, sync::mpsc, thread, time::Duration};

use encoding_rs::Encoding;
use serde::Deserialize;
use serde_json::Value;
use tole_core::{
    Cover, Output, Part, Permit, Plan, Risk, Rule, Secrets, Tool, ToolContext, ToolError, ToolSpec,
    text::headline,
};
use tole_os::{decode_text, is_binary};
use ureq::{Agent, Body};
use url::Url;

use crate::{http, page::page, spec::spec};

const URL_BYTES_MAX: usize = 8192;
const BODY_BYTES_MAX: usize = 5 << 20;
const DECLARATION_BYTES: usize = 4096;
const REDIRECTS_MAX: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(30);
/// Wide enough that a paragraph or a table's row is seldom broken.
const COLUMNS: usize = 400;
/// Indentation that left less than this would multiply the size of the text.
const COLUMNS_MIN: usize = 20;
/// Each element takes over a kilobyte while it is laid out.
const TAGS_MAX: usize = 200_000;

pub(crate) struct FetchUrl {
    spec: ToolSpec,
}

#[derive(Deserialize)]
struct Arguments {
    url: String,
    offset: Option<u64>,
}

impl FetchUrl {
    pub(crate) fn new() -> Self {
        let arguments = [("url", "string"), ("offset?", "integer")];
        Self { spec: spec("fetch_url", "Get a web page as text.", &arguments) }
    }
}

impl Tool for FetchUrl {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let url = address(&self.spec.parse::<Arguments>(arguments)?.url)?;
        let host = host(&url);
        let port = url.port_or_known_default().unwrap_or_default();
        Ok(Plan::new(Risk::ReadOnly, url.as_str(), format!("it sends a request to {host}"))
            .part(Part::text(host, Cover::Rule))
            .part(Part::text(format!("{host}:{port}"), Cover::Alias))
            .part(Part::text(url.as_str(), Cover::Alias))
            .suggest(Rule::exact(&self.spec.name, host)))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { url, offset } = self.spec.parse(permit.arguments())?;
        let url = address(&url)?;
        let agent = http::agent(&url);

        // Neither a name look-up nor the HTML parser can be interrupted, so a thread does the work.
        let (sender, receiver) = mpsc::channel();
        let on_cancel = sender.clone();
        let worker = agent.clone();
        let _guard = context.cancel().on_cancel(move || {
            let _ = on_cancel.send(Err(ToolError::new("The request was cancelled.")));
        });
        let secrets = context.secrets().clone();
        thread::Builder::new().spawn(move || drop(sender.send(fetch(&worker, url, &secrets))))?;
        let fetched = receiver.recv_timeout(TIMEOUT);
        agent.shutdown();
        let text = fetched.map_err(|_| {
            ToolError::new(format!("The page took more than {} seconds.", TIMEOUT.as_secs()))
        })??;
        let text = page(text.as_bytes(), offset, None, context)?;
        Ok(Output::ok(if text.trim().is_empty() { "[The page has no text.]".into() } else { text }))
    }
}

fn address(text: &str) -> Result<Url, ToolError> {
    if text.len() > URL_BYTES_MAX {
        return Err(ToolError::new(format!("url has at most {URL_BYTES_MAX} bytes.")));
    }
    let url =
        http::parse_url(text).map_err(|cause| ToolError::new(format!("Bad url: {cause}.")))?;
    // `https://trusted.example@other.example` would mislead the person who is asked.
    if !url.username().is_empty() || url.password().is_some() {
        return Err(ToolError::new("Bad url: it must not hold a user name or a password."));
    }
    Ok(url)
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

fn fetch(agent: &Agent, mut url: Url, secrets: &Secrets) -> Result<String, ToolError> {
    for _ in 0..=REDIRECTS_MAX {
        let response = agent
            .get(url.as_str())
            .header("accept", "text/markdown, text/html;q=0.9, */*;q=0.8")
            .call()
            .map_err(|error| ToolError::new(format!("Cannot fetch {url}: {error}.")))?;
        let status = response.status();
        let location = response.headers().get("location").filter(|_| status.is_redirection());
        let Some(location) = location else {
            let text = text_of(response.into_body(), &url, secrets);
            if status.is_success() {
                return text;
            }
            let said = headline(&text.unwrap_or_default(), 500);
            return Err(ToolError::new(format!("{url} answered HTTP {status}. {said}").trim_end()));
        };
        let next = address(url.join(&String::from_utf8_lossy(location.as_bytes()))?.as_str())?;
        // The step up to HTTPS on the usual port is the only one that stays with the same server.
        let secured =
            next.scheme() == "https" && next.port().is_none() && host(&next) == host(&url);
        if next.origin() != url.origin() && !secured {
            return Err(ToolError::new(format!(
                "{url} redirects to another server, which was not asked. To go on, call fetch_url \
                 with {next}"
            )));
        }
        url = next;
    }
    Err(ToolError::new(format!("{url} redirects more than {REDIRECTS_MAX} times.")))
}

fn text_of(body: Body, url: &Url, secrets: &Secrets) -> Result<String, ToolError> {
    let too_large = || ToolError::new(format!("{url} has more than {BODY_BYTES_MAX} bytes."));
    if body.content_length().is_some_and(|length| length > BODY_BYTES_MAX as u64) {
        return Err(too_large());
    }
    let kind = body.mime_type().unwrap_or("unnamed").to_ascii_lowercase();
    let label = body.charset().unwrap_or_default().trim_matches('"');
    let in_header = Encoding::for_label(label.as_bytes());
    let mut bytes = Vec::new();
    body.into_reader()
        .take(BODY_BYTES_MAX as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| ToolError::new(format!("{url} broke off: {error}.")))?;
    if bytes.len() > BODY_BYTES_MAX {
        return Err(too_large());
    }
    if is_binary(&bytes) || kind == "application/pdf" {
        return Err(ToolError::new(format!("{url} is not text: its type is {kind}.")));
    }
    let declared = in_header.or_else(|| kind.contains("ml").then(|| declared_encoding(&bytes))?);
    let text = match declared.map(|encoding| encoding.decode(&bytes)) {
        Some((text, _, false)) => text.into_owned(),
        Some((text, used, true)) => {
            format!("[Some bytes are not valid {}, and show as \u{fffd}.]\n{text}", used.name())
        }
        None => decode_text(&bytes)
            .map_err(|cause| ToolError::new(format!("{url} names no encoding, and {cause}.")))?,
    };
    // Before the layout, which may break a line within a secret, and again after it, since it
    // decodes entities.
    let text = secrets.redact(&text);
    if !kind.contains("html") {
        return Ok(text.into_owned());
    }
    let end = text.match_indices('<').nth(TAGS_MAX).map_or(text.len(), |(at, _)| at);
    let config = html2text::config::plain().no_table_borders().no_link_wrapping();
    let shown = config
        .min_wrap_width(COLUMNS_MIN)
        .string_from_read(text[..end].as_bytes(), COLUMNS)
        .map_err(|_| ToolError::new(format!("{url} is nested too deeply to show as text.")))?;
    let shown = secrets.redact(&shown).into_owned();
    Ok(if end < text.len() { shown + "[The rest of the page is left out.]" } else { shown })
}

/// The encoding that a `<meta>` tag or an XML declaration names, near the start of a page.
fn declared_encoding(page: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&page[..page.len().min(DECLARATION_BYTES)]).to_lowercase();
    let (_, rest) = start.split_once("charset=").or_else(|| start.split_once("encoding="))?;
    let label = rest.split(['"', '\'', ' ', ';', '/', '>']).find(|word| !word.is_empty())?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}
