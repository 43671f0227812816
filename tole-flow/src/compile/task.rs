//! The first message of a compilation.

use std::fmt::Write;

use serde_json::json;
use tole_core::text::clip;

use super::{brief::Brief, provenance::Previous, source::quote};

const FILE_SHOWN_BYTES_MAX: usize = 64 << 10;

pub(super) fn task(Brief { source, edited, tools, remote, previous, .. }: &Brief) -> String {
    let mut text = source.text.clone();
    if let Some(input) = &source.sample_input {
        let input = input.to_string();
        let input = clip(&input, FILE_SHOWN_BYTES_MAX);
        let _ = writeln!(text, "\n## The input of a real run\nUse these very names.\n{input}");
    }
    let sections: Vec<_> = source.sections.keys().collect();
    let _ = writeln!(text, "\n## The names of the sections\n{}", json!(sections));
    text += "\n## Tools that the flow may name\n";
    for tool in tools {
        let output = remote.get(&tool.name).and_then(|schemas| schemas.output.as_ref());
        let returns = output.map(|schema| format!(" It returns {schema}")).unwrap_or_default();
        let _ =
            writeln!(text, "- {}: {} {}{returns}", tool.name, tool.description, tool.parameters);
    }
    if tools.is_empty() {
        text += "None.\n";
    }
    text.extend(previous.as_ref().map(update));
    if !edited.is_empty() {
        text += "\n## Files that a person wrote\nThey stay as they are, in place of any that you \
                 send under their paths. Make the rest fit them.\n";
    }
    for (path, file) in edited {
        text += &quote(path, &clip(file, FILE_SHOWN_BYTES_MAX));
    }
    text
}

fn update(Previous { draft, changes, settled }: &Previous) -> String {
    let mut text = "\n## This is an update\nThe flow below was compiled before these sections \
                    changed. Send only the files that the changes touch.\n"
        .to_owned();
    for (section, change) in changes {
        let _ = writeln!(text, "- {change}: {section}");
    }
    let _ = writeln!(text, "These nodes keep their ids: {}", json!(Vec::from_iter(settled.keys())));
    let _ = writeln!(text, "The assumptions so far: {}", json!(draft.notes.assumptions));
    for (path, file) in &draft.files {
        text += &quote(path, &clip(file, FILE_SHOWN_BYTES_MAX));
    }
    text
}
