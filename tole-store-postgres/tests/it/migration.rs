//! Bringing the tables of an earlier version up to date.

use std::{fs, io, path::Path};

use serde_json::json;
use tole_core::{Direction, Entries, Scribe, Store};
use tole_migrations::{Applied, Database, postgres::MIGRATIONS};
use tole_store_sqlite::SqliteStore;

use crate::{MINUTE, open, server::Server};

struct Empty<'a>(&'a Server);

impl Database for Empty<'_> {
    fn execute(&mut self, sql: &str) -> io::Result<()> {
        self.0.psql_as("owner", sql).map(drop).map_err(io::Error::other)
    }

    fn history(&mut self, _: &str) -> io::Result<Vec<Applied>> {
        Ok(Vec::new())
    }
}

/// The frozen sessions were written by the binary of each version.
#[test]
#[ignore = "needs PostgreSQL"]
fn version_2_gains_the_changed_files_and_exit_codes_of_old_and_new_entries() {
    for version in ["v2", "v3"] {
        let Some(server) = Server::start() else { return };
        tole_migrations::apply(&mut Empty(&server), &MIGRATIONS[..2]).unwrap();
        server.psql("UPDATE tole_storage SET version = 2");
        server.psql("CREATE ROLE auditor; GRANT SELECT ON ALL TABLES IN SCHEMA public TO auditor");

        let folder = tempfile::tempdir().unwrap();
        let fixtures =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../tole-store-sqlite/tests/fixtures");
        for file in fs::read_dir(fixtures.join(version)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        let frozen = SqliteStore::new(folder.path().join("tole.db"));
        let id = frozen.named("frozen").unwrap().unwrap();
        let store = open(&server.url());
        let mut scribe = Scribe::new(&store, id).unwrap();
        for entry in Entries::new(&*frozen.read(id).unwrap(), 0, Direction::Forward) {
            scribe.copy(entry.unwrap()).unwrap();
        }
        scribe.finish().unwrap();

        let changes = "SET ROLE auditor; SELECT path, change FROM file_changes ORDER BY seq";
        assert_eq!(server.psql(changes), ["list.txt|modified", "old.txt|deleted"], "{version}");
        let exits = "SELECT tool, exit_code FROM tool_calls WHERE sandbox IS NOT NULL";
        let exits = store.sql(exits, MINUTE).unwrap().collect::<Result<Vec<_>, _>>().unwrap();
        assert_eq!(json!(exits), json!([["run_command", 0]]), "{version}");
    }
}
