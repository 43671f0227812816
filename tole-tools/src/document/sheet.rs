//! A spreadsheet's cells, as a line of CSV for each row.

use std::{
    fs::File,
    io::{BufReader, Seek},
};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use tole_core::text::{clip, headline};

use super::{error::DocumentError, lines::Lines};

/// As many as a sheet can have.
const COLUMNS_MAX: usize = 16_384;
/// Excel allows 32,767 characters.
const CELL_BYTES_MAX: usize = 128 << 10;
const ROW_BYTES_MAX: u64 = 16 << 20;
const SECONDS_PER_DAY: f64 = 86_400.0;
/// The last day of the year 9999.
const DAYS_MAX: f64 = 2_958_466.0;

type Workbook = Xlsx<BufReader<File>>;

/// Returns what the document is, in a few words.
pub(super) fn read(
    mut file: BufReader<File>,
    lines: &mut Lines<'_>,
) -> Result<String, DocumentError> {
    file.rewind()?;
    let mut workbook = Workbook::new(file).map_err(DocumentError::damaged)?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut names = Vec::new();
    for (index, sheet) in sheets.iter().enumerate() {
        let hidden = if sheet.visible == SheetVisible::Visible { "" } else { " (hidden)" };
        let name = format!("{}{hidden}", headline(&sheet.name, 80));
        lines.section(&format!("[Sheet {}: {name}]", index + 1))?;
        copy_rows(&mut workbook, &sheet.name, lines)?;
        names.push(name);
    }
    Ok(format!("a spreadsheet, with a page for each sheet ({})", headline(&names.join(", "), 1000)))
}

fn copy_rows(
    workbook: &mut Workbook,
    sheet: &str,
    lines: &mut Lines<'_>,
) -> Result<(), DocumentError> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(DocumentError::damaged)?;
    let mut row = Row::default();
    while let Some(cell) = cells.next_cell_with_formula().map_err(DocumentError::damaged)? {
        lines.check_time()?;
        let (number, column) = cell.pos;
        if number != row.number {
            std::mem::take(&mut row).write(lines)?;
            row.number = number;
        }
        let text = match (cell.value, cell.formula) {
            // A program that wrote the formula need not have worked it out.
            (DataRef::Empty, Some(formula)) => format!("={formula}"),
            (value, _) => text_of(value),
        };
        row.set(column as usize, &text)?;
    }
    row.write(lines)
}

#[derive(Default)]
struct Row {
    number: u32,
    cells: Vec<String>,
    bytes: u64,
}

impl Row {
    fn set(&mut self, column: usize, text: &str) -> Result<(), DocumentError> {
        if text.is_empty() || column >= COLUMNS_MAX {
            return Ok(());
        }
        self.cells.resize(self.cells.len().max(column + 1), String::new());
        self.cells[column] = clip(text, CELL_BYTES_MAX).replace(['\r', '\n'], " ");
        self.bytes += self.cells[column].len() as u64;
        if self.bytes > ROW_BYTES_MAX {
            return Err(DocumentError::TooLarge { what: "a row", bytes_max: ROW_BYTES_MAX });
        }
        Ok(())
    }

    fn write(self, lines: &mut Lines<'_>) -> Result<(), DocumentError> {
        if self.cells.is_empty() {
            return Ok(());
        }
        let mut csv = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
        csv.write_record(&self.cells).map_err(DocumentError::damaged)?;
        let line = csv.into_inner().map_err(DocumentError::damaged)?;
        lines.push(String::from_utf8_lossy(&line).trim_end_matches('\n'))
    }
}

fn text_of(value: DataRef<'_>) -> String {
    match value {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number_text(number),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text,
        DataRef::SharedString(text) => text.to_owned(),
        DataRef::Bool(truth) => truth.to_string().to_uppercase(),
        DataRef::DateTime(time) => time_text(time),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

/// A spreadsheet shows 15 digits, so 0.1 + 0.2 is 0.3.
fn number_text(number: f64) -> String {
    let rounded: f64 = format!("{number:.14e}").parse().unwrap_or(number);
    match rounded.abs() {
        0.0 | 1e-9..1e21 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

fn time_text(time: ExcelDateTime) -> String {
    let days = time.as_f64();
    if !(0.0..DAYS_MAX).contains(&days) {
        return number_text(days);
    }
    if time.is_duration() || days < 1.0 {
        let seconds = (days * SECONDS_PER_DAY).round() as u64;
        return format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second) {
        (0, 0, 0) => date,
        _ => format!("{date} {hour:02}:{minute:02}:{second:02}"),
    }
}
