//! What a build does without some of its features. CI runs this with each store alone.

use crate::support::World;
use tole_mock::Response;

#[test]
fn a_store_that_was_built_works_and_any_other_names_its_feature() {
    let stores = [("jsonl", cfg!(feature = "jsonl")), ("sqlite", cfg!(feature = "sqlite"))];
    for (store, built) in stores {
        let ran = World::new(store, [Response::text("Hello.")]).run(&["run", "Hi"]);
        if built {
            assert_eq!(ran.ok().stdout, "Hello.\n");
        } else {
            ran.exits(2).says(&format!("needs the feature `{store}`"));
        }
    }
}

#[test]
#[cfg(not(feature = "postgres"))]
fn postgres_names_its_feature() {
    World::new("postgres", []).run(&["run", "Hi"]).exits(2).says("needs the feature `postgres`");
}

#[test]
#[cfg(not(feature = "sqlite"))]
fn sql_search_and_usage_name_the_feature_that_they_need() {
    for command in [&["sql", "SELECT 1"][..], &["search", "plum"], &["usage"]] {
        World::new("jsonl", []).run(command).exits(2).says("needs the feature `sqlite`");
    }
}
