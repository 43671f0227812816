//! A blocking client for Model Context Protocol servers. Nothing outside this module sees tokio.

mod client;
mod connection;
mod http;
mod server;
mod tool;

pub use client::{McpClient, McpError, McpReply, McpTool};
pub use server::McpServer;
pub(crate) use tool::{prefix, tools};

/// The largest message that a server may send.
const MESSAGE_BYTES_MAX: usize = 16 << 20;
