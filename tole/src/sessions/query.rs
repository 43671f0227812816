//! SQL, search and token totals over all sessions.

use std::{
    collections::BTreeMap,
    io,
    path::{self, Path},
    sync::Arc,
    time::Duration,
};

use serde_json::{Map, Value};
use tole_audit::{
    Blame, Error as AuditError, Hit, Overview, Partial, Period, Price, ReadHistory, SearchHistory,
    UsageBy, UsageRow,
};
use tole_core::Tool;
use tole_tools::Memory;

use super::{handle::Sessions, kind::StoreKind};
use crate::error::Error;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Takes the answer of [`Sessions::sql`], a row at a time.
pub trait RowSink {
    /// Comes once, before any row. A name that repeats gets a number, as in `seq:2`.
    fn columns(&mut self, names: &[String]) -> io::Result<()>;

    /// A blob comes as hex digits.
    fn row(&mut self, cells: Vec<Value>) -> io::Result<()>;
}

#[derive(Default)]
struct Objects {
    names: Vec<String>,
    rows: Vec<Map<String, Value>>,
}

impl RowSink for Objects {
    fn columns(&mut self, names: &[String]) -> io::Result<()> {
        self.names = names.to_vec();
        Ok(())
    }

    fn row(&mut self, cells: Vec<Value>) -> io::Result<()> {
        self.rows.push(self.names.iter().cloned().zip(cells).collect());
        Ok(())
    }
}

impl Sessions {
    /// The whole answer to a read-only query, with an object for each row. It fails if a part of the
    /// record cannot be read, or after a minute.
    pub fn query(&self, sql: &str) -> Result<Vec<Map<String, Value>>, Error> {
        let mut objects = Objects::default();
        self.sql(sql, TIME_LIMIT, &mut objects)?.whole()?;
        Ok(objects.rows)
    }

    /// Runs one read-only query over all sessions, in SQLite's dialect. If the server is the chosen
    /// store, it runs there, in PostgreSQL's dialect and on its sessions alone.
    pub fn sql(
        &self,
        sql: &str,
        time_limit: Duration,
        sink: &mut dyn RowSink,
    ) -> Result<Partial<()>, Error> {
        self.prepare_query()?;
        #[cfg(feature = "postgres")]
        if let Some(server) = self.chosen_server() {
            let explain = |error| from_server(error, time_limit);
            let rows = server.sql(sql, time_limit).map_err(explain)?;
            sink.columns(rows.columns()).map_err(AuditError::Output)?;
            for row in rows {
                sink.row(row.map_err(explain)?).map_err(AuditError::Output)?;
            }
            return Ok(Partial::default());
        }
        let mut has_begun = false;
        let mut answered = self.run(sql, time_limit, sink, &mut has_begun);
        if matches!(answered, Err(AuditError::DamagedPage)) && !has_begun {
            answered = self.run(sql, time_limit, sink, &mut has_begun);
        }
        let missing = match answered {
            Err(AuditError::Incomplete(missing)) => missing,
            answered => answered.map(|()| Vec::new())?,
        };
        Ok(self.with_unavailable(Partial { found: (), missing }))
    }

    /// The sink hears nothing before the first row, so that a query can be run again until then.
    fn run(
        &self,
        sql: &str,
        time_limit: Duration,
        sink: &mut dyn RowSink,
        has_begun: &mut bool,
    ) -> Result<(), AuditError> {
        let views = self.home.index().sql()?.time_limit(time_limit);
        let query = views.query(sql)?;
        let names = query.columns();
        let answered = query.each_row(|cells| {
            if !std::mem::replace(has_begun, true) {
                sink.columns(&names)?;
            }
            sink.row(cells)
        });
        if !*has_begun && matches!(answered, Ok(()) | Err(AuditError::Incomplete(_))) {
            sink.columns(&names)?;
        }
        answered
    }

    /// [`search_in`](Self::search_in) all time.
    pub fn search(&self, text: &str, limit: usize) -> Result<Partial<Vec<Hit>>, Error> {
        self.search_in(text, &Period::default(), limit)
    }

    /// Finds at most `limit` messages, calls and results that hold the words of `text`, the best
    /// first, as [`tole_audit::Index::search_in`] describes.
    pub fn search_in(
        &self,
        text: &str,
        period: &Period,
        limit: usize,
    ) -> Result<Partial<Vec<Hit>>, Error> {
        self.prepare_query()?;
        Ok(self.with_unavailable(self.home.index().search_in(text, period, limit)?))
    }

    /// Adds up tokens and their cost. A request costs what its server reported, or else what
    /// `prices` says of its model.
    pub fn usage(
        &self,
        by: UsageBy,
        period: &Period,
        prices: &BTreeMap<String, Price>,
    ) -> Result<Partial<Vec<UsageRow>>, Error> {
        self.prepare_query()?;
        let add_up = || self.home.index().sql()?.usage(by, period, prices);
        let rows = match add_up() {
            Err(AuditError::DamagedPage) => add_up(),
            rows => rows,
        };
        Ok(self.with_unavailable(rows?))
    }

    /// What needs a look, what it cost and what was done, over all sessions of a period.
    pub fn overview(
        &self,
        period: &Period,
        prices: &BTreeMap<String, Price>,
    ) -> Result<Partial<Overview>, Error> {
        self.prepare_query()?;
        Ok(self.with_unavailable(self.home.index().overview(period, prices)?))
    }

    /// The calls that changed a file, newest first. The file need not exist any more.
    pub fn why(&self, path: &Path) -> Result<Partial<Vec<Blame>>, Error> {
        self.prepare_query()?;
        let path = path::absolute(path).map_err(Error::io(format!("find {}", path.display())))?;
        // The record has real paths, so links are followed as far as the path still exists.
        let real = |start: &Path| {
            let mut real = dunce::canonicalize(start).ok()?;
            real.extend(path.strip_prefix(start).ok()?);
            Some(real)
        };
        let real = path.ancestors().find_map(real).unwrap_or(path.clone());
        Ok(self.with_unavailable(self.home.index().why(&real)?))
    }

    /// The tools `search_history` and `read_history`, which let a model recall all sessions and the
    /// facts that are left out of its prompt.
    pub fn recall_tools(&self) -> [Arc<dyn Tool>; 2] {
        let memory = Memory::new(&self.home.folder);
        let facts = move || memory.text().unwrap_or_default().lines().map(str::to_owned).collect();
        let search = SearchHistory::new(&self.home.folder, self.home.stores.clone()).facts(facts);
        [Arc::new(search), Arc::new(ReadHistory::new(self.home.stores.clone()))]
    }

    /// A query that is meant for the server must not be answered from the local stores.
    fn prepare_query(&self) -> Result<(), AuditError> {
        self.home.recover();
        if self.chosen == Some(StoreKind::Postgres) && self.view(StoreKind::Postgres).is_err() {
            return Err(AuditError::Incomplete(self.unavailable()));
        }
        Ok(())
    }

    fn with_unavailable<T>(&self, mut answer: Partial<T>) -> Partial<T> {
        answer.missing.extend(self.unavailable());
        answer
    }

    #[cfg(feature = "postgres")]
    fn chosen_server(&self) -> Option<&tole_store_postgres::PostgresStore> {
        self.server.as_ref().filter(|_| self.chosen == Some(StoreKind::Postgres))
    }
}

#[cfg(feature = "postgres")]
fn from_server(error: tole_store_postgres::QueryError, time_limit: Duration) -> AuditError {
    use tole_store_postgres::QueryError;
    match error {
        QueryError::Storage(error) => error.into(),
        QueryError::TimeLimit => AuditError::TimeLimit(time_limit),
        refusal => AuditError::Query(refusal.to_string()),
    }
}
