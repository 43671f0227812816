//! The part of a session that a model is sent, rebuilt from the record.

mod history;
mod messages;
mod render;
mod size;
mod transcript;

pub(crate) use messages::Window;
pub(crate) use render::{images_in, leave_out_images};
pub(crate) use size::{bytes_in, tokens_in};
pub(crate) use transcript::Transcript;
