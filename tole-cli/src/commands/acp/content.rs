//! From the blocks of a prompt to a message.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value;
use tole::Input;
use url::Url;

use super::wire::{Answered, Fault};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Block {
    Text { text: String },
    Image { data: String, mime_type: String },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

pub(super) struct Message {
    pub(super) text: String,
    pub(super) input: Input,
}

impl Message {
    /// `is_typed` says that a person wrote it.
    pub(super) fn read(blocks: &Value, is_typed: bool) -> Answered<Self> {
        let blocks = Vec::<Block>::deserialize(blocks).map_err(Fault::invalid_params)?;
        let mut text = String::new();
        for block in &blocks {
            let words = match block {
                Block::Text { text } => text.clone(),
                Block::Image { .. } => continue,
                Block::ResourceLink { uri }
                | Block::Resource { resource: Resource { uri, .. } } => name(uri),
            };
            let is_apart = text.is_empty()
                || text.ends_with(char::is_whitespace)
                || words.starts_with(char::is_whitespace);
            text += if is_apart { "" } else { " " };
            text += &words;
        }
        if text.trim().is_empty()
            && !blocks.iter().any(|block| matches!(block, Block::Image { .. }))
        {
            return Err(Fault::invalid_params("the prompt is empty"));
        }
        let mut input = if is_typed { Input::typed(&text) } else { Input::scripted(&text) };
        for block in blocks {
            input = match block {
                Block::Text { .. } => input,
                Block::Image { data, mime_type } => input.image("image", mime_type, decode(&data)?),
                // The model can open a folder or a web page by its name.
                Block::ResourceLink { uri } => {
                    path(&uri).into_iter().filter(|path| path.is_file()).fold(input, Input::file)
                }
                Block::Resource { resource: Resource { uri, text: Some(text), .. } } => {
                    input.content(name(&uri), text.into_bytes())
                }
                Block::Resource { resource: Resource { uri, blob, .. } } => {
                    input.content(name(&uri), decode(&blob.unwrap_or_default())?)
                }
            };
        }
        Ok(Self { text, input })
    }
}

fn path(uri: &str) -> Option<std::path::PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

fn name(uri: &str) -> String {
    path(uri).map_or(uri.to_owned(), |path| path.to_string_lossy().into_owned())
}

fn decode(data: &str) -> Answered<Vec<u8>> {
    let bad = |error| Fault::invalid_params(format!("an attachment is not base64: {error}"));
    BASE64_STANDARD.decode(data).map_err(bad)
}
