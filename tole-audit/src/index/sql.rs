//! Running a query that a person typed, so that it can only read.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::{
    Connection, ErrorCode, Statement,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    types::ValueRef,
};
use serde_json::Value;

use super::{
    database::{self, SQL_FILE},
    handle::Index,
};
use crate::error::Error;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const QUERY_BYTES_MAX: i32 = 1 << 20;
/// Room for the largest payload, which the views respell before they read it.
const VALUE_BYTES_MAX: i32 = 256 << 20;
const STEPS_PER_CHECK: i32 = 1000;
const PRAGMAS: &[&str] = &["table_info", "table_xinfo", "table_list", "index_list", "index_info"];
const READ_ONLY: &str =
    "a query can only read: it cannot write, attach, change a setting or see `blobs`";

/// The audit views of all sessions, open to read. [`Index::sql`] makes one.
pub struct Sql {
    db: Connection,
    /// Comes after `db`, so that the stores are closed last.
    index: Index,
    missing: Missing,
    time_limit: Duration,
    deadline: Arc<Mutex<Instant>>,
}

/// What the views leave out, as sentences.
pub(super) struct Missing {
    pub(super) sessions: Vec<String>,
    /// These concern only a query of the view `removals`.
    pub(super) removals: Vec<String>,
}

/// A query that SQLite has accepted, and that has not run yet.
pub struct Query<'a> {
    sql: &'a Sql,
    statement: Statement<'a>,
    missing: Vec<String>,
}

impl Sql {
    /// The tables and views that are meant to be queried.
    pub const NAMES: &[&str] = tole_migrations::sqlite::AUDIT_NAMES;

    /// `db` is read-only already. That alone would still allow ATTACH, VACUUM INTO and TEMP tables.
    pub(super) fn new(
        mut db: Connection,
        index: Index,
        missing: Missing,
    ) -> rusqlite::Result<Self> {
        super::functions::add(&db)?;
        db.execute_batch("PRAGMA query_only = ON")?;
        // Otherwise a misspelt name in double quotes is taken for a string, and matches nothing.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        db.set_limit(Limit::SQLITE_LIMIT_SQL_LENGTH, QUERY_BYTES_MAX)?;
        db.set_limit(Limit::SQLITE_LIMIT_LENGTH, VALUE_BYTES_MAX)?;
        db.authorizer(Some(authorize))?;
        let deadline = Arc::new(Mutex::new(Instant::now()));
        let due = deadline.clone();
        let cancel = index.cancel.clone();
        let is_over = move || cancel.is_cancelled() || Instant::now() > *due.lock();
        db.progress_handler(STEPS_PER_CHECK, Some(is_over))?;
        Ok(Self { db, index, missing, time_limit: TIME_LIMIT, deadline })
    }

    /// How long a query may work, the time that its visitor takes aside; a minute by default.
    #[must_use]
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit: time_limit.min(Duration::from_secs(u32::MAX.into())), ..self }
    }

    /// Checks one statement.
    pub fn query(&self, text: &str) -> Result<Query<'_>, Error> {
        self.allow(self.time_limit);
        let statement = self.db.prepare(text).map_err(|error| self.explain(error))?;
        if !statement.readonly() {
            return Err(Error::Query(READ_ONLY.into()));
        }
        let mut missing = self.missing.sessions.clone();
        if text.to_ascii_lowercase().contains("removals") {
            missing.extend_from_slice(&self.missing.removals);
        }
        Ok(Query { sql: self, statement, missing })
    }

    fn allow(&self, time: Duration) -> Instant {
        let deadline = Instant::now() + time;
        *self.deadline.lock() = deadline;
        deadline
    }

    fn explain(&self, error: rusqlite::Error) -> Error {
        use rusqlite::Error::{Empty, InvalidParameterCount, MultipleStatement, SqlInputError};
        let code = match &error {
            SqlInputError { error, .. } => Some(error.code),
            other => other.sqlite_error_code(),
        };
        Error::Query(match (code, error) {
            (Some(ErrorCode::OperationInterrupted), _) if self.index.cancel.is_cancelled() => {
                return Error::Cancelled;
            }
            (Some(ErrorCode::OperationInterrupted), _) => return Error::TimeLimit(self.time_limit),
            (_, error) if database::is_damage(&error) => {
                database::mark_damaged(&self.index.folder.join(SQL_FILE));
                return Error::DamagedPage;
            }
            (Some(ErrorCode::AuthorizationForStatementDenied | ErrorCode::ReadOnly), _) => {
                READ_ONLY.into()
            }
            (Some(ErrorCode::TooBig), _) => format!(
                "too big: a query may take {} MiB, and a value {} MiB",
                QUERY_BYTES_MAX >> 20,
                VALUE_BYTES_MAX >> 20
            ),
            (_, Empty) => "the query is empty".into(),
            (_, MultipleStatement) => "give one statement at a time".into(),
            (_, InvalidParameterCount(..)) => "a query takes no parameters".into(),
            (_, SqlInputError { msg, .. }) => msg,
            (_, error) => error.to_string(),
        })
    }
}

impl Query<'_> {
    /// The names of its columns. One that repeats gets a number, as in `seq:2`.
    pub fn columns(&self) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for name in self.statement.column_names() {
            let numbered = (2..).map(|n| format!("{name}:{n}"));
            let free = [name.to_owned()].into_iter().chain(numbered).find(|n| !names.contains(n));
            names.extend(free);
        }
        names
    }

    /// Runs it, a row at a time. A blob comes as hex digits.
    ///
    /// If a part of the record could not be read, this visits the rows of the rest and then returns
    /// [`Error::Incomplete`].
    pub fn each_row(
        mut self,
        mut visit: impl FnMut(Vec<Value>) -> io::Result<()>,
    ) -> Result<(), Error> {
        let sql = self.sql;
        let width = self.statement.column_count();
        let mut rows = self.statement.query([]).map_err(|error| sql.explain(error))?;
        let mut deadline = sql.allow(sql.time_limit);
        while let Some(row) = rows.next().map_err(|error| sql.explain(error))? {
            let left = deadline.saturating_duration_since(Instant::now());
            let cells = (0..width).map(|i| row.get_ref(i).map(cell)).collect::<Result<_, _>>();
            visit(cells.map_err(|error| sql.explain(error))?)?;
            deadline = sql.allow(left);
        }
        if self.missing.is_empty() { Ok(()) } else { Err(Error::Incomplete(self.missing)) }
    }
}

/// `text` as a string in SQL.
pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn authorize(context: AuthContext<'_>) -> Authorization {
    let allowed = match context.action {
        // It holds exact copies of files, which may have keys in them.
        AuthAction::Read { table_name: "blobs", .. } => false,
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
        AuthAction::Function { function_name } => {
            !matches!(function_name, "load_extension" | "fts3_tokenizer")
        }
        AuthAction::Pragma { pragma_name, .. } => {
            PRAGMAS.iter().any(|known| known.eq_ignore_ascii_case(pragma_name))
        }
        _ => false,
    };
    if allowed { Authorization::Allow } else { Authorization::Deny }
}

fn cell(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) if number.is_finite() => number.into(),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    }
}
