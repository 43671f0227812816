//! Where a reply came from: the model that answered, the server's ids, and the pages that it cites.

use serde_json::Value;
use tole_core::{Reply, payload::Citation, text::headline};

const CITATIONS_MAX: usize = 100;
const NAME_CHARS_MAX: usize = 200;
const URL_BYTES_MAX: usize = 8192;

#[derive(Default)]
pub(crate) struct Provenance {
    /// The header `x-request-id`.
    pub(crate) request_id: Option<String>,
    response_id: Option<String>,
    served_by: Option<String>,
    citations: Vec<Citation>,
}

impl Provenance {
    pub(crate) fn add(&mut self, chunk: &Value) {
        for (kept, key) in [(&mut self.response_id, "id"), (&mut self.served_by, "model")] {
            if kept.is_none() {
                let given = chunk[key].as_str().filter(|text| !text.is_empty());
                *kept = given.map(|text| headline(text, NAME_CHARS_MAX));
            }
        }
        // Perplexity lists them beside the choices, and others as annotations of the message.
        let choice = &chunk["choices"][0];
        let lists = [
            &chunk["search_results"],
            &chunk["citations"],
            &choice["delta"]["annotations"],
            &choice["message"]["annotations"],
        ];
        for item in lists.into_iter().filter_map(Value::as_array).flatten() {
            let source = item.get("url_citation").unwrap_or(item);
            let Some(url) = source.as_str().or(source["url"].as_str()) else { continue };
            let has_room = self.citations.len() < CITATIONS_MAX && url.len() <= URL_BYTES_MAX;
            if has_room && self.citations.iter().all(|known| known.url != url) {
                let title = source["title"].as_str().map(|title| headline(title, NAME_CHARS_MAX));
                self.citations.push(Citation::new(url, title));
            }
        }
    }

    pub(crate) fn apply_to(self, reply: &mut Reply) {
        reply.request_id = self.request_id;
        reply.response_id = self.response_id;
        reply.served_by = self.served_by;
        reply.citations = self.citations;
    }
}
