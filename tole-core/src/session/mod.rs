//! The driver: it commits, then acts, and the action's outcome is the next thing to commit.
//!
//! A [`Session`] is made of parts that borrow apart: the journal (the way to the store), the host
//! (events, cancelling, steering), the gate and the model.

mod answer;
mod authorize;
mod builder;
mod calls;
mod fold;
mod handle;
mod host;
mod journal;
mod limits;
mod model;
mod open_call;
mod past_calls;
mod request;
mod surroundings;
mod turn;

pub use builder::SessionBuilder;
pub use handle::Session;
pub use limits::Limits;
pub use open_call::OpenCall;
