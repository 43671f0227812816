//! What must hold after every round. A new invariant is a row of [`INVARIANTS`] and a function.

mod effects;
mod evidence;
mod exits;
mod queries;
mod record;
mod schedules;
mod storage;

pub(crate) use evidence::Evidence;
pub(crate) use storage::copy_database;

use crate::error::Result;

/// Checks one invariant.
type Check = fn(&Evidence<'_>) -> Result;

/// Each invariant, under the name that a violation is reported by.
pub(crate) const INVARIANTS: &[(&str, Check)] = &[
    ("nothing is lost", record::nothing_is_lost),
    ("an acknowledged message is there once", record::acknowledged_messages_are_there_once),
    ("a session has one store and its own name", record::sessions_are_unique),
    ("the model is sent the whole conversation", record::requests_are_whole),
    ("no effect happens twice", effects::no_effect_happens_twice),
    ("effects and the record agree", effects::effects_are_recorded),
    ("an unknown outcome stops writes", effects::unknown_outcomes_stop_writes),
    ("files change only as recorded", effects::files_change_as_recorded),
    ("each due time has one row", schedules::each_due_time_has_one_row),
    ("exit 0 was true", exits::success_was_true),
    ("a command fails only for a reason", exits::failures_have_a_reason),
    ("erased text is nowhere", storage::erased_text_is_nowhere),
    ("the secret is nowhere", storage::the_secret_is_nowhere),
    ("a copy of tole.db is whole", storage::the_database_copy_is_whole),
    ("queries agree with the logs", queries::queries_agree_with_the_logs),
];
