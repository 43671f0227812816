//! Making the built-in tools, and those of MCP servers.

#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "mcp")]
mod servers;
mod tools;

pub use tools::Toolbox;
