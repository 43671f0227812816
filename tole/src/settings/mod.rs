//! Layered settings: see [`Settings`].

pub(crate) mod environment;
pub(crate) mod error;
mod file;
mod folders;
pub(crate) mod layer;
#[cfg(feature = "mcp")]
mod mcp;
mod model;
pub(crate) mod resolved;

pub use environment::Environment;
pub use error::SettingsError;
pub use folders::Folders;
pub use layer::{Layer, NodeSettings};
#[cfg(feature = "mcp")]
pub use mcp::ImportedServers;
pub use resolved::{Settings, Source};
pub use tole_audit::Price;
