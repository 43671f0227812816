//! Lenient reading of the JSON that servers send.

use serde_json::Value;

pub(crate) fn parse(json: &[u8]) -> Option<Value> {
    serde_json::from_str(&String::from_utf8_lossy(json)).ok()
}
