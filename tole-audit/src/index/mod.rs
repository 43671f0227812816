//! The derived index: SQLite files that a reader brings up to date, and that can be deleted at any
//! time. `sql.db` copies the entries of stores that SQLite cannot read in place, and `search.db`
//! holds the words of all sessions. Neither is built before it is asked for.

mod check;
mod csv;
mod database;
mod erase;
mod functions;
mod handle;
mod overview;
mod read_tool;
mod refresh;
mod said;
mod search;
mod search_tool;
mod sql;
mod tables;
mod terms;
mod usage;
mod why;
mod words;

pub use csv::csv_line;
pub use handle::{Index, IndexEvent};
pub use overview::Overview;
pub use read_tool::ReadHistory;
pub use search::Hit;
pub use search_tool::SearchHistory;
pub use sql::{Query, Sql};
pub use usage::{UsageBy, UsageRow};
pub use why::Blame;
