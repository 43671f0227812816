//! One reader for each format.

mod blocks;
pub(crate) mod chatgpt;
pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod openai;
pub(crate) mod own;
pub(crate) mod pi;
