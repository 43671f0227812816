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
    /// One statement, in SQLite's dialect; with --store postgres, in PostgreSQL's. `-` reads it
    /// from stdin
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// Print an array of objects
    #[arg(long)]
    json: bool,
    /// Print CSV with a header
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Stop the query after this long
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    timeout: NonZero<u32>,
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
        io::{self, BufWriter, Read, Seek, Write},
        time::Duration,
    };

    use serde_json::{Map, Value};
    use tole_audit::{Error, Sql, csv_line};
    use tole_terminal::{Style, safe};

    use super::{
        super::{
            buffered, index,
            table::{Cell, Table},
        },
        Args, Host, Result,
    };
    #[cfg(feature = "postgres")]
    use crate::commands::audit::from_server;
    use crate::failure::{Exit, Failure};

    type Visit<'a> = &'a mut dyn FnMut(Vec<Value>) -> io::Result<()>;
    type Printed = std::result::Result<(), Error>;

    const PIPED_BYTES_MAX: usize = 1 << 20;
    const JSON_IN_MEMORY_BYTES_MAX: usize = 8 << 20;

    impl Args {
        pub(crate) fn run(mut self, host: &Host) -> Result {
            if self.query == "-" {
                let mut bytes = Vec::new();
                io::stdin().take(PIPED_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
                if bytes.len() > PIPED_BYTES_MAX {
                    return Err(Failure::usage("the query is over the limit of 1 MiB"));
                }
                self.query = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
            }
            let time_limit = Duration::from_secs(self.timeout.get().into());
            #[cfg(feature = "postgres")]
            if let Some(server) = host.stores.chosen_server()? {
                let query = server.sql(&self.query, time_limit).map_err(from_server);
                return self.conclude(query.and_then(|query| {
                    self.print(query.columns().to_vec(), |visit| {
                        query.into_iter().try_for_each(|row| Ok(visit(row.map_err(from_server)?)?))
                    })
                }));
            }
            let sql = index::of(host).sql()?.time_limit(time_limit);
            let query = sql.query(&self.query);
            self.conclude(query.and_then(|q| self.print(q.columns(), |visit| q.each_row(visit))))
        }

        fn print(&self, columns: Vec<String>, each_row: impl FnOnce(Visit) -> Printed) -> Printed {
            match self {
                Self { json: true, .. } => json(&columns, each_row),
                Self { csv: true, .. } => csv(columns, each_row),
                _ => table(&columns, each_row),
            }
        }

        fn conclude(&self, printed: Printed) -> Result {
            match printed {
                Ok(()) => Ok(Exit::Done),
                Err(Error::Query(message)) if message.contains("time limit") => {
                    Err(Failure::new(message).hint("--timeout SECONDS allows it longer"))
                }
                Err(Error::Query(message)) => Err(Failure::new(message).hints(hints(&self.query))),
                Err(error) => Err(error.into()),
            }
        }
    }

    fn hints(query: &str) -> Vec<String> {
        let views = Sql::NAMES.join(", ");
        let mut hints = vec![format!(
            "the views are {views}; `tole sql --csv 'SELECT * FROM VIEW LIMIT 0'` lists the columns"
        )];
        if query.contains(['\u{a0}', '‘', '’', '“', '”']) {
            hints.push("SQL needs plain spaces and quotes, and the query has typeset ones".into());
        }
        hints
    }

    /// A query can fail at any row, and the output must still be one JSON value. So nothing is
    /// printed before its end.
    fn json(columns: &[String], each_row: impl FnOnce(Visit) -> Printed) -> Printed {
        let mut spool = BufWriter::new(tempfile::spooled_tempfile(JSON_IN_MEMORY_BYTES_MAX));
        let mut separator = "";
        write!(spool, "[")?;
        each_row(&mut |row| {
            write!(spool, "{}", std::mem::replace(&mut separator, ","))?;
            let object: Map<_, _> = columns.iter().cloned().zip(row).collect();
            Ok(serde_json::to_writer(&mut spool, &object)?)
        })?;
        writeln!(spool, "]")?;
        spool.rewind()?;
        io::copy(spool.get_mut(), &mut io::stdout())?;
        Ok(())
    }

    fn csv(columns: Vec<String>, each_row: impl FnOnce(Visit) -> Printed) -> Printed {
        let (mut out, on_terminal) = (buffered(), Style::stdout().width().is_some());
        let mut print = |row: Vec<Value>| {
            let line = csv_line(&row);
            writeln!(out, "{}", if on_terminal { safe(&line) } else { (&*line).into() })
        };
        print(columns.into_iter().map(Value::from).collect())?;
        each_row(&mut print)?;
        Ok(out.flush()?)
    }

    fn table(columns: &[String], each_row: impl FnOnce(Visit) -> Printed) -> Printed {
        let mut table = Table::new(buffered(), Style::stdout(), columns).or_records();
        let cell = |value| match value {
            Value::String(text) => Cell::text(text),
            Value::Null => Cell::text("NULL").painted(Style::dim),
            number => Cell::number(number),
        };
        each_row(&mut |row| table.row(row.into_iter().map(cell).collect()))?;
        Ok(table.finish()?)
    }
}
