//! Who may connect, how, and to which tables.

use std::{fs, thread};

use tole_core::{Removal, Reply, SessionId, StorageError, Store};

use crate::{
    assistant, one_turn, open,
    server::{PASSWORD, Server, run},
};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_writer_cannot_change_the_record_and_an_auditor_cannot_write() {
    let Some(server) = Server::start() else { return };
    let first = one_turn(&open(&server.url()), "by the owner");
    for role in ["tole_writer", "tole_auditor"] {
        server.psql(&format!("CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'"));
    }
    server.psql(include_str!("../../grants.sql"));
    let writer = open(&server.url_as("tole_writer"));
    let auditor = open(&server.url_as("tole_auditor"));

    let second = one_turn(&writer, "by the writer");
    let mut session = assistant([Reply::text("ok")]).open(&writer, first).unwrap();
    session.put_blob(b"blob").unwrap();
    session.rename("plan").unwrap();
    session.send("again").unwrap();
    drop(session);
    assert!(tole_core::verify(&auditor, first, None).unwrap().is_sound());
    assert_eq!(auditor.list().unwrap().len(), 2);

    let removal = Removal { id: second, at: String::new(), hash: None, moved_to: None };
    let denied = [writer.remove(&removal).err(), auditor.open(first).err()];
    let created = assistant([]).create(&auditor).err().unwrap().to_string();
    for error in denied.map(|error| error.unwrap().to_string()).into_iter().chain([created]) {
        assert!(error.contains("permission denied"), "{error}");
    }
    let changes = [
        "UPDATE entries SET payload = '{}'",
        "DELETE FROM entries",
        "TRUNCATE entries",
        "DELETE FROM sessions",
    ];
    let writers = ["UPDATE sessions SET id = 'x'", "DELETE FROM blobs", "DELETE FROM messages"];
    for change in changes.into_iter().chain(writers) {
        let error = server.psql_as("tole_writer", change).unwrap_err();
        assert!(error.contains("permission denied"), "{change}: {error}");
    }
    for change in changes {
        let error = server.psql_as("owner", change).unwrap_err();
        assert!(error.contains("PL/pgSQL function refuse_"), "{change}: {error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tables_are_made_once_and_newer_or_foreign_ones_left_alone() {
    let Some(server) = Server::start() else { return };
    let store = open(&server.url());
    let tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'";
    assert_eq!(store.list().unwrap(), vec![]);
    assert_eq!(server.psql(tables), ["0"]);

    server.psql("CREATE TABLE sessions (cookie text)");
    let error = store.create(SessionId::generate()).err().unwrap().to_string();
    assert!(error.contains("another program's tables"), "{error}");
    assert_eq!(server.psql(tables), ["1"]);
    server.psql("DROP TABLE sessions");

    thread::scope(|scope| {
        (0..16).for_each(|_| drop(scope.spawn(|| one_turn(&open(&server.url()), "hi"))))
    });
    assert_eq!(store.list().unwrap().len(), 16);

    let mut session = assistant([]).create(&store).unwrap();
    server.psql("UPDATE tole_storage SET version = 99");
    assert!(session.rename("late").unwrap_err().to_string().contains("storage version 99"));
    assert!(matches!(store.list(), Err(StorageError::TooNew { found: 99, .. })));
    assert_eq!(server.psql("SELECT count(name) FROM sessions"), ["0"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_decides_as_libpq_does() {
    let Some(server) = Server::start() else { return };
    for (name, signer) in [
        ("ca", ""),
        ("other", ""),
        ("server", "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"),
    ] {
        let words = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.crt -addext subjectAltName=DNS:localhost {signer}"
        );
        run(server.command("openssl").args(words.split_whitespace()));
    }
    // Whether the connection is encrypted, or `None` if there is none.
    let agree = || {
        let mut outcomes = Vec::new();
        let query = "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        for mode in ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] {
            for (host, root) in [
                ("localhost", ""),
                ("localhost", "ca"),
                ("localhost", "other"),
                ("127.0.0.1", "ca"),
            ] {
                let mut url = format!("{}?sslmode={mode}", server.url().replace("127.0.0.1", host));
                if !root.is_empty() {
                    url += &format!("&sslrootcert={}.crt", server.path(root).display());
                }
                let ours = open(&url)
                    .sql(query, crate::MINUTE)
                    .map(|mut rows| rows.next().unwrap().unwrap()[0] == "true");
                let psql = std::process::Command::new("psql")
                    .args(["-XAt", "-c", query, &url])
                    .output()
                    .unwrap();
                let theirs = psql.status.success().then(|| psql.stdout == b"true\n");
                assert_eq!(ours.as_ref().ok(), theirs.as_ref(), "{url}: {ours:?}");
                assert!(!format!("{ours:?}").contains(PASSWORD));
                outcomes.push(theirs);
            }
        }
        outcomes
    };
    assert!(!agree().contains(&Some(true)));

    let present = |name| {
        server.configure(&format!(
            "ssl = on\nssl_cert_file = '../{name}.crt'\nssl_key_file = '../{name}.key'"
        ));
        server.control("restart");
    };
    present("server");
    assert_eq!(agree()[20..], [None, Some(true), None, None]);

    let only_tls = "hostssl all all 127.0.0.1/32 scram-sha-256\nlocal all all scram-sha-256\n";
    fs::write(server.path("data/pg_hba.conf"), only_tls).unwrap();
    present("other");
    assert!(!agree().contains(&Some(false)));

    let socket = server.path("").display().to_string().replace('/', "%2F");
    assert_eq!(
        open(&(server.url().replace("127.0.0.1", &socket) + "?sslmode=require")).list().unwrap(),
        []
    );
    let wrong = open(&server.url().replace(PASSWORD, "hunter2"));
    let error = format!("{wrong:?} {}", wrong.list().unwrap_err());
    assert!(
        error.contains("password authentication failed") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn a_server_that_says_nothing_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://ada@{}/team?connect_timeout=1", silent.local_addr().unwrap());
    let error = open(&url).list().unwrap_err().to_string();
    assert!(error.contains("did not answer within 1s"), "{error}");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_pooler_is_refused_unless_it_is_in_session_mode() {
    let Some(server) = tole_mock::program("pgbouncer").and_then(|_| Server::start()) else {
        return;
    };
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let target = format!(
        "host=127.0.0.1 port={} dbname=postgres user=owner password={PASSWORD}",
        server.port
    );
    let settings = format!(
        "[databases]\nshared = {target} pool_mode=transaction\nown = {target} pool_mode=session\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nauth_type = any\n\
         unix_socket_dir =\npidfile = pooler.pid\nlogfile = pooler.log\n"
    );
    fs::write(server.path("pooler.ini"), settings).unwrap();
    run(server.command("pgbouncer").args(["-d", "-q", "pooler.ini"]));
    while std::net::TcpStream::connect(("127.0.0.1", port)).is_err() {
        thread::yield_now();
    }
    let through = |pool: &str| open(&format!("postgres://owner@127.0.0.1:{port}/{pool}"));
    let id = one_turn(&through("own"), "hello");
    let refusals = [through("shared").open(id).err(), through("shared").list().err()];
    run(server.command("sh").args(["-c", "kill -QUIT $(cat pooler.pid)"]));
    for refusal in refusals {
        assert!(refusal.unwrap().to_string().contains("a pooler in transaction mode"));
    }
}
