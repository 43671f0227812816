//! Layered settings: see [`Settings`].

pub(crate) mod environment;
pub(crate) mod error;
mod file;
mod folders;
pub(crate) mod layer;
mod model;
pub(crate) mod resolved;

pub use environment::Environment;
pub use error::SettingsError;
pub use folders::Folders;
pub use layer::Layer;
pub use resolved::{Settings, Source};
pub use tole_audit::Price;
