//! No row of a table goes without an example, which `tests/it/examples.rs` then judges.

use super::{
    code, destructive, git, network, reader_table, runners, service_table, table::among, wrappers,
};

/// Whether an example has one of `names` among its words, and one of `with` if there are any.
fn has_example(names: &str, with: &str) -> bool {
    let examples = include_str!("../../tests/it/examples.txt").lines();
    examples.filter(|line| !line.starts_with('#')).any(|line| {
        let has = |list| line.split([' ', '=']).any(|word| among(list, word));
        has(names) && (with.trim().is_empty() || has(with))
    })
}

#[test]
fn every_row_has_an_example() {
    let mut rows: Vec<(&str, String)> = Vec::new();
    rows.extend(reader_table::READERS.iter().map(|row| (row.names, String::new())));
    rows.extend(wrappers::WRAPPERS.iter().map(|row| (row.names, String::new())));
    rows.extend(service_table::SERVICES.iter().map(|row| (row.names, String::new())));
    rows.extend(network::CLIENTS.iter().map(|row| (row.0, String::new())));
    rows.extend(runners::RUNNERS.iter().map(|row| (row.names, row.verbs.to_owned())));
    let pairs =
        [reader_table::QUERIES, git::RUNNING, destructive::HIDING, destructive::REACHING].concat();
    rows.extend(pairs.iter().map(|row| (row.0, row.1.to_owned())));
    rows.extend(code::INTERPRETERS.iter().map(|row| (row.0, row.1.to_owned())));
    rows.extend(git::DESTRUCTIVE.iter().map(|row| (row.0, format!("{} {}", row.1, row.2))));
    rows.extend(destructive::DESTRUCTIVE.iter().map(|(names, when, _)| match when {
        destructive::When::Always => (*names, String::new()),
        destructive::When::Option(with) | destructive::When::Word(with) => (*names, (*with).into()),
    }));
    rows.retain(|(names, with)| !has_example(names, with));
    assert_eq!(rows, []);
}
