//! `docs/sql.md` says what the database does.

use serde_json::{Value, json};
use tole_audit::Sql;

use crate::{sql::rows, support::*};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/sql.md");
const TABLE_HEAD: &str = "| Name | Columns |\n|---|---|\n";

#[test]
fn the_schema_is_that_of_the_database() {
    let home = Home::new();
    sample(&home.sqlite, "a");
    let line = |name| {
        let query = format!("SELECT group_concat(name, ', ') FROM pragma_table_info('{name}')");
        format!("| `{name}` | `{}` |\n", rows(&home.index(), &query)[0][0].as_str().unwrap())
    };
    let table: String = Sql::NAMES.iter().map(line).collect();
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(TABLE_HEAD).unwrap();
    let after = rest.split_once("\n\n").unwrap().1;
    let due = format!("{before}{TABLE_HEAD}{table}\n{after}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &due).unwrap();
    } else {
        assert!(page == due, "run this test with UPDATE_DOCS=1; the schema is now\n{table}");
    }
}

#[test]
fn every_recipe_gives_the_right_answer_on_each_store() {
    // The columns from the given one on: those before it hold ids, times and durations.
    let expected = [
        (
            "What ran last week, and who allowed it",
            2,
            json!([
                ["write_file", "write", "user", "ok"],
                ["delete_file", "destructive", "user", "ok"],
                ["run_command", "destructive", "user", "unknown"],
            ]),
        ),
        ("Commands by day", 1, json!([["make", 1]])),
        ("Denials and their reasons", 2, json!([["run_command", "user", "not that"]])),
        ("Files touched", 1, json!([["/work", "a.txt", 2]])),
        ("Slowest tools", 2, Value::Null),
        ("Tokens by model", 1, json!([[7, 700, 280, 70]])),
        ("Outcomes unknown", 2, json!([["run_command", r#"{"command":"make"}"#, "unknown"]])),
        ("Destructive calls without a person's yes", 0, json!([[0]])),
        (
            "How much ran unasked",
            0,
            json!([["destructive", "user", 2], ["read_only", "policy", 1], ["write", "user", 1],]),
        ),
        ("The sessions that used most tokens", 1, json!([["work", "first question", 770]])),
        (
            "The end of one conversation",
            1,
            json!([
                ["assistant", "third answer"],
                ["assistant", "discarded answer"],
                ["user", "third question"],
            ]),
        ),
        ("Interruptions and retries", 2, json!([["rewound"]])),
    ];
    let page = std::fs::read_to_string(PAGE).unwrap();
    let recipes: Vec<_> = page.split("\n### ").skip(1).collect();
    assert_eq!(recipes.len(), expected.len());
    for at in 0..2 {
        let home = Home::new();
        sample(home.both()[at], "work");
        for (recipe, (title, skip, expected)) in recipes.iter().zip(&expected) {
            assert_eq!(recipe.lines().next(), Some(*title));
            let query = recipe.split("```").nth(1).unwrap().strip_prefix("sql").unwrap();
            let found: Vec<Vec<Value>> =
                serde_json::from_value(rows(&home.index(), query)).unwrap();
            let mut found: Vec<_> = found.iter().map(|row| &row[*skip..]).collect();
            if expected.is_null() {
                // Their order depends on the clock.
                found.sort_by_key(|row| row[0].to_string());
                let tools = ["delete_file", "read_file", "run_command", "write_file"];
                assert_eq!(json!(found), json!(tools.map(|tool| (tool, 1))));
            } else {
                assert_eq!(&json!(found), expected, "{title}");
            }
        }
    }
}
