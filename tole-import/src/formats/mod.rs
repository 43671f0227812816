//! One reader for each format.

mod blocks;
pub(crate) mod chatgpt;
pub(crate) mod claude;
pub(crate) mod claude_ai;
pub(crate) mod codex;
mod conversations;
pub(crate) mod gemini;
pub(crate) mod llm;
pub(crate) mod openai;
pub(crate) mod opencode;
pub(crate) mod own;
pub(crate) mod pi;
