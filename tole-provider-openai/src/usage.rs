//! Every token that a server bills, from the many ways in which servers report them.

use serde_json::Value;
use tole_core::Usage;

/// xAI gives a cost in ten-billionths of a dollar.
const TICKS_PER_DOLLAR: f64 = 1e10;

pub(crate) fn read(raw: Value) -> Usage {
    let count = |pointers: &[&str]| {
        pointers.iter().filter_map(|pointer| raw.pointer(pointer)?.as_u64()).max().unwrap_or(0)
    };
    let cached = count(&[
        "/prompt_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
        "/cache_read_input_tokens",
    ]);
    let written = count(&[
        "/prompt_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_creation_tokens",
        "/cache_creation_input_tokens",
    ]);
    // Gateways to Anthropic may count the cache beside the prompt, and not within it.
    let mut input = count(&["/prompt_tokens"]);
    if input < cached.saturating_add(written) {
        input =
            input.saturating_add(written).saturating_add(if input < cached { cached } else { 0 });
    }
    // Gemini and xAI count reasoning beside the completion, and only the total shows that.
    let reasoning = count(&["/completion_tokens_details/reasoning_tokens", "/reasoning_tokens"]);
    let completion = count(&["/completion_tokens"]);
    let unlisted = count(&["/total_tokens"]).saturating_sub(input).saturating_sub(completion);
    let beside = unlisted.max(if reasoning > completion { reasoning } else { 0 });

    let mut usage = Usage::new(input, completion.saturating_add(beside));
    usage.cached_tokens = cached;
    usage.cache_write_tokens = written;
    usage.reasoning_tokens = if reasoning > 0 { reasoning } else { beside };
    usage.cost = cost(&raw);
    usage.raw = Some(raw);
    usage
}

/// With the user's own key for the provider, OpenRouter's `cost` is only its fee.
fn cost(raw: &Value) -> Option<f64> {
    let Some(cost) = raw["cost"].as_f64().or(raw["cost"]["total_cost"].as_f64()) else {
        return Some(raw["cost_in_usd_ticks"].as_f64()? / TICKS_PER_DOLLAR);
    };
    let upstream = raw["cost_details"]["upstream_inference_cost"].as_f64().unwrap_or(0.0);
    let is_own_key = raw["is_byok"].as_bool().unwrap_or(cost < upstream);
    Some(if is_own_key || cost == 0.0 { cost + upstream } else { cost })
}
