//! Reminders, and prompts and flows that run while nobody is there: see [`Schedules`].
//!
//! A schedule is a session, whose entries are its definition, its changes and its due times. There
//! is no daemon: anything may call [`Schedules::tick`] at any moment, twice at once.

mod advance;
mod agenda;
mod book;
pub(crate) mod definition;
mod deliver;
pub(crate) mod error;
mod gaps;
pub(crate) mod handle;
pub(crate) mod inbox;
mod manage;
mod moment;
mod progress;
mod receipt;
mod rights;
mod run;
pub(crate) mod standing;
mod tick;
mod timetable;
pub(crate) mod tool;

pub use definition::{Schedule, Task};
pub use error::ScheduleError;
pub use handle::Schedules;
pub use inbox::InboxItem;
pub use manage::ScheduleInfo;
pub use moment::parse_duration;
pub use standing::{OccurrenceStatus, ScheduleState};
pub use timetable::{Timetable, When};
