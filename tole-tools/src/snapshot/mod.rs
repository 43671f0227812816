//! What it takes to put the workspace back after a call.
//!
//! Before a command, a [`survey`] lists the files and finds those that git cannot give back, and a
//! [`capture`] copies them into the [`store`]. Afterwards [`compare`] lists the files again, and
//! the difference is kept as a [`changeset`]. [`tool`] does all that around a tool.
//!
//! No git program ever runs in the person's repository, so none of its filters, hooks or monitors
//! can. Its index is read directly, and its objects through a [`mirror`].

pub(crate) mod capture;
pub(crate) mod changeset;
mod compare;
mod expiry;
mod git_index;
mod ignores;
mod listing;
mod mirror;
pub(crate) mod name;
mod repository;
pub(crate) mod stat;
pub(crate) mod store;
mod survey;
pub(crate) mod tool;
mod walk;
