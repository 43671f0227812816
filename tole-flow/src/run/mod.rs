//! One walk through a pipeline, from its first wave to its result or to whatever stops it.

mod agent;
mod context;
mod external;
mod gate;
mod judge;
mod lanes;
mod loop_session;
mod remote;
mod resources;
mod step;
mod task;
mod values;
mod waves;

pub(crate) use context::{Deadline, StepContext, StepError, Unfinished};
pub(crate) use external::bind;
pub(crate) use gate::payload_schema;
pub(crate) use judge::parse_json;
pub(crate) use remote::Servers;
pub(crate) use resources::Resources;
pub(crate) use values::Values;
pub(crate) use waves::walk;
