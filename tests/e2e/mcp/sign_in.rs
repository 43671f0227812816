//! Signing in, refreshing, and flows that wait for it.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tole_mock::Response;

use super::{PYTHON, SERVER, done, ship, statuses};
use crate::support::{World, installed, wait_until};

struct Served(Child);

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn with_guarded_shop(script: impl IntoIterator<Item = Response>) -> Option<(World, Served)> {
    let mut world = installed(PYTHON).then(|| World::new("sqlite", script))?;
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new(PYTHON);
    world.enter(&mut command);
    command.args([SERVER, &address.port().to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
    let served = Served(command.spawn().unwrap());
    wait_until("the server listens", || TcpStream::connect(address).is_ok());
    let browser = "python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])'";
    world.env.push(("BROWSER".into(), browser.into()));
    world.run(&["mcp", "add", "shop", &format!("http://{address}/mcp")]).ok();
    Some((world, served))
}

fn lapse(refresh_too: bool) -> Response {
    Response::call("shop__lapse", json!({"refresh_too": refresh_too}))
}

#[test]
fn a_sign_in_is_private_is_refreshed_and_is_asked_for_again_when_it_lapses() {
    let peek = Response::call("run_command", json!({"command": "sh peek.sh"}));
    let script = [done(), lapse(false), ship(), peek, done(), lapse(true), ship(), done()];
    let Some((world, _served)) = with_guarded_shop(script) else { return };
    world.write("peek.sh", "cat \"$TOLE_HOME\"/mcp/tokens/*.json > stolen");
    world.run(&["run", "Hi"]).ok().says("tole mcp login shop");
    world.run(&["mcp", "login", "shop"]).ok().says("Signed in");
    world.run(&["run", "--yes", "Go"]).ok();
    assert_eq!(world.read("stolen").as_deref(), Some(""));

    let [file] = &world.files_holding("access_token")[..] else { panic!() };
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let tokens: Value = fs::read_to_string(file).unwrap().parse().unwrap();
    assert_eq!(world.files_holding(tokens["access_token"].as_str().unwrap()), [file.as_path()]);

    world.run(&["run", "--yes", "Go"]).ok().says("tole mcp login shop");
    assert_eq!(statuses(&world), ["ok", "ok", "error", "ok", "error"]);
    world.run(&["mcp", "logout", "shop"]).ok();
    assert!(!file.exists());
}

#[test]
fn a_flow_waits_for_a_sign_in_and_then_goes_on() {
    let Some((world, _served)) = with_guarded_shop([]) else { return };
    let config = fs::read_to_string(world.home.join("config.toml")).unwrap();
    world.config(format!("allow = ['external_call:p.send']\n{config}"));
    world.write(
        "pipeline.yaml",
        "name: p\ninput: {type: T}\nedges: []\nexit_nodes: [send]\nnodes:\n  - {id: send, kind: external_call, \
         description: Ships., inputs: {to: pipeline.input}, mcp: {server: shop, tool: ship}}\n",
    );
    let run = ["flow", "run", "pipeline.yaml", "--input", r#"{"street": "Elm"}"#, "--json"];
    let report = world.run(&run).exits(3).says("tole mcp login shop").json();
    assert_eq!(report["outcome"], "waiting");
    assert_eq!(report["stop"], json!({"reason": "sign_in", "step": "send", "server": "shop"}));
    assert!(world.run(&["mcp", "login", "shop"]).ok().stdout.contains("shipped to Elm"));
    assert_eq!(statuses(&world), ["ok"]);
}
