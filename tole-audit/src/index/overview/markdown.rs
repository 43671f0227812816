//! An overview for a terminal or a notice.

use std::io::{self, Write};

use tole_core::text::headline;

use super::{
    gather::{Overview, Section, text},
    sections::Group,
};
use crate::export::markdown::inline;

const ROWS_MAX: usize = 10;
const CELL_CHARS_MAX: usize = 120;

pub(super) fn write(overview: &Overview, out: &mut dyn Write) -> io::Result<()> {
    let figures =
        overview.figures().into_iter().map(|(figure, label, _)| format!("- {label}: {figure}"));
    writeln!(out, "# {}\n\n{}", overview.title, figures.collect::<Vec<_>>().join("\n"))?;
    for damage in &overview.damage {
        writeln!(out, "\n**Damage:** {}", inline(damage))?;
    }
    let verified = if overview.damage.is_empty() { "Every session verified. " } else { "" };
    writeln!(out, "\n{verified}{}", overview.made)?;
    for group in Group::ALL {
        writeln!(out, "\n## {}", group.title())?;
        let sections = overview.sections.iter().filter(|section| section.group == group);
        let sections: Vec<_> = sections.filter(|section| section.count > 0).collect();
        if sections.is_empty() {
            writeln!(out, "\nNothing.")?;
        }
        sections.into_iter().try_for_each(|section| write_section(section, out))?;
    }
    Ok(())
}

fn write_section(section: &Section, out: &mut dyn Write) -> io::Result<()> {
    let Section { title, columns, count, .. } = section;
    let heads = columns.join(" | ").replace('_', " ");
    writeln!(out, "\n### {title}\n\n| {heads} |\n|{}", "---|".repeat(columns.len()))?;
    for row in section.rows.iter().take(ROWS_MAX) {
        let cell = |cell| inline(&headline(&text(cell), CELL_CHARS_MAX)).replace('|', "\\|");
        writeln!(out, "| {} |", row.iter().map(cell).collect::<Vec<_>>().join(" | "))?;
    }
    if *count > ROWS_MAX {
        writeln!(out, "\nThese are the first {ROWS_MAX} of {count}.")?;
    }
    Ok(())
}
