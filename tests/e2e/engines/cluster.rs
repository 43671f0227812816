//! A real engine, a real PostgreSQL and the emitted workers, all on loopback.

use std::{
    fs::{self, File},
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tole_mock::Mock;

use crate::{
    server::Server,
    support::{Ran, World, detach, installed, wait_until},
};

/// A Python that has `temporalio` and `dbos`.
const PYTHON: &str = "rote-python";

/// A process and its children. Dropping it kills them at once, as the loss of a machine does.
pub(crate) struct Machine(Child);

impl Drop for Machine {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

pub(crate) struct Cluster {
    runtime: &'static str,
    temporal: Option<Machine>,
    pub(crate) postgres: Server,
    pub(crate) world: World,
}

impl Cluster {
    /// `None` if a program is not installed.
    pub(crate) fn start(runtime: &'static str, model: Mock) -> Option<Self> {
        (installed(PYTHON) && (runtime == "dbos" || installed("temporal"))).then_some(())?;
        let postgres = Server::start()?;
        let mut world = World::with_mock("jsonl", model);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        world.env.extend([
            ("TOLE_DATABASE_URL".into(), postgres.url()),
            ("TOLE".into(), crate::support::binary().into()),
            ("TEMPORAL_ADDRESS".into(), format!("127.0.0.1:{port}")),
        ]);
        let mut cluster = Self { runtime, temporal: None, postgres, world };
        if runtime == "temporal" {
            let words = format!("server start-dev --headless --ip 127.0.0.1 --port {port}");
            let mut server = cluster.command("temporal", &Vec::from_iter(words.split(' ')));
            let server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            cluster.temporal = Some(Machine(server));
            wait_until("Temporal is up", || {
                cluster.temporal(&["workflow", "list"]).code == Some(0)
            });
        }
        Some(cluster)
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        self.world.enter(&mut command);
        command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        detach(&mut command);
        command
    }

    pub(crate) fn temporal(&self, args: &[&str]) -> Ran {
        Ran::of(self.command("temporal", args).spawn().unwrap())
    }

    /// Cancels the run with this id through the engine's own client.
    pub(crate) fn cancel(&self, flow: &str, id: &str) {
        const ON_DBOS: &str = "import os, sys, dbos
url = os.environ['TOLE_DATABASE_URL']
client = dbos.DBOSClient(system_database_url=url, application_name='tole-' + sys.argv[1])
client.cancel_workflow(sys.argv[2])";
        let cancelled = match self.runtime {
            "temporal" => self.temporal(&["workflow", "cancel", "-w", id]),
            _ => Ran::of(self.command(PYTHON, &["-c", ON_DBOS, flow, id]).spawn().unwrap()),
        };
        cancelled.ok();
    }

    /// Emits the worker of the flow in this folder of the workspace.
    pub(crate) fn emit<'a>(&'a self, flow: &str) -> Deployment<'a> {
        self.world.run(&["flow", "emit", flow, "--runtime", self.runtime]).ok();
        Deployment { cluster: self, script: format!("{flow}/runtime/{}/worker.py", self.runtime) }
    }
}

pub(crate) struct Deployment<'a> {
    cluster: &'a Cluster,
    script: String,
}

impl Deployment<'_> {
    /// Starts a worker with a home of its own, so that workers share nothing but the servers.
    pub(crate) fn worker(&self, name: &str) -> Machine {
        let root = self.cluster.world.root();
        let log = root.join(format!("{name}.log"));
        let file = File::create(&log).unwrap();
        let mut command = self.cluster.command(PYTHON, &[&self.script, "serve", "--", "--yes"]);
        command.env("TOLE_HOME", root.join(name)).stdout(file.try_clone().unwrap()).stderr(file);
        let mut worker = Machine(command.spawn().unwrap());
        wait_until("the worker serves", || {
            let said = fs::read_to_string(&log).unwrap();
            assert!(worker.0.try_wait().unwrap().is_none(), "the worker ended: {said}");
            said.contains("serving")
        });
        worker
    }

    /// `worker.py ARGS`.
    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        let mut command = self.cluster.command(PYTHON, &[&[&*self.script], args].concat());
        let mut child = command.spawn().unwrap();
        wait_until(&format!("{args:?} ends"), || child.try_wait().unwrap().is_some());
        Ran::of(child)
    }

    pub(crate) fn begin(&self, run: &str, input: &Value) {
        self.run(&["start", run, "--input", &input.to_string()]).ok();
    }

    /// Waits until the run's status has this value at this JSON pointer, and returns the status.
    pub(crate) fn wait_for(&self, run: &str, pointer: &str, text: &str) -> Value {
        let mut status = Value::Null;
        wait_until(&format!("{run} has {text} at {pointer}"), || {
            status = serde_json::from_str(&self.run(&["status", run]).stdout).unwrap_or_default();
            status.pointer(pointer).and_then(Value::as_str).is_some_and(|at| at.contains(text))
        });
        status
    }
}
