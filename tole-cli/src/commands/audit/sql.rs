use std::num::NonZero;

use crate::error::Result;
use tole::Assistant;

/// Ask all sessions a read-only SQL query
#[derive(clap::Args)]
#[command(after_help = "Views: sessions, entries, messages, tool_calls, file_changes, approvals, \
usage, occurrences, unapproved_destructive, removals.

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
    pub(crate) fn run(self, _: &Assistant) -> Result {
        Err(crate::hints::not_built("sqlite", "`tole sql`"))
    }
}

#[cfg(feature = "sqlite")]
mod built {
    use std::{
        io::{self, BufWriter, Read, Seek, Write},
        time::Duration,
    };

    use serde_json::{Map, Value};
    use tempfile::SpooledTempFile;
    use tole::sessions::RowSink;
    use tole_audit::{Error, Sql, csv_line};
    use tole_terminal::{Style, safe};

    use super::{
        super::{
            printing::{buffered, conclude},
            table::{Cell, Table},
        },
        Args, Assistant, Result,
    };
    use crate::error::CliError;

    const PIPED_BYTES_MAX: usize = 1 << 20;
    const JSON_IN_MEMORY_BYTES_MAX: usize = 8 << 20;

    impl Args {
        pub(crate) fn run(mut self, assistant: &Assistant) -> Result {
            if self.query == "-" {
                let mut bytes = Vec::new();
                io::stdin().take(PIPED_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
                if bytes.len() > PIPED_BYTES_MAX {
                    return Err(CliError::usage("the query is over the limit of 1 MiB"));
                }
                self.query = tole_os::decode_text(&bytes)
                    .map_err(|error| CliError::usage(format!("cannot read the query: {error}")))?;
            }
            match self {
                Self { json: true, .. } => {
                    let spool =
                        BufWriter::new(tempfile::spooled_tempfile(JSON_IN_MEMORY_BYTES_MAX));
                    self.print(assistant, JsonRows { spool, names: Vec::new(), separator: "" })
                }
                Self { csv: true, .. } => {
                    let on_terminal = Style::stdout().width().is_some();
                    self.print(assistant, CsvRows { out: buffered(), on_terminal })
                }
                _ => self.print(assistant, TableRows(None)),
            }
        }

        fn print(&self, assistant: &Assistant, mut printer: impl Printer) -> Result {
            let time_limit = Duration::from_secs(self.timeout.get().into());
            match assistant.sessions().sql(&self.query, time_limit, &mut printer) {
                Ok(answer) => {
                    printer.finish()?;
                    conclude(answer.missing)
                }
                Err(tole::Error::Audit(Error::Query(message))) => {
                    Err(CliError::new(message).hints(hints(&self.query)))
                }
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

    trait Printer: RowSink {
        fn finish(self) -> io::Result<()>;
    }

    /// A query can fail at any row, and the output must still be one JSON value. So nothing is
    /// printed before its end.
    struct JsonRows {
        spool: BufWriter<SpooledTempFile>,
        names: Vec<String>,
        separator: &'static str,
    }

    impl RowSink for JsonRows {
        fn columns(&mut self, names: &[String]) -> io::Result<()> {
            self.names = names.to_vec();
            write!(self.spool, "[")
        }

        fn row(&mut self, cells: Vec<Value>) -> io::Result<()> {
            write!(self.spool, "{}", std::mem::replace(&mut self.separator, ","))?;
            let object: Map<_, _> = self.names.iter().cloned().zip(cells).collect();
            Ok(serde_json::to_writer(&mut self.spool, &object)?)
        }
    }

    impl Printer for JsonRows {
        fn finish(mut self) -> io::Result<()> {
            writeln!(self.spool, "]")?;
            self.spool.rewind()?;
            io::copy(self.spool.get_mut(), &mut io::stdout()).map(drop)
        }
    }

    struct CsvRows<W> {
        out: W,
        on_terminal: bool,
    }

    impl<W: Write> RowSink for CsvRows<W> {
        fn columns(&mut self, names: &[String]) -> io::Result<()> {
            self.row(names.iter().cloned().map(Value::from).collect())
        }

        fn row(&mut self, cells: Vec<Value>) -> io::Result<()> {
            let line = csv_line(&cells);
            writeln!(self.out, "{}", if self.on_terminal { safe(&line) } else { (&*line).into() })
        }
    }

    impl<W: Write> Printer for CsvRows<W> {
        fn finish(mut self) -> io::Result<()> {
            self.out.flush()
        }
    }

    /// The table starts once its heads are known.
    struct TableRows(Option<Table<Box<dyn Write>>>);

    impl RowSink for TableRows {
        fn columns(&mut self, names: &[String]) -> io::Result<()> {
            let out: Box<dyn Write> = Box::new(buffered());
            self.0 = Some(Table::new(out, Style::stdout(), names).or_records());
            Ok(())
        }

        fn row(&mut self, cells: Vec<Value>) -> io::Result<()> {
            let cell = |value| match value {
                Value::String(text) => Cell::text(text),
                Value::Null => Cell::text("NULL").painted(Style::dim),
                number => Cell::number(number),
            };
            let cells = cells.into_iter().map(cell).collect();
            self.0.as_mut().map_or(Ok(()), |table| table.row(cells))
        }
    }

    impl Printer for TableRows {
        fn finish(self) -> io::Result<()> {
            self.0.map_or(Ok(()), Table::finish)
        }
    }
}
