//! A blocking client for Model Context Protocol servers. Nothing outside this module sees tokio.

mod catalog;
mod client;
mod connection;
mod credentials;
mod error;
mod expand;
mod find;
mod form;
mod handler;
mod http;
mod listing;
mod oauth;
mod pool;
mod reply;
mod schema;
mod server;
mod tool;
mod transport;

pub use catalog::McpCatalog;
pub use client::McpClient;
pub use error::McpError;
pub(crate) use form::Ask;
pub(crate) use listing::prefix;
pub use listing::{McpListing, McpPrompt, McpTool};
pub use oauth::LoginError;
pub use pool::McpPool;
pub(crate) use pool::offer;
pub use reply::{McpContent, McpReply};
pub use server::McpServer;
