//! What a server means by an error. Statuses and shapes vary, so much rests on the wording.

use std::{
    io::ErrorKind,
    time::{Duration, SystemTime},
};

use serde_json::Value;
use tole_core::ProviderError;
use ureq::{Error, http::response::Parts};

use crate::{
    attempt::{AttemptError, RetryDecision},
    connection::TransportError,
    endpoint::Endpoint,
    json::parse,
    quirks::takes_no_images,
    reply::{PARTS_MAX, REPLY_BYTES_MAX},
};

/// A longer wait is left to the person.
const WAIT_MAX: Duration = Duration::from_secs(120);
/// How often a model gets to try again after a malformed call, an aborted reply or an empty one.
const BAD_REPLY_RETRIES: u32 = 2;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "exceeds the context window",
    "maximum context length",
    "prompt is too long",
    "prompt too long",
    "input token count",
    "reduce the length of the messages",
    "too large for model with",
    "maximum prompt length is",
    "exceeds the available context size",
    "greater than the context length",
    "context length of only",
    "exceeded max context length",
    "longer than the model's context length",
    "longer than the maximum model length",
    "input is too long",
    "input too long",
    "exceeded model token limit",
    "range of input length should be",
    "context window exceeds limit",
    "context length exceeded",
    "context window exceeded",
    "context size has been exceeded",
    "exceed context limit",
    "exceeds the model's context",
    "exceeds the context length",
    "exceeds the maximum allowed input length",
    "prompt exceeds max length",
    "prompt token count",
    "input tokens exceed",
    "too many input tokens",
    "max_new_tokens` must be <=",
    "tokens_limit_reached",
];
/// A limit on the size of the request, which says nothing about tokens.
const TOO_MANY_BYTES: &[&str] = &[
    "request_too_large",
    "entity too large",
    "payload too large",
    "payload size",
    "body too large",
    "body is too large",
    "body size",
    "request size",
    "content too large",
    "content length",
    "content-length",
    "string_above_max_length",
];
const BYTE_UNITS: &[&str] = &["byte", "bytes", "kb", "kib", "mb", "mib", "gb", "gib"];
const EXCESS: &[&str] = &["exceed", "too l", "too big", "limit", "maximum", "larger"];
/// Words that come just before the size of the window.
const WINDOW_AFTER: &[&str] = &[
    "\"n_ctx\"",
    "maximum context length is",
    "maximum context length of",
    "maximum prompt length is",
    "maximum number of tokens allowed",
    "too large for model with",
    "available context size",
    "context length of only",
    "context length is only",
    "tokens >",
    "n_ctx:",
    "model's context length",
    "maximum model length of",
    "model token limit",
    "input length should be [1,",
    "maximum allowed input length of",
    "exceeds the limit of",
];
const RATE: &[&str] = &["per minute", "per min", "per day", "rate limit", "rate_limit"];
const DAILY: &[&str] = &["perday", "too many tokens per day"];
const NO_MONEY: &[&str] = &["insufficient_quota", "insufficient balance", "credit balance"];
const BAD_KEY: &[&str] = &["api_key_invalid", "invalid_api_key", "api key not valid"];
const NO_MODEL: &[&str] = &["model_not_found", "invalid model", "not a valid model"];

/// Whether a body that came with status 200 is an error all the same.
pub(crate) fn is_error(body: &Value) -> bool {
    let has_error = |holder: &Value| match &holder["error"] {
        Value::Object(error) => !error.is_empty(),
        Value::String(error) => !error.is_empty(),
        _ => false,
    };
    let choice = &body["choices"][0];
    let finish = choice["finish_reason"].as_str().unwrap_or_default();
    [body, &body[0], choice].into_iter().any(has_error)
        || body["object"] == "error"
        || finish == "model_context_window_exceeded"
}

/// `leaf` is the path that was tried, below the base URL.
pub(crate) fn classify(error: AttemptError, endpoint: &Endpoint, leaf: &str) -> RetryDecision {
    let server = &endpoint.shown;
    let quote = |bytes: &[u8]| endpoint.quote(&String::from_utf8_lossy(bytes));
    match error {
        AttemptError::Transport(TransportError::Cancelled) => {
            RetryDecision::permanent(ProviderError::Cancelled)
        }
        // Each such attempt takes minutes.
        AttemptError::Transport(TransportError::TimedOut(time)) => RetryDecision::retry(
            1,
            ProviderError::Unavailable(format!("{server} sent no answer for {time:?}")),
        ),
        AttemptError::Transport(TransportError::Http(error)) => {
            classify_transport(&error, endpoint)
        }
        AttemptError::Refused { head, body } => {
            classify_response(head.as_deref(), &body, endpoint, leaf)
        }
        AttemptError::Foreign(body) => RetryDecision::permanent(ProviderError::NotFound(format!(
            "{server}{leaf} did not answer as a model's server does{}: {}",
            path_hint(endpoint),
            quote(&body)
        ))),
        AttemptError::Garbled(data) => RetryDecision::transient(format!(
            "{server} sent an event that is not JSON: {}",
            quote(&data)
        )),
        AttemptError::Unfinished => RetryDecision::transient(format!(
            "{server} ended its stream before the reply was complete"
        )),
        AttemptError::TooLarge => RetryDecision::permanent(ProviderError::Rejected(format!(
            "the reply from {server} is too large: the limit is {} MiB and {PARTS_MAX} calls",
            REPLY_BYTES_MAX >> 20
        ))),
        AttemptError::Endless => RetryDecision::permanent(ProviderError::Rejected(format!(
            "{server} keeps sending events that add nothing to the reply"
        ))),
        AttemptError::Aborted(reason) => RetryDecision::retry(
            BAD_REPLY_RETRIES,
            ProviderError::Unavailable(format!(
                "{server} ended the reply before it was complete: {}",
                endpoint.quote(&reason)
            )),
        ),
        AttemptError::Empty => RetryDecision::retry(
            BAD_REPLY_RETRIES,
            ProviderError::Unavailable("the model's reply is empty".into()),
        ),
    }
}

fn classify_transport(error: &Error, endpoint: &Endpoint) -> RetryDecision {
    let route = endpoint.route();
    let cause = endpoint.quote(error.to_string().trim_start_matches("io: "));
    let unreachable =
        |hint| ProviderError::Unreachable(format!("cannot reach {route}: {cause}{hint}"));
    let was_connected = |kind| {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        matches!(kind, BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
    };
    match error {
        _ if is_untrusted(error) => RetryDecision::permanent(unreachable(
            "; if a private authority signed its certificate, name its PEM file in `ca_file`",
        )),
        Error::Io(io) if was_connected(io.kind()) => {
            RetryDecision::transient(format!("the connection to {route} broke: {cause}"))
        }
        Error::Protocol(_) => {
            RetryDecision::transient(format!("{route} sent broken HTTP: {cause}"))
        }
        // A server that is not there is seldom there a moment later, and someone is waiting.
        _ => RetryDecision::retry(1, unreachable("")),
    }
}

fn is_untrusted(error: &Error) -> bool {
    let tls = match error {
        Error::Rustls(tls) => Some(tls),
        // During a handshake rustls reports through `io::Error`.
        Error::Io(io) => io.get_ref().and_then(|inner| inner.downcast_ref()),
        _ => None,
    };
    matches!(tls, Some(rustls::Error::InvalidCertificate(_)))
}

fn path_hint(endpoint: &Endpoint) -> &'static str {
    if endpoint.shown.ends_with("/v1") { "" } else { " (most base URLs end in /v1)" }
}

fn classify_response(
    head: Option<&Parts>,
    body: &[u8],
    endpoint: &Endpoint,
    leaf: &str,
) -> RetryDecision {
    let body = ErrorBody::read(head, body);
    let server = &endpoint.shown;
    let quoted = endpoint.quote(&body.message);
    let answered =
        head.map_or("reported an error".into(), |head| format!("answered {}", head.status));
    let colon = if quoted.is_empty() { "" } else { ": " };
    let message = format!("{server} {answered}{colon}{quoted}");
    let is_rate = body.status == 429 || body.has(RATE);

    let error = match body.status {
        300..=399 => {
            let target = endpoint.quote(header(head, "location").unwrap_or("another URL"));
            ProviderError::NotFound(format!(
                "{server} redirects to {target}; make that the base URL"
            ))
        }
        401 | 407 => ProviderError::Unauthorized(message),
        _ if body.status == 402 || body.code == "1113" || body.has(NO_MONEY) || body.has(DAILY) => {
            ProviderError::Quota(message)
        }
        _ if is_rate => match (body.number_after("limit"), body.number_after("requested")) {
            (Some(limit), Some(requested)) if requested > limit => ProviderError::Quota(format!(
                "the request has {requested} tokens and the account's rate limit is {limit}, \
                 so waiting cannot help: {message}"
            )),
            _ => return body.retry(head, ProviderError::Quota(message)),
        },
        _ if body.refuses_an_image() => ProviderError::ImageRefused { message },
        _ if body.is_too_large() => ProviderError::TooLarge { message },
        _ if body.is_overflow() => {
            let window_tokens = WINDOW_AFTER.iter().find_map(|words| body.number_after(words));
            ProviderError::Overflow { message, window_tokens }
        }
        _ if body.status == 403 || body.has(BAD_KEY) => ProviderError::Unauthorized(message),
        _ if body.has(&["tool_use_failed"]) => {
            return RetryDecision::retry(BAD_REPLY_RETRIES, ProviderError::Rejected(message));
        }
        _ if body.has(NO_MODEL) => ProviderError::NotFound(message),
        _ if matches!(body.status, 404 | 405) || body.has(&["unexpected endpoint"]) => {
            let hint = if body.has(&["model"]) { "" } else { path_hint(endpoint) };
            ProviderError::NotFound(format!("{server}{leaf} {answered}{hint}{colon}{quoted}"))
        }
        408 | 409 | 500.. => return body.retry(head, ProviderError::Unavailable(message)),
        _ if header(head, "x-should-retry") == Some("true") => {
            return body.retry(head, ProviderError::Unavailable(message));
        }
        _ => ProviderError::Rejected(message),
    };
    let is_objection = matches!(
        error,
        ProviderError::Rejected(_)
            | ProviderError::NotFound(_)
            | ProviderError::ImageRefused { .. }
    );
    RetryDecision {
        objection: if is_objection { body.all } else { String::new() },
        ..RetryDecision::permanent(error)
    }
}

/// An error, read loosely.
struct ErrorBody {
    status: u16,
    code: String,
    /// The part that is meant for people.
    message: String,
    /// All of it, in lower case.
    all: String,
}

impl ErrorBody {
    fn read(head: Option<&Parts>, body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        let json = parse(body).unwrap_or_default();
        let error = innermost(&json);
        let code = plain(&error["code"]);
        // Within a stream, the status that the error would have had is often its code.
        let implied = || match code.parse() {
            Ok(status @ 400..600) => status,
            _ if error["type"] == "invalid_request_error" => 400,
            _ => 500,
        };
        let message = Some(message_in(error)).filter(|message| !message.is_empty());
        Self {
            status: head.map_or_else(implied, |head| head.status.as_u16()),
            all: format!("{} {text}", message.as_deref().unwrap_or_default()).to_lowercase(),
            message: message.unwrap_or_else(|| text.into_owned()),
            code,
        }
    }

    fn has(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.all.contains(phrase))
    }

    fn is_overflow(&self) -> bool {
        let is_wordless = self.status == 400 && self.all.trim().is_empty();
        self.has(OVERFLOW) || self.code == "1261" || is_wordless
    }

    /// An overflow may count the tokens of images too, so it must speak of tokens to be one.
    fn is_about_tokens(&self) -> bool {
        self.has(OVERFLOW) && self.has(&["token", "context"]) && !self.names_bytes()
    }

    fn names_bytes(&self) -> bool {
        self.all.split(|c: char| !c.is_ascii_alphabetic()).any(|word| BYTE_UNITS.contains(&word))
    }

    fn is_too_large(&self) -> bool {
        let says_so = self.has(TOO_MANY_BYTES) || self.names_bytes();
        self.status == 413
            || (self.status < 500 && says_so && self.has(EXCESS) && !self.is_about_tokens())
    }

    /// Local servers answer 500 to an image that they cannot decode.
    fn refuses_an_image(&self) -> bool {
        let is_refusal = match self.status {
            400 | 413 | 415 | 422 => true,
            500 => self.has(&["decode", "load image", "process image", "invalid", "format"]),
            _ => false,
        };
        is_refusal && self.has(&["image"]) && !takes_no_images(&self.all) && !self.is_about_tokens()
    }

    /// The text that follows each occurrence of `words`, from its first letter or digit.
    fn after<'a>(&'a self, words: &'a str) -> impl Iterator<Item = &'a str> {
        let rests = self.all.match_indices(words).map(|(at, _)| &self.all[at + words.len()..]);
        rests.map(|rest| rest.trim_start_matches([' ', ':', '(', '"', '\\', '~']))
    }

    fn number_after(&self, words: &str) -> Option<u64> {
        self.after(words).find_map(|rest| {
            let number = rest.chars().take_while(|c| c.is_ascii_digit() || *c == ',');
            number.filter(char::is_ascii_digit).collect::<String>().parse().ok()
        })
    }

    fn retry(self, head: Option<&Parts>, error: ProviderError) -> RetryDecision {
        let in_words = || self.after("retrydelay").chain(self.after("try again in")).find_map(span);
        match stated_wait(head).or_else(in_words) {
            _ if header(head, "x-should-retry") == Some("false") => RetryDecision::permanent(error),
            Some(wait) if wait > WAIT_MAX => {
                RetryDecision::permanent(ProviderError::Quota(format!(
                    "{error} (it asks for a wait of {} minutes; resume after that)",
                    wait.as_secs().div_ceil(60)
                )))
            }
            wait => {
                // llama.cpp answers 500 to a request that it does not support.
                let objects = self.status == 500
                    && (self.has(&["not supported"]) || takes_no_images(&self.all));
                let objection = if objects { self.all } else { String::new() };
                RetryDecision { error, retries_max: u32::MAX, wait, objection }
            }
        }
    }
}

/// The error object, inside whatever wraps it.
fn innermost(json: &Value) -> &Value {
    let json = json.get(0).unwrap_or(json);
    let candidates = [&json["error"], &json["choices"][0]["error"]];
    candidates.into_iter().find(|error| !error.is_null()).unwrap_or(json)
}

fn message_in(error: &Value) -> String {
    match error {
        Value::Array(details) => details.iter().map(message_in).collect::<Vec<_>>().join("; "),
        Value::Object(fields) => {
            let keys = ["message", "detail", "msg"];
            let message = keys.iter().find_map(|key| fields.get(*key)).map(message_in);
            let place = error["loc"].as_array().and_then(|path| path.last()).map(plain);
            // A gateway keeps the words of the server behind it here, often as JSON in a string.
            let upstream = error["metadata"]["raw"].as_str().map(|raw| {
                let inner = parse(raw.as_bytes()).map(|json| message_in(innermost(&json)));
                inner.filter(|message| !message.is_empty()).unwrap_or_else(|| raw.to_owned())
            });
            let finish = error["choices"][0]["finish_reason"].as_str().map(str::to_owned);
            [place, message, upstream, finish].into_iter().flatten().collect::<Vec<_>>().join(": ")
        }
        other => plain(other),
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn header<'a>(head: Option<&'a Parts>, name: &str) -> Option<&'a str> {
    head?.headers.get(name)?.to_str().ok()
}

fn stated_wait(head: Option<&Parts>) -> Option<Duration> {
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(head, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(|| {
        let date = httpdate::parse_http_date(header(head, "retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

/// The length of time that `text` begins with, such as `4.77s`, `2m59s` or `20 seconds`.
fn span(mut text: &str) -> Option<Duration> {
    let mut seconds = None;
    while text.starts_with(|c: char| c.is_ascii_digit()) {
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let count: f64 = text[..text.len() - unit.len()].parse().ok()?;
        let unit = unit.trim_start();
        let units = [("ms", 0.001), ("milli", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
        let (_, each) = units.iter().find(|(name, _)| unit.starts_with(name))?;
        *seconds.get_or_insert(0.0) += count * each;
        text = unit.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    }
    Duration::try_from_secs_f64(seconds?).ok()
}
