use serde_json::Value;

/// One row as a line of CSV, without its line break.
///
/// Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers do not.
///
/// ```
/// let row = [(-1).into(), "=A1".into(), "a \"b\"".into(), ().into()];
/// assert_eq!(tole_audit::csv_line(&row), r#"-1,'=A1,"a ""b""","#);
/// ```
pub fn csv_line(row: &[Value]) -> String {
    let line = row.iter().map(field).collect::<Vec<_>>().join(",");
    // Readers skip a blank line.
    if line.is_empty() { "\"\"".into() } else { line }
}

fn field(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::Number(number) => return number.to_string(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['\t', '\r']);
    let guard = if is_formula { "'" } else { "" };
    // Some locales split at a semicolon or a tab, which would begin a cell of its own.
    // The `csv` crate cannot quote for those without also turning each NULL into an empty text.
    if text.contains([',', '"', '\n', '\r', ';', '\t']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}
