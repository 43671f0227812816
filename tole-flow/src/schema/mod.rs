//! JSON Schemas: checking a value against one, fitting a value to one, and making one from the
//! type text of an `output`.

mod declared;
mod fit;
mod validate;

pub(crate) use declared::{member_schema, output_schema, wrapped_output_schema};
pub(crate) use fit::{Absent, fit};
pub(crate) use validate::{properties, required, validate};
