use std::num::NonZero;

use crate::{failure::Result, host::Host};

/// Ask all sessions a read-only SQL query
#[derive(clap::Args)]
#[command(after_help = "Views: sessions, entries, messages, tool_calls, approvals, usage, \
unapproved_destructive, removals.

Examples:
  tole sql 'SELECT at, tool, decided_by, status FROM tool_calls'
  tole sql --csv 'SELECT * FROM usage' > usage.csv
  tole sql 'PRAGMA table_info(tool_calls)'")]
pub(crate) struct Args {
    /// One SQLite statement
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// Print an array of objects
    #[arg(long)]
    json: bool,
    /// Print CSV with a header
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Stop the query after this long [default: 60]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZero<u32>>,
}

#[cfg(not(feature = "sqlite"))]
impl Args {
    pub(crate) fn run(self, _: &Host) -> Result {
        Err(crate::stores::not_built("sqlite", "`tole sql`"))
    }
}

#[cfg(feature = "sqlite")]
mod built {
    use std::{
        io::{self, BufWriter, Seek, Write},
        time::Duration,
    };

    use serde_json::{Map, Value};
    use tole_audit::{Error, Query, Sql, csv_line};
    use tole_terminal::{Style, safe};

    use super::{
        super::{
            buffered, index,
            table::{Cell, Table},
        },
        Args, Host, Result,
    };
    use crate::failure::{Exit, Failure};

    const JSON_IN_MEMORY_BYTES_MAX: usize = 8 << 20;

    impl Args {
        pub(crate) fn run(self, host: &Host) -> Result {
            let mut sql = index::of(host).sql()?;
            if let Some(seconds) = self.timeout {
                sql = sql.time_limit(Duration::from_secs(seconds.get().into()));
            }
            let print = match self {
                Self { json: true, .. } => json,
                Self { csv: true, .. } => csv,
                _ => table,
            };
            match sql.query(&self.query).and_then(print) {
                Ok(()) => Ok(Exit::Done),
                Err(Error::Query(message)) => Err(Failure::new(message).hints(hints(&self.query))),
                Err(error) => Err(error.into()),
            }
        }
    }

    fn hints(query: &str) -> Vec<String> {
        let views = Sql::NAMES.join(", ");
        let mut hints = vec![format!(
            "the views are {views}; `tole sql 'PRAGMA table_info(VIEW)'` lists the columns"
        )];
        if query.contains(['\u{a0}', '‘', '’', '“', '”']) {
            hints.push("SQL needs plain spaces and quotes, and the query has typeset ones".into());
        }
        hints
    }

    /// A query can fail at any row, and the output must still be one JSON value. So nothing is
    /// printed before its end.
    fn json(query: Query<'_>) -> std::result::Result<(), Error> {
        let mut spool = BufWriter::new(tempfile::spooled_tempfile(JSON_IN_MEMORY_BYTES_MAX));
        let (columns, mut separator) = (query.columns(), "");
        write!(spool, "[")?;
        query.each_row(|row| {
            write!(spool, "{}", std::mem::replace(&mut separator, ","))?;
            let object: Map<_, _> = columns.iter().cloned().zip(row).collect();
            Ok(serde_json::to_writer(&mut spool, &object)?)
        })?;
        writeln!(spool, "]")?;
        spool.rewind()?;
        io::copy(spool.get_mut(), &mut io::stdout())?;
        Ok(())
    }

    fn csv(query: Query<'_>) -> std::result::Result<(), Error> {
        let (mut out, on_terminal) = (buffered(), Style::stdout().width().is_some());
        let mut print = |row: Vec<Value>| {
            let line = csv_line(&row);
            writeln!(out, "{}", if on_terminal { safe(&line) } else { (&*line).into() })
        };
        print(query.columns().into_iter().map(Value::from).collect())?;
        query.each_row(print)?;
        Ok(out.flush()?)
    }

    fn table(query: Query<'_>) -> std::result::Result<(), Error> {
        let mut table = Table::new(buffered(), Style::stdout(), &query.columns()).or_records();
        let cell = |value| match value {
            Value::String(text) => Cell::text(text),
            Value::Null => Cell::text("NULL").painted(Style::dim),
            number => Cell::number(number),
        };
        query.each_row(|row| table.row(row.into_iter().map(cell).collect()))?;
        Ok(table.finish()?)
    }
}
