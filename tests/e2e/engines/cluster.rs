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
const TOKEN: &str = "a-made-up-bridge-token";

/// A process and its children. Dropping it kills them at once, as the loss of a machine does.
pub(crate) struct Machine(Child);

impl Drop for Machine {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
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
        let programs: &[_] = match runtime {
            "temporal" => &[PYTHON, "temporal"],
            "dbos" => &[PYTHON],
            _ => &["tsx", "wrangler", "python3"],
        };
        programs.iter().all(|program| installed(program)).then_some(())?;
        let postgres = Server::start()?;
        let mut world = World::with_mock("jsonl", model);
        let port = free_port();
        world.env.extend([
            ("TOLE_DATABASE_URL".into(), postgres.url()),
            ("TOLE".into(), crate::support::binary().into()),
        ]);
        if let Some(tsx) = tole_mock::program("tsx").filter(|_| programs.contains(&"tsx")) {
            let modules = tsx.with_file_name("../typescript/node_modules");
            std::os::unix::fs::symlink(modules, world.root().join("node_modules")).unwrap();
        } else {
            world.env.push(("TEMPORAL_ADDRESS".into(), format!("127.0.0.1:{port}")));
        }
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
        const ON_DBOS_TS: &str = "const url = process.env.TOLE_DATABASE_URL;
require('@dbos-inc/dbos-sdk').DBOSClient.create({systemDatabaseUrl: url})
    .then((client) => client.cancelWorkflow(process.argv[1])).then(() => process.exit(0))";
        let cancelled = match self.runtime {
            "temporal" => self.temporal(&["workflow", "cancel", "-w", id]),
            "dbos-ts" => Ran::of(self.command("node", &["-e", ON_DBOS_TS, id]).spawn().unwrap()),
            _ => Ran::of(self.command(PYTHON, &["-c", ON_DBOS, flow, id]).spawn().unwrap()),
        };
        cancelled.ok();
    }

    /// Emits the worker of the flow in this folder of the workspace.
    pub(crate) fn emit<'a>(&'a self, flow: &str) -> Deployment<'a> {
        self.world.run(&["flow", "emit", flow, "--runtime", self.runtime]).ok();
        let folder = format!("{flow}/runtime/{}", self.runtime);
        Deployment { cluster: self, folder, worker_port: free_port(), engine_port: free_port() }
    }
}

pub(crate) struct Deployment<'a> {
    cluster: &'a Cluster,
    folder: String,
    /// Where the worker listens, if the engine calls it.
    pub(crate) worker_port: u16,
    /// Where this flow's own engine listens, if it has one.
    pub(crate) engine_port: u16,
}

impl Deployment<'_> {
    fn command(&self, args: &[&str]) -> Command {
        let (program, file) = match self.cluster.runtime {
            "temporal" | "dbos" => (PYTHON, "worker.py"),
            _ => ("tsx", "worker.ts"),
        };
        let script = format!("{}/{file}", self.folder);
        let mut command = self.cluster.command(program, &[&[&*script], args].concat());
        let engine = format!("http://127.0.0.1:{}", self.engine_port);
        command.envs([("TOLE_WORKER_URL", &engine), ("INNGEST_DEV", &engine)]);
        command
            .env("TOLE_BRIDGE_PORT", self.worker_port.to_string())
            .env("TOLE_BRIDGE_TOKEN", TOKEN);
        command
    }

    /// Starts workerd, or what stands in for Inngest's server. The other engines are the cluster's.
    pub(crate) fn engine(&self) -> Option<Machine> {
        let port = self.engine_port.to_string();
        let worker = format!("http://127.0.0.1:{}", self.worker_port);
        let command = match self.cluster.runtime {
            "cloudflare" => {
                let words = format!(
                    "dev --local --ip 127.0.0.1 --port {port} --inspector-port {} \
                     --var TOLE_BRIDGE_URL:{worker} --var TOLE_BRIDGE_TOKEN:{TOKEN}",
                    free_port()
                );
                let mut command =
                    self.cluster.command("wrangler", &Vec::from_iter(words.split(' ')));
                let offline = [
                    "WRANGLER_SEND_METRICS",
                    "WRANGLER_SEND_ERROR_REPORTS",
                    "CLOUDFLARE_CF_FETCH_ENABLED",
                ];
                command.envs(offline.map(|name| (name, "false"))).env("CI", "true");
                command.env("WRANGLER_HIDE_BANNER", "true");
                command.current_dir(self.cluster.world.work.join(&self.folder));
                command
            }
            "inngest" => {
                let stand_in = include_str!("inngest_stand_in.py");
                self.cluster.command("python3", &["-c", stand_in, &port, &worker])
            }
            _ => return None,
        };
        Some(self.launch(command, "engine", "Ready on"))
    }

    /// Starts a worker with a home of its own, so that workers share nothing but the servers.
    pub(crate) fn worker(&self, name: &str) -> Machine {
        self.launch(self.command(&["serve", "--", "--yes"]), name, "serving")
    }

    fn launch(&self, mut command: Command, name: &str, ready: &str) -> Machine {
        let root = self.cluster.world.root();
        let log = root.join(format!("{name}.log"));
        let file = File::create(&log).unwrap();
        command.env("TOLE_HOME", root.join(name)).stdout(file.try_clone().unwrap()).stderr(file);
        let mut worker = Machine(command.spawn().unwrap());
        wait_until("the worker serves", || {
            let said = fs::read_to_string(&log).unwrap();
            assert!(worker.0.try_wait().unwrap().is_none(), "the worker ended: {said}");
            said.contains(ready)
        });
        worker
    }

    /// The worker's program, with these arguments.
    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        let mut child = self.command(args).spawn().unwrap();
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
