//! What a server answers: text, data and images, in its order.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use tole_core::{Image, Output};

use crate::document::image_type;

const IMAGES_MAX: usize = 8;

/// What a tool, a prompt or a resource gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpReply {
    /// The tool reports that it failed.
    pub is_error: bool,
    /// Its `structuredContent`.
    pub structured: Option<Value>,
    /// Its content blocks, as they were sent.
    pub blocks: Vec<Value>,
    /// Its `_meta`.
    pub meta: Option<Value>,
}

/// A reply as a model is shown it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpContent {
    /// The text, with a line in the place of each image.
    pub text: String,
    /// The images.
    pub images: Vec<Image>,
}

impl McpReply {
    /// Its text blocks.
    pub fn texts(&self) -> Vec<&str> {
        self.blocks.iter().filter_map(|block| block["text"].as_str()).collect()
    }

    /// All of it, for a model.
    pub fn content(&self) -> McpContent {
        let mut images = Vec::new();
        let mut lines: Vec<_> =
            self.blocks.iter().map(|block| describe(block, &mut images)).collect();
        // A server should repeat its data as text, and many only sum it up.
        let is_repeated = |data: &&Value| {
            let only = data
                .as_object()
                .filter(|fields| fields.len() == 1)
                .and_then(|fields| fields.values().next());
            self.texts().into_iter().any(|text| {
                let parsed = text.parse::<Value>().ok();
                parsed.as_ref() == Some(*data)
                    || only.is_some_and(|only| only == text || Some(only) == parsed.as_ref())
            })
        };
        lines
            .extend(self.structured.iter().filter(|data| !is_repeated(data)).map(Value::to_string));
        let text = if lines.is_empty() { "[No content.]".to_owned() } else { lines.join("\n") };
        McpContent { text, images }
    }

    pub(super) fn output(&self) -> Output {
        let McpContent { text, images } = self.content();
        let output = if self.is_error { Output::error(text) } else { Output::ok(text) };
        let numbered = images.into_iter().zip(1..);
        numbered
            .fold(output, |output, (image, number)| output.image(format!("image {number}"), image))
    }
}

fn describe(block: &Value, images: &mut Vec<Image>) -> String {
    let field = |holder: &Value, key: &str| holder[key].as_str().unwrap_or_default().to_owned();
    let resource = &block["resource"];
    let source = if resource.is_object() { resource } else { block };
    let body = match (source["text"].as_str(), source["data"].as_str().or(source["blob"].as_str()))
    {
        (Some(text), _) => text.to_owned(),
        (None, Some(data)) => {
            let bytes = BASE64_STANDARD.decode(data).unwrap_or_default();
            match (image_type(&bytes), tole_os::decode_text(&bytes)) {
                (Some(media_type), _) if images.len() < IMAGES_MAX => {
                    images.push(Image::new(media_type, bytes));
                    format!("[Image {} follows.]", images.len())
                }
                (None, Ok(text)) if resource.is_object() => text,
                _ => format!("[Content of type {} is left out.]", field(source, "mimeType")),
            }
        }
        (None, None) if block["uri"].is_string() => {
            let about = [field(block, "name"), field(block, "description")].join(" ");
            format!("[A link to {}] {}", field(block, "uri"), about.trim()).trim_end().to_owned()
        }
        (None, None) => format!("[Content of type {} is left out.]", block["type"]),
    };
    if resource.is_object() {
        format!("[The resource {}]\n{body}", field(resource, "uri"))
    } else {
        body
    }
}
