//! Undoing, redoing and showing what a turn did to files.
//!
//! [`history`] finds the turn in the record, [`judge`] holds its changes against the files as they
//! are, and [`restore`] puts them back.

mod copies;
mod diff;
mod history;
mod judge;
mod plan;
mod report;
mod restore;

pub use diff::{FileDiff, TurnDiff};
pub use plan::Undo;
pub use report::{ChangedTurn, SpareCause, UndoAction, UndoError, UndoFile, Undone};
