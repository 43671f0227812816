//! SQL on the server.

use std::{io, time::Duration, vec};

use postgres::{SimpleQueryMessage, SimpleQueryRow, error::SqlState, types::Type};
use serde_json::Value;
use tole_core::StorageError;

use crate::{
    PostgresStore,
    connection::Connection,
    error::{ServerError, to_io},
};

/// Why a query gave no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// It ran into its time limit.
    #[error("the query was stopped at its time limit")]
    TimeLimit,
    /// It is wrong, or would write.
    #[error("{0}")]
    Refused(String),
    /// The database could not be reached or read.
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// The rows of a query, fetched as they are needed. Ends after the first error.
///
/// Numbers and truth values come as such, and every other type as PostgreSQL prints it.
pub struct Query {
    store: PostgresStore,
    /// It is closed afterwards and never reused, since a query can change its settings.
    connection: Option<Connection>,
    columns: Vec<String>,
    types: Vec<Type>,
    page: vec::IntoIter<Vec<Value>>,
}

impl PostgresStore {
    /// Starts one `SELECT` in a read-only transaction. It can still call any function that the
    /// URL's role may, so run other people's queries as a role that can only read.
    ///
    /// `time_limit` holds for each fetch of a few hundred rows.
    pub fn sql(&self, query: &str, time_limit: Duration) -> Result<Query, QueryError> {
        let (mut connection, _) = self.0.take()?;
        let mut start = || {
            begin(&mut connection, time_limit)?;
            let statement = connection.client.prepare(query)?;
            if statement.columns().is_empty() || !statement.params().is_empty() {
                return Err(io::Error::other("give one SELECT, without parameters").into());
            }
            // A cursor takes nothing but a query.
            connection
                .client
                .execute(&format!("DECLARE answer NO SCROLL CURSOR FOR {query}"), &[])?;
            Ok(statement)
        };
        let statement = start().map_err(|error| self.explain(error))?;
        let mut columns = Vec::new();
        for name in statement.columns().iter().map(|column| column.name()) {
            let numbered = (2..).map(|n| format!("{name}:{n}"));
            let free = [name.to_owned()].into_iter().chain(numbered).find(|n| !columns.contains(n));
            columns.extend(free);
        }
        let types = statement.columns().iter().map(|column| column.type_().clone()).collect();
        Ok(Query {
            store: self.clone(),
            connection: Some(connection),
            columns,
            types,
            page: vec![].into_iter(),
        })
    }

    fn explain(&self, error: ServerError) -> QueryError {
        match error {
            error if error.is_disconnect() => error.on("read", self.place()).into(),
            ServerError::Postgres(error) if error.code() == Some(&SqlState::QUERY_CANCELED) => {
                QueryError::TimeLimit
            }
            ServerError::Postgres(error) => QueryError::Refused(to_io(error).to_string()),
            other => QueryError::Refused(other.to_string()),
        }
    }
}

fn begin(connection: &mut Connection, time_limit: Duration) -> Result<(), ServerError> {
    let ms = time_limit.as_millis().clamp(1, i32::MAX as u128);
    connection.run(&format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {ms}"))
}

impl Query {
    /// The names of its columns. One that repeats gets a number, as in `seq:2`.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    fn decode(&self, row: &SimpleQueryRow) -> Vec<Value> {
        let cell = |(column, kind): (usize, &Type)| match (row.try_get(column).ok().flatten(), kind)
        {
            (None, _) => Value::Null,
            (Some(text), &Type::BOOL) => (text == "t").into(),
            (
                Some(text),
                &Type::INT2
                | &Type::INT4
                | &Type::INT8
                | &Type::FLOAT4
                | &Type::FLOAT8
                | &Type::NUMERIC,
            ) => text.parse().map_or_else(|_| text.into(), Value::Number),
            (Some(text), _) => text.into(),
        };
        self.types.iter().enumerate().map(cell).collect()
    }
}

impl Iterator for Query {
    type Item = Result<Vec<Value>, QueryError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(row) = self.page.next() {
            return Some(Ok(row));
        }
        let mut connection = self.connection.take()?;
        let messages = match connection.client.simple_query("FETCH 256 FROM answer") {
            Ok(messages) => messages,
            Err(error) => return Some(Err(self.store.explain(error.into()))),
        };
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(self.decode(row)),
            _ => None,
        });
        self.page = rows.collect::<Vec<_>>().into_iter();
        let row = self.page.next()?;
        self.connection = Some(connection);
        Some(Ok(row))
    }
}
