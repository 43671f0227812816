//! Layered settings, `tole init` and `tole doctor`.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::{fs, io::Read, net::TcpListener};

use crate::support::{KEY, World};
use serde_json::json;
use tole_mock::{Mock, Response};

/// A world whose environment names no model, but for `variables`.
fn world(variables: &[(&str, &str)]) -> World {
    let mut world = World::with_mock("", Mock::start(|_| Response::text("ok")));
    let blank = ["TOLE_BASE_URL", "TOLE_MODEL", "TOLE_API_KEY"].map(|name| (name, ""));
    let url = world.mock.url();
    let all = blank.iter().chain(variables);
    world.env = all.map(|(name, value)| (name.to_string(), value.replace("URL", &url))).collect();
    world
}

/// The model and the key that a turn is sent with. `URL` stands for the server.
#[track_caller]
fn check(config: &str, variables: &[(&str, &str)], flags: &[&str], expected: (&str, Option<&str>)) {
    let world = world(variables);
    world.config(config.replace("URL", &world.mock.url()));
    world.run(&[&["run", "hi"], flags].concat()).ok();
    let key = world.mock.header("authorization");
    let key = key.as_deref().map(|header| header.trim_start_matches("Bearer "));
    assert_eq!((world.mock.requests()[0]["model"].as_str().unwrap(), key), expected);
}

const FILE: &str = "base_url = 'URL'\nmodel = 'file'\n";

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    check(FILE, &[], &[], ("file", None));
    check(FILE, &[("OPENAI_MODEL", "twin")], &[], ("twin", None));
    check(FILE, &[("OPENAI_MODEL", "twin"), ("TOLE_MODEL", "env")], &[], ("env", None));
    check(FILE, &[("TOLE_MODEL", "env")], &["--model", "flag"], ("flag", None));
}

#[test]
fn a_profile_ranks_with_the_source_that_chose_it() {
    let config = format!("profile = 'p'\n{FILE}[profiles.p]\nmodel = 'profile'\n");
    check(&config, &[], &[], ("profile", None));
    check(&config, &[("TOLE_MODEL", "env")], &[], ("env", None));
    check(&config, &[("TOLE_MODEL", "env")], &["--profile", "p"], ("profile", None));
    check(&config, &[("OPENAI_MODEL", "twin"), ("TOLE_PROFILE", "p")], &[], ("profile", None));
}

#[test]
fn a_key_goes_only_to_the_server_that_it_was_given_for() {
    let openai = ("OPENAI_API_KEY", "theirs");
    check(FILE, &[openai], &[], ("file", None));
    check("model = 'm'", &[openai, ("TOLE_BASE_URL", "URL")], &[], ("m", None));
    check("model = 'm'", &[openai, ("OPENAI_BASE_URL", "URL")], &[], ("m", Some("theirs")));
    check(FILE, &[openai, ("TOLE_API_KEY", "ours")], &[], ("file", Some("ours")));
    for top in ["base_url = 'https://hosted.invalid/v1'\n", ""] {
        let config = format!("{top}api_key = 'hosted'\n[profiles.p]\n{FILE}");
        check(&config, &[], &["--profile", "p"], ("file", None));
    }
    let inheriting = "profile = 'p'\n[profiles.p]\nmodel = 'm'\napi_key = 'hosted'";
    check(&format!("{FILE}{inheriting}"), &[], &[], ("m", Some("hosted")));
    let hosted = format!("base_url = 'https://hosted.invalid/v1'\n{inheriting}");
    check(&hosted, &[("OPENAI_BASE_URL", "URL")], &[], ("m", None));
}

#[test]
fn a_key_comes_from_a_named_variable_or_command() {
    check(
        &format!("{FILE}api_key_env = 'MINE'"),
        &[("MINE", "named")],
        &[],
        ("file", Some("named")),
    );
    check(&format!("{FILE}api_key_command = 'echo printed'"), &[], &[], ("file", Some("printed")));
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let world = world(&[]);
    let text = format!("\u{feff}{FILE}\nstore = 'SQLite'\n").replace("URL", &world.mock.url());
    let text = text.replace('\n', "\r\n");
    for bytes in
        [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        world.config(bytes);
        world.run(&["run", "hi"]).ok();
        assert_eq!(world.run(&["sessions", "--json"]).json()[0]["store"], "sqlite");
    }
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_line_and_never_quotes_a_key() {
    let world = world(&[]);
    for (config, expected) in [
        (
            "\nmodle = 'm'".to_owned(),
            "line 2: there is no setting `modle`\nhint: did you mean `model`?",
        ),
        ("[profiles.p]\nbaseurl = 'm'".to_owned(), "did you mean `base_url`?"),
        ("profile = 'locl'\n[profiles.local]".to_owned(), "did you mean `local`?"),
        ("ask_from = 'destructive'".to_owned(), "expected `read_only` or `write`"),
        ("allow = ['cargo test']".to_owned(), "`cargo test` is not a rule"),
        (format!("api_key = {KEY}"), "config.toml, line 1"),
        (
            format!("headers = 'Bearer {KEY}'"),
            "line 1: the value has the wrong type: string \"Bearer …\", expected a map",
        ),
        ("#".repeat(2 << 20), "limit of 1 MiB"),
    ] {
        world.config(config);
        assert!(!world.run(&["run", "hi"]).exits(2).says(expected).stderr.contains(KEY));
    }
}

#[test]
fn rules_add_up_across_sources_and_a_workspace_cannot_set_any() {
    let write = |path| json!({"path": path, "content": ""});
    let calls =
        ["b", "c", "d"].iter().fold(Response::call("write_file", write("a")), |reply, path| {
            reply.and_call("write_file", write(path))
        });
    let world = World::new("jsonl", [calls, Response::text("ok")]);
    world.config("allow = ['write_file:a']\ndeny = ['write_file:c']");
    world.write("config.toml", "yes = true");
    world.run(&["run", "go", "--allow", "write_file:b", "--allow", "write_file:c"]).exits(3);

    assert_eq!(
        ["a", "b", "c", "d"].map(|path| world.read(path).is_some()),
        [true, true, false, false]
    );
}

#[test]
fn init_tries_the_model_and_writes_a_file_that_works() {
    let world = world(&[("MINE", KEY)]);
    world.run(&["doctor", "--model-set"]).exits(2);
    world.run(&["init"]).exits(2).says("--base-url URL");
    let init =
        ["init", "--base-url", &world.mock.url(), "--model", "a \"b\"", "--api-key-env", "MINE"];
    world.run(&init).ok();
    world.run(&["doctor", "--model-set"]).ok();
    world.run(&["run", "hi"]).ok();

    assert_eq!(
        world.mock.requests().iter().map(|r| &r["model"]).collect::<Vec<_>>(),
        ["a \"b\""; 2]
    );
    assert!(world.files_holding(KEY).is_empty());
    world.run(&init).exits(2).says("left alone");
    world.run(&[&init[..], &["--force"]].concat()).ok();
    assert!(fs::exists(world.home.join("config.toml.old")).unwrap());
}

#[test]
fn doctor_shows_where_each_setting_came_from_and_what_to_fix() {
    let world = World::new("", [Response::text("ready"), Response::error(401, "{}")]);
    world.config("model = 'overridden'\nmax_steps = 7");
    let shown = world.run(&["doctor"]).ok().stdout;
    let words = shown.split_whitespace().collect::<Vec<_>>().join(" ");

    for expected in
        ["model m (from TOLE_MODEL variable)", "max_steps 7 (from config.toml)", "m answers"]
    {
        assert!(words.contains(expected), "no {expected:?} in {shown}");
    }
    assert!(!shown.contains(KEY) && !shown.contains("overridden"));
    assert!(world.run(&["doctor"]).exits(1).stdout.contains("fix: check the key"));
}

#[test]
fn completions_and_the_man_page_know_the_flags() {
    let world = world(&[]);
    for target in ["bash", "zsh", "fish", "man"] {
        let script = world.run(&["completions", target]).ok().stdout.replace("\\-", "-");
        assert!(script.contains("ask-from"), "{target}");
    }
}

#[test]
fn a_header_goes_only_to_its_own_server() {
    for (server, expected) in [("URL", Some("mine")), ("https://hosted.invalid", None)] {
        let world = world(&[("TOLE_BASE_URL", "URL"), ("TOLE_MODEL", "m")]);
        let config = format!("base_url = '{server}'\nheaders = {{ x-team = 'mine' }}");
        world.config(config.replace("URL", &world.mock.url()));
        world.run(&["run", "hi"]).ok();
        assert_eq!(world.mock.header("x-team").as_deref(), expected);
    }
}

#[test]
fn no_key_reaches_the_record_a_request_or_a_child() {
    let keys = ["made-up-named", "made-up-printed", "made-up-header", "made-up-query"];
    let printenv = Response::call("run_command", json!({"command": "printenv"}));
    let mut world = World::new("jsonl", [printenv, Response::text("ok")]);
    let url = format!("{}?key=made-up-query", world.mock.url());
    let variables = [("MINE", keys[0]), ("TOLE_BASE_URL", &url), ("TOLE_API_KEY", "")];
    world.env = variables.map(|(name, value)| (name.into(), value.into())).into();
    world.config(
        "api_key_command = 'echo made-up-printed'\nheaders = { x-api-key = 'made-up-header' }\n\
         [profiles.other]\napi_key_env = 'MINE'",
    );
    world.run(&["run", &keys.join(" "), "--session", "s", "--allow", "run_command:printenv"]).ok();

    let seen = format!("{:?} {:?}", world.entries("s"), world.mock.requests());
    assert!(seen.contains("TOLE_MODEL=m"), "{seen}");
    assert!(!seen.contains("made-up") && !seen.contains("MINE="), "{seen}");
}

#[test]
fn doctor_hides_a_key_that_stands_where_its_variable_should() {
    let world = world(&[]);
    world.config(format!("{FILE}api_key_env = '{KEY}'").replace("URL", &world.mock.url()));
    assert!(!format!("{:?}", world.run(&["doctor"]).exits(1)).contains(KEY));
}

#[test]
fn the_limits_and_the_threshold_are_those_of_the_settings() {
    let read = Response::call("read_file", json!({"path": "a"})).usage(90, 10);
    for (config, code, expected) in [
        ("max_steps = 1", 1, "limit of 1 steps"),
        ("max_turn_tokens = 100", 1, "limit of 100 tokens"),
        ("context_window = 9", 1, "window of 9"),
        ("ask_from = 'read_only'", 3, "Nobody could be asked"),
    ] {
        let world = World::new("jsonl", [read.clone(), Response::text("ok")]);
        world.write("a", "");
        world.config(config);
        world.run(&["run", "go"]).exits(code).says(expected);
    }
}

#[test]
fn a_deny_rule_that_names_no_tool_is_pointed_out() {
    let world = world(&[("TOLE_BASE_URL", "URL"), ("TOLE_MODEL", "m")]);
    let run = |rule| world.run(&["run", "hi", "--deny", rule]).ok();
    run("Run_Command:rm *").says("names none of the tools; did you mean `run_command`?");
    assert_eq!(run("run_command:rm *").stderr + &run("uteke_*").stderr, "");
}

/// Built without SOCKS, the HTTP library passes over such a proxy and connects directly.
#[test]
fn a_socks_proxy_is_used() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("socks5h://{}", proxy.local_addr().unwrap());
    let greeting = std::thread::spawn(move || {
        let mut version = [0];
        proxy.accept().unwrap().0.read_exact(&mut version).unwrap();
        version
    });
    let world = world(&[("ALL_PROXY", &address)]);
    world.config("base_url = 'http://model.invalid/v1'\nmodel = 'm'\nretries = 0");
    world.run(&["run", "hi"]).exits(1).says("through the proxy");
    crate::support::wait_until("the proxy is greeted", || greeting.is_finished());
    assert_eq!(greeting.join().unwrap(), [5]);
}
