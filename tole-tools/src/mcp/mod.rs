//! A blocking client for Model Context Protocol servers. Nothing outside this module sees tokio.

mod client;
mod connection;
mod error;
mod http;
mod server;
mod tool;

pub use client::{McpClient, McpReply, McpTool};
pub use error::McpError;
pub use server::McpServer;
pub(crate) use tool::{prefix, tools};
