//! What a server's `finish_reason` says about a reply. A reason that is not listed is a normal end.

/// The words in which a [`Reply`](tole_core::Reply) records a truncated, filtered or refused reply.
pub(crate) const LENGTH: &str = "length";
pub(crate) const CONTENT_FILTER: &str = "content_filter";
pub(crate) const REFUSAL: &str = "refusal";

const OUTPUT_LIMIT: &[&str] =
    &["length", "max_token", "max_output", "max_completion", "token_limit"];
const FILTERED: &[&str] = &[
    "filter",
    "safety",
    "recitation",
    "blocklist",
    "blocked",
    "prohibited",
    "spii",
    "sensitive",
    "guardrail",
    "moderation",
    "toxic",
    "language",
];
const ABORTED: &[&str] = &[
    "abort",
    "cancel",
    "error",
    "fail",
    "insufficient",
    "incomplete",
    "interrupt",
    "malformed",
    "unexpected",
    "too_many",
    "timeout",
    "timed_out",
    "time_limit",
    "overload",
    "pause",
    "repetition",
    "missing",
    "other",
];

fn has(reason: &str, parts: &[&str]) -> bool {
    let reason = reason.to_lowercase();
    parts.iter().any(|part| reason.contains(part))
}

/// The reason as the record keeps it.
pub(crate) fn normalize(reason: &str) -> &str {
    match reason {
        // Gemini says `function_call_filter: MALFORMED_FUNCTION_CALL`, which is no content filter.
        _ if has(reason, &["malformed"]) => reason,
        _ if has(reason, OUTPUT_LIMIT) => LENGTH,
        _ if has(reason, FILTERED) => CONTENT_FILTER,
        _ if has(reason, &["refus"]) => REFUSAL,
        _ => reason,
    }
}

/// Whether the server gave up on the reply, so that another attempt may succeed.
pub(crate) fn is_aborted(reason: &str) -> bool {
    has(normalize(reason), ABORTED)
}

/// Whether the reply is anything but whole.
pub(crate) fn is_abnormal(reason: &str) -> bool {
    matches!(normalize(reason), LENGTH | CONTENT_FILTER | REFUSAL) || is_aborted(reason)
}
