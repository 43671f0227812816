//! The chart of a turn's CPU time, written to the file that `TOLE_BENCH_CHART` names.

use std::{env, fmt::Write, fs};

use crate::error::Result;

const LEFT: f64 = 130.0;
const DECADE: f64 = 110.0;

pub(crate) fn save(rows: Vec<(&str, f64)>) -> Result {
    let Some(path) = env::var_os("TOLE_BENCH_CHART") else { return Ok(()) };
    let bottom = 40 + 26 * rows.len();
    let x = |ms: f64| LEFT + DECADE * (ms.log10() + 1.0).max(0.0);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="20" font-weight="bold">CPU time of one turn, whole process (log scale; less is better)</text>
"##,
        bottom + 26
    );
    for ms in [0.1, 1.0, 10.0, 100.0, 1000.0, 10_000.0] {
        let x = x(ms);
        let y = bottom + 16;
        writeln!(svg, r##"<path d="M{x:.0} 32V{bottom}" stroke="#ddd"/>"##)?;
        writeln!(
            svg,
            r##"<text x="{x:.0}" y="{y}" text-anchor="middle" fill="#666">{ms} ms</text>"##
        )?;
    }
    for (row, (name, ms)) in rows.into_iter().enumerate() {
        let x = x(ms);
        let y = 50 + 26 * row;
        let colour = if name.starts_with("tole,") { "#0b62c4" } else { "#888" };
        writeln!(
            svg,
            r#"<text x="{}" y="{y}" dy="4" text-anchor="end">{name}</text>"#,
            LEFT - 10.0
        )?;
        writeln!(svg, r#"<circle cx="{x:.0}" cy="{y}" r="6" fill="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="{:.0}" y="{y}" dy="4">{ms:.1}</text>"#, x + 11.0)?;
    }
    Ok(fs::write(path, svg + "</svg>\n")?)
}
