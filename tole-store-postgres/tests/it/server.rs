//! A real PostgreSQL server on loopback, for one test or benchmark.
#![allow(dead_code, reason = "each program that includes this file uses a part of it")]

use std::{fs, net::TcpListener, path::PathBuf, process::Command};

use tempfile::TempDir;

pub(crate) const PASSWORD: &str = "correct-horse";

pub(crate) struct Server {
    folder: TempDir,
    pub(crate) port: u16,
}

impl Server {
    /// Starts a server whose superuser is `owner`. `None` if PostgreSQL is not installed.
    pub(crate) fn start() -> Option<Self> {
        tole_mock::program("initdb")?;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder: tempfile::tempdir().unwrap(), port };
        if is_root() {
            run(Command::new("chown").arg("nobody").arg(server.folder.path()));
        }
        fs::write(server.path("password"), PASSWORD).unwrap();
        let options = "-D data -U owner --pwfile password -A scram-sha-256 -E UTF8 --no-sync";
        run(server.command("initdb").args(options.split(' ')).arg("--locale=C.UTF-8"));
        server.configure(&format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = '{}'\n\
             max_connections = 200",
            server.folder.path().display()
        ));
        server.control("start");
        Some(server)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A program that runs in the server's folder, as the server's user.
    pub(crate) fn command(&self, program: &str) -> Command {
        // PostgreSQL refuses to run as root.
        let mut command = Command::new(if is_root() { "runuser" } else { program });
        if is_root() {
            command.args(["-u", "nobody", "--", program]);
        }
        command.current_dir(self.folder.path());
        command
    }

    /// Adds settings, which hold from the next start.
    pub(crate) fn configure(&self, lines: &str) {
        let path = self.path("data/postgresql.conf");
        fs::write(&path, fs::read_to_string(&path).unwrap() + lines + "\n").unwrap();
    }

    /// Runs `pg_ctl`, as in `restart -m immediate`, which is a crash and a recovery.
    pub(crate) fn control(&self, words: &str) {
        run(self.command("pg_ctl").args(["-D", "data", "-l", "log", "-w"]).args(words.split(' ')));
    }

    pub(crate) fn url_as(&self, user: &str) -> String {
        format!("postgres://{user}:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    pub(crate) fn url(&self) -> String {
        self.url_as("owner")
    }

    /// The rows that the stock `psql` prints, or its error.
    pub(crate) fn psql_as(&self, user: &str, sql: &str) -> Result<Vec<String>, String> {
        let output =
            Command::new("psql").args(["-XAtq", "-c", sql, &self.url_as(user)]).output().unwrap();
        match output.status.success() {
            true => Ok(String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect()),
            false => Err(String::from_utf8(output.stderr).unwrap()),
        }
    }

    pub(crate) fn psql(&self, sql: &str) -> Vec<String> {
        self.psql_as("owner", sql).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["-D", "data", "stop", "-m", "immediate"]).output();
    }
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n")
}

pub(crate) fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}
