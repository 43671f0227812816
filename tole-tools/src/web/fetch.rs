//! `fetch_url`.

use std::{
    fs::File,
    io::{self, Read, Write},
};

use encoding_rs::Encoding;
use serde::Deserialize;
use serde_json::Value;
use tole_core::{
    Cover, Image, Output, Part, Permit, Plan, Risk, Rule, Secrets, Tool, ToolContext, ToolError,
    ToolSpec, Verdict, text::headline,
};
use tole_shell::Boundary;
use ureq::{Agent, Body};
use url::Url;

use super::{public::public_agent, text::text_of, within_time};
use crate::{
    document::{DocumentKind, IMAGE_BYTES_MAX, Place, document_page, image_type},
    http,
    page::page,
    spec::spec,
};

const URL_BYTES_MAX: usize = 8192;
const PAGE_BYTES_MAX: u64 = 5 << 20;
const DOCUMENT_BYTES_MAX: u64 = 64 << 20;
/// Enough to tell a document or an image by.
const START_BYTES: u64 = 64;
const REDIRECTS_MAX: usize = 10;
/// The memo of a call that is allowed only because a search returned its address.
const FROM_SEARCH: &str = "from_search";

pub(crate) struct FetchUrl {
    spec: ToolSpec,
    boundary: Boundary,
}

#[derive(Deserialize)]
struct Arguments {
    url: String,
    offset: Option<u64>,
    page: Option<u64>,
}

enum Fetched {
    Text(String),
    Image(Image),
    Document(DocumentKind, File),
}

/// The key of the mark which says that a search returned this address.
pub(super) fn found_key(url: &Url) -> String {
    format!("found:{url}")
}

impl FetchUrl {
    pub(crate) fn new(boundary: Boundary) -> Self {
        let arguments = [("url", "string"), ("offset?", "integer"), ("page?", "integer")];
        Self { spec: spec("fetch_url", "Read a web page.", &arguments), boundary }
    }

    fn plan_with(&self, url: &Url, cover: Cover) -> Plan {
        let host = host(url);
        let port = url.port_or_known_default().unwrap_or_default();
        Plan::new(Risk::ReadOnly, url.as_str(), format!("it sends a request to {host}"))
            .part(Part::text(host, cover))
            .part(Part::text(format!("{host}:{port}"), Cover::Alias))
            .part(Part::text(url.as_str(), Cover::Alias))
            .suggest(Rule::exact(&self.spec.name, host))
    }

    fn show(
        &self,
        fetched: Fetched,
        url: &Url,
        place: Place,
        context: &ToolContext<'_>,
    ) -> Result<Output, ToolError> {
        let secrets = context.secrets();
        let cancel = context.cancel();
        Ok(match fetched {
            Fetched::Text(text) if text.trim().is_empty() => Output::ok("[The page has no text.]"),
            Fetched::Text(text) => {
                page(text.as_bytes(), place.offset, None, secrets, cancel)?.into()
            }
            Fetched::Image(image) => Output::ok("[The image follows.]").image(url.as_str(), image),
            Fetched::Document(kind, file) => {
                document_page(kind, file, place, &self.boundary, secrets, cancel)
                    .map_err(|cause| ToolError::new(format!("Cannot read {url}: {cause}.")))?
                    .into()
            }
        })
    }
}

impl Tool for FetchUrl {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let url = address(&self.spec.parse::<Arguments>(arguments)?.url)?;
        let plan = self.plan_with(&url, Cover::Rule);
        // The model did not write such an address, so it can carry nothing out.
        let was_found = context.mark(&found_key(&url)).is_some_and(|mark| !mark.is_empty());
        let would_ask =
            || matches!(context.policy().judge(&self.spec.name, &plan, &[]), Verdict::Ask { .. });
        Ok(match was_found && would_ask() {
            true => self.plan_with(&url, Cover::Free).memo(FROM_SEARCH.into()),
            false => plan,
        })
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { url, offset, page } = self.spec.parse(permit.arguments())?;
        let url = address(&url)?;
        let is_from_search = permit.memo().is_some() && !permit.seen_by_person();
        let agent = if is_from_search { public_agent(&url) } else { http::agent(&url) };
        let secrets = context.secrets().clone();
        let wanted = url.clone();
        let fetched =
            within_time(agent, context.cancel(), move |agent| fetch(agent, wanted, &secrets));
        let place = Place { page, offset, limit: None };
        let output = match fetched {
            Ok(fetched) => self
                .show(fetched, &url, place, context)
                .unwrap_or_else(|error| Output::error(error.to_string())),
            // The next call asks, so that a person can allow a private address.
            Err(error) if is_from_search => {
                Output::error(error.to_string()).mark(found_key(&url), "")
            }
            Err(error) => Output::error(error.to_string()),
        };
        Ok(output.untrusted())
    }
}

pub(super) fn address(text: &str) -> Result<Url, ToolError> {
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

fn fetch(agent: &Agent, mut url: Url, secrets: &Secrets) -> Result<Fetched, ToolError> {
    for _ in 0..=REDIRECTS_MAX {
        let response = agent
            .get(url.as_str())
            .header("accept", "text/markdown, text/html;q=0.9, */*;q=0.8")
            .call()
            .map_err(|error| ToolError::new(format!("Cannot fetch {url}: {error}.")))?;
        let status = response.status();
        let location = response.headers().get("location").filter(|_| status.is_redirection());
        let Some(location) = location else {
            let said = match read_body(response.into_body(), &url, secrets) {
                fetched if status.is_success() => return fetched,
                Ok(Fetched::Text(text)) => headline(&text, 500),
                _ => String::new(),
            };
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

fn read_body(body: Body, url: &Url, secrets: &Secrets) -> Result<Fetched, ToolError> {
    let broke_off = |error: io::Error| ToolError::new(format!("{url} broke off: {error}."));
    let declared_bytes = body.content_length().unwrap_or(0);
    let kind = body.mime_type().unwrap_or("unnamed").to_ascii_lowercase();
    let label = body.charset().unwrap_or_default().trim_matches('"');
    let in_header = Encoding::for_label(label.as_bytes());
    let check_size = |bytes, bytes_max| match bytes > bytes_max {
        true => Err(ToolError::new(format!("{url} has more than {bytes_max} bytes."))),
        false => Ok(()),
    };
    check_size(declared_bytes, DOCUMENT_BYTES_MAX)?;
    let mut reader = body.into_reader();
    let mut start = Vec::new();
    reader.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(broke_off)?;
    let copy = |to: &mut dyn Write, bytes_max| {
        check_size(declared_bytes, bytes_max)?;
        let mut whole = start.as_slice().chain(reader).take(bytes_max + 1);
        check_size(io::copy(&mut whole, to).map_err(broke_off)?, bytes_max)
    };
    if let Some(document) = DocumentKind::of(&start) {
        let mut file = tempfile::tempfile()?;
        copy(&mut file, DOCUMENT_BYTES_MAX)?;
        return Ok(Fetched::Document(document, file));
    }
    let mut bytes = Vec::new();
    if let Some(media_type) = image_type(&start) {
        copy(&mut bytes, IMAGE_BYTES_MAX)?;
        return Ok(Fetched::Image(Image::new(media_type, bytes)));
    }
    copy(&mut bytes, PAGE_BYTES_MAX)?;
    text_of(&bytes, &kind, in_header, url, secrets).map(Fetched::Text)
}
