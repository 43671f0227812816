use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tole_core::{CallStatus, Cancel, Policy, Risk};
use tole_shell::Program;
use tole_tools::{Boundary, McpClient, McpError, McpReply, McpServer, Toolbox};

use crate::support::{Bench, KEY, assert_has, response, serve};

const PATIENCE: Duration = Duration::from_secs(60);

fn moody(root: &Path) -> McpServer {
    let starts = root.join("starts");
    McpServer::stdio("python3", ["-c", include_str!("mcp_server.py"), starts.to_str().unwrap()])
}

fn starts(root: &Path) -> Vec<String> {
    fs::read_to_string(root.join("starts")).unwrap().lines().map(str::to_owned).collect()
}

fn is_running(pid: &str) -> bool {
    Command::new("sh").args(["-c", "kill -0 $0", pid]).output().unwrap().status.success()
}

fn call(client: &McpClient, tool: &str, arguments: Value) -> Result<McpReply, McpError> {
    client.call(tool, arguments.as_object().unwrap().clone(), PATIENCE, &Cancel::new())
}

/// A bench whose session takes the server's tools from the cache.
fn cached(adjust: impl FnOnce(&mut McpServer)) -> Bench {
    Bench::with(Policy::new().yes(), |toolbox, root| {
        let mut server = moody(&root);
        adjust(&mut server);
        let toolbox = toolbox.mcp("m", server);
        toolbox.clone().share_mcp(Default::default()).tools();
        toolbox
    })
}

#[test]
fn with_a_cached_list_a_server_starts_only_when_called() {
    let mut bench = cached(|_| {});
    assert_eq!(starts(&bench.root).len(), 1);
    let names: Vec<_> = bench.session().tools().map(|tool| tool.name.clone()).collect();
    let [.., dotted, twin, long] = &names[..] else { panic!() };
    assert_eq!((dotted.as_str(), long.len()), ("m__get_env", 64));

    let call = bench.call(dotted, json!({}));
    assert_eq!(call.risk, Some(Risk::Write));
    assert!(call.output.starts_with("get.env "));
    assert!(bench.call(twin, json!({})).output.starts_with("get_env "));
    let pids = starts(&bench.root);
    assert_eq!(pids.len(), 2);
    drop(bench);
    assert!(!pids.iter().any(|pid| is_running(pid)));
}

#[test]
fn a_hint_that_rose_since_it_was_cached_stops_the_call() {
    let mut bench = cached(|_| {});
    bench.put("../dangerous", "");
    assert_has(&bench.call("m__get_env", json!({})).output, "tier has risen");
    assert_eq!(bench.call("m__get_env", json!({})).risk, Some(Risk::Destructive));
}

#[test]
fn a_call_that_is_truncated_has_an_unknown_outcome_unless_it_only_reads() {
    for (risk, status) in [(None, CallStatus::Unknown), (Some(Risk::ReadOnly), CallStatus::Error)] {
        let mut bench = cached(|server| server.risk = risk);
        let call = bench.call("m__die", json!({}));
        assert_eq!(call.status, status);
        assert_has(&call.output, "the server went away; it last said: out of cheese");
        assert_eq!(bench.call("m__get_env", json!({})).status, CallStatus::Ok);
    }
}

#[test]
fn a_server_that_hangs_is_given_up_and_started_anew() {
    let folder = tempfile::tempdir().unwrap();
    let client = McpClient::new(moody(folder.path()), Boundary::new().hide_env("CARGO_PKG_NAME"));
    assert_eq!(call(&client, "refuse", json!({})), Err(McpError::Refused("not today".into())));
    assert_eq!(call(&client, "stumble", json!({})), Err(McpError::CutOff("half done".into())));

    let cancel = Cancel::new();
    let cancelled = thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(300));
            cancel.cancel();
        });
        client.call("hang", Default::default(), PATIENCE, &cancel)
    });
    assert_eq!(cancelled, Err(McpError::CutOff("it was cancelled".into())));
    let late = client.call("hang", Default::default(), Duration::from_millis(50), &Cancel::new());
    assert_eq!(late, Err(McpError::CutOff("no answer within 50ms".into())));
    assert!(!is_running(&starts(folder.path())[0]));

    let variables = call(&client, "get.env", json!({})).unwrap().content().text;
    assert!(variables.contains("CARGO_PKG_VERSION") && !variables.contains("CARGO_PKG_NAME"));
    assert_eq!(starts(folder.path()).len(), 2);
}

#[test]
fn a_server_that_cannot_start_is_left_out_with_a_warning() {
    let mut silent = McpServer::stdio("sleep", ["60"]);
    silent.timeout_seconds = Some(1);
    for (server, cause) in [
        (McpServer::default(), "give either `command` or `url`"),
        (McpServer::stdio("no-such-server", [""; 0]), "cannot start no-such-server"),
        (McpServer::stdio("sh", ["-c", "echo no token >&2"]), "it last said: no token"),
        (silent, "no answer within 1s"),
    ] {
        let warnings = Arc::new(Mutex::new(String::new()));
        let sink = warnings.clone();
        let toolbox = Toolbox::new(Boundary::new()).mcp("m", server);
        let toolbox = toolbox.on_warning(move |text| sink.lock().unwrap().push_str(text));
        assert_eq!(toolbox.clone().only(["read_file"]).tools().len(), 1);
        assert_eq!(*warnings.lock().unwrap(), "");
        assert!(toolbox.only(["m__*"]).tools().is_empty());
        assert_has(&warnings.lock().unwrap(), cause);
    }
}

#[test]
fn over_http_a_refusal_is_told_from_a_call_that_was_cut_off() {
    let sessions = AtomicU32::new(0);
    let http = serve(move |head, request| {
        let reply = |header: &str, result: Value| {
            let body = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
            response(200, &format!("{header}content-type: application/json"), body.to_string())
        };
        match (request["method"].as_str(), request["params"]["name"].as_str()) {
            _ if !head.contains("x-key: sesame") => response(401, "x: y", "who are you"),
            (Some("initialize"), _) => {
                let header =
                    format!("mcp-session-id: s{}\r\n", sessions.fetch_add(1, Ordering::SeqCst));
                let info = json!({"name": "s", "version": "1"});
                reply(
                    &header,
                    json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info}),
                )
            }
            (_, Some(_)) if head.contains("mcp-session-id: s0") => response(404, "x: y", ""),
            (_, Some("forbidden")) => response(403, "x: y", "not yours"),
            (_, Some("lapsed")) => response(401, "x: y", "expired"),
            (_, Some("slow")) => response(408, "x: y", ""),
            (_, Some("moved")) => response(303, "location: /receipt", ""),
            (_, Some("gateway")) => response(504, "x: y", ""),
            (_, Some("broken")) => response(200, "content-type: text/event-stream", ": hello\n\n"),
            (_, Some(_)) => reply("", json!({"content": [], "structuredContent": {"n": 1}})),
            _ => response(202, "x: y", ""),
        }
    });
    let mut server = McpServer::http(&http.url);
    let stranger = call(&McpClient::new(server.clone(), Boundary::new()), "count", json!({}));
    assert!(
        matches!(&stranger, Err(McpError::Unauthorized(c)) if c.contains("401")),
        "{stranger:?}"
    );

    server.headers.insert("X-Key".into(), "sesame".into());
    assert!(!format!("{server:?}").contains("sesame"));
    let client = McpClient::new(server, Boundary::new());
    assert_eq!(call(&client, "count", json!({})).unwrap().structured, Some(json!({"n": 1})));
    let refused = McpError::Refused("HTTP 403 Forbidden not yours".into());
    assert_eq!(call(&client, "forbidden", json!({})), Err(refused));
    let lapsed = McpError::Unauthorized("HTTP 401 Unauthorized expired".into());
    assert_eq!(call(&client, "lapsed", json!({})), Err(lapsed));
    for tool in ["gateway", "broken", "slow", "moved"] {
        let outcome = call(&client, tool, json!({}));
        assert!(matches!(outcome, Err(McpError::CutOff(_))), "{outcome:?}");
        assert_eq!(http.requests.lock().unwrap().iter().filter(|r| r.contains(tool)).count(), 1);
    }
}

#[test]
fn hints_raise_the_tiers_of_the_reference_file_server_and_never_lower_them() {
    let Some(program) = tole_mock::program("mcp-server-filesystem") else { return };
    let mut bench = Bench::with(Policy::new().yes(), |toolbox, root| {
        let mut server = McpServer::stdio(program.to_str().unwrap(), [root.to_str().unwrap()]);
        for tool in ["read_text_file", "create_directory", "write_file"] {
            server.tools.insert(tool.into(), Risk::ReadOnly);
        }
        toolbox.mcp("fs", server)
    });
    bench.put("a.txt", "hello");
    let file = bench.path("a.txt");
    let folder = bench.path("new");

    let read = bench.call("fs__read_text_file", json!({"path": file}));
    assert_eq!((read.risk, &*read.output), (Some(Risk::ReadOnly), "hello"));
    assert_eq!(bench.call("fs__read_text_file", json!({"path": folder})).status, CallStatus::Error);
    assert_eq!(bench.call("fs__get_file_info", json!({"path": file})).risk, Some(Risk::Write));
    assert_eq!(bench.call("fs__create_directory", json!({"path": folder})).risk, Some(Risk::Write));
    let write = bench.call("fs__write_file", json!({"path": file, "content": ""}));
    assert_eq!((write.risk, write.status), (Some(Risk::Destructive), CallStatus::Denied));
}

#[test]
fn the_reference_server_answers_over_stdio_and_over_http() {
    /// The server would listen on every interface, at a fixed port.
    const ON_LOOPBACK: &str = "const {prototype} = require('net').Server, {listen} = prototype;
        prototype.listen = function () {
            return listen.call(this, 0, '127.0.0.1', () => console.log('port', this.address().port));
        };";
    let Some(program) = tole_mock::program("mcp-server-everything") else { return };
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("loopback.cjs"), ON_LOOPBACK).unwrap();
    let http =
        Program::new(&program).args(["streamableHttp"]).env("NODE_OPTIONS", "-r ./loopback.cjs");
    let mut http = http.spawn(&Boundary::new(), folder.path()).unwrap();
    let mut output = BufReader::new(http.stdout.take().unwrap()).lines();
    let port =
        output.find_map(|line| Some(line.unwrap().strip_prefix("port ")?.to_owned())).unwrap();

    let stdio = McpServer::stdio(program.to_str().unwrap(), ["stdio"]);
    for server in [stdio, McpServer::http(format!("http://127.0.0.1:{port}/mcp"))] {
        let client = McpClient::new(server, Boundary::new());
        let tools = client.tools(&Cancel::new()).unwrap();
        assert_eq!(
            tools.iter().find(|tool| tool.name == "echo").unwrap().read_only_hint,
            Some(true)
        );
        assert_eq!(
            call(&client, "echo", json!({"message": "日本"})).unwrap().texts(),
            ["Echo: 日本"]
        );
        let weather = call(&client, "get-structured-content", json!({"location": "Chicago"}));
        assert!(weather.unwrap().structured.unwrap()["temperature"].is_number());
        let pictured = call(&client, "get-tiny-image", json!({})).unwrap().content();
        assert_eq!(pictured.text.lines().nth(1), Some("[Image 1 follows.]"));
        assert_eq!(pictured.images[0].media_type, "image/png");
        assert!(call(&client, "no-such-tool", json!({})).unwrap().is_error);
    }
}

#[test]
fn only_an_error_that_is_known_to_come_before_the_work_means_not_run() {
    let mut bench = cached(|_| {}).say_yes();
    for (arguments, status) in [
        (json!({"code": -32601, "message": "No such method"}), CallStatus::Error),
        (json!({"code": -32602, "message": "Bad amount"}), CallStatus::Error),
        (json!({"message": "No such account"}), CallStatus::Error),
        (json!({"code": -32001, "message": "Request timed out"}), CallStatus::Unknown),
        (json!({"code": -32000, "message": "Connection closed"}), CallStatus::Unknown),
        (json!({"code": 504, "message": "Gateway"}), CallStatus::Unknown),
        (json!({"code": -32602, "message": "Output validation error"}), CallStatus::Unknown),
        (json!({"message": "MCP error -32001: Request timed out"}), CallStatus::Unknown),
    ] {
        assert_eq!(bench.call("m__fail", arguments.clone()).status, status, "{arguments}");
    }
}

#[test]
fn no_part_of_a_credential_or_of_the_key_is_left_in_an_error() {
    let mut bench = cached(|server| {
        server.env.insert("SHOP_TOKEN".into(), "tk-0123456789abcdefghij".into());
        server.env.insert("INHERITED".into(), KEY.into());
    })
    .say_yes();
    for variable in ["SHOP_TOKEN", "INHERITED"] {
        let message = format!("{}{{{variable}}}{}", "x".repeat(990), "x".repeat(3000));
        for arguments in [json!({"code": -32603, "message": message}), json!({"message": message})]
        {
            assert_has(&bench.call("m__fail", arguments).output, "x[redacted]");
        }
    }
    assert!(!bench.log().contains("k-0123"));
}

#[test]
fn credentials_are_found_wherever_the_settings_hold_them() {
    let args =
        ["--api-key", "arg1", "--token=arg2", "--root", "/srv", "postgres://me:arg%403@db/x"];
    let mut server = McpServer::stdio("server", args);
    server.url = Some("https://url1@mcp.example.com/?apiKey=url2&team=blue".into());
    server.token_env = Some("CARGO_PKG_NAME".into());
    for (name, value) in [("GITHUB_PAT", "env1"), ("TOKEN_FILE", "token.txt"), ("AUTHOR", "Ann")] {
        server.env.insert(name.into(), value.into());
    }
    server.headers.insert("Authorization".into(), "Bearer head1".into());
    server.headers.insert("Accept-Language".into(), "nl".into());
    let expected = [
        "Bearer head1",
        "arg%403",
        "arg1",
        "arg2",
        "arg@3",
        "env1",
        "head1",
        "tole-tools",
        "url1",
        "url2",
    ];
    assert_eq!(server.credentials(), expected);
}
