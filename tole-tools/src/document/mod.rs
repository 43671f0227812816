//! PDF files, Word documents and spreadsheets as text, and telling them from images.

mod docx;
mod error;
mod extract;
mod kind;
mod lines;
mod numbering;
mod office;
mod pdf;
mod sheet;
mod xml;

pub use error::DocumentError;
pub use extract::first_page;
pub(crate) use extract::{Place, document_page};
pub(crate) use kind::IMAGE_BYTES_MAX;
pub use kind::{DocumentKind, image_type};
