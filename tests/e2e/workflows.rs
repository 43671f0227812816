//! The built-in workflows: a scripted model, the real programs, and GitHub played on loopback.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::support::{STORES, World, installed, sh, wait_until};
use serde_json::{Value, json};
use tole_mock::{Mock, Response};

const PULL: &str = "http://github.localhost/o/r/pull/8";
const COMMENT: &str = "http://github.localhost/o/r/pull/8#issuecomment-1";
/// The rules that `docs/workflows.md` gives for `fix-gh-issue`.
const FIX_RULES: &str = "allow = ['edit_file', 'git:switch *', 'git:add *', 'git:commit *', \
    'git:push *', 'gh:pr create *', 'run_command:sh test.sh']";

/// GitHub's GraphQL endpoint, reached as a proxy, and an embedder for uteke.
#[derive(Default)]
struct StandIn {
    pulls: Mutex<Vec<Value>>,
    comments: Mutex<Vec<Value>>,
    /// It opens a pull request, and never says so.
    stalls: bool,
}

impl StandIn {
    fn serve(self, world: &mut World) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let variables = format!(
            "GH_HOST=github.localhost GH_TOKEN=made-up HTTP_PROXY={url} HTTPS_PROXY={url} \
             NO_PROXY=127.0.0.1 UTEKE_NO_UPDATE_CHECK=1 UTEKE_EMBEDDING_BACKEND=openai \
             UTEKE_EMBEDDING_BASE_URL={url}/v1 UTEKE_EMBEDDING_API_KEY=x UTEKE_EMBEDDING_MODEL=m \
             UTEKE_EMBEDDING_DIMS=4"
        );
        let pairs = variables.split(' ').map(|pair| pair.split_once('=').unwrap());
        world.env.extend(pairs.map(|(name, value)| (name.into(), value.into())));
        let stand_in = Arc::new(self);
        let shared = Arc::clone(&stand_in);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || shared.converse(&stream));
            }
        });
        stand_in
    }

    fn converse(&self, mut stream: &TcpStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let mut head = String::new();
        while reader.read_line(&mut head).ok()? > 2 {}
        let head = head.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
        let request = serde_json::from_reader(reader.take(length.parse().ok()?)).ok()?;
        let Some(answer) = self.answer(&request) else {
            return stream.read_to_end(&mut Vec::new()).ok().map(drop);
        };
        let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: application/json";
        write!(stream, "{head}\r\n\r\n{answer}").ok()
    }

    fn answer(&self, request: &Value) -> Option<Value> {
        let Some(query) = request["query"].as_str() else {
            let count = request["input"].as_array().map_or(1, Vec::len);
            let vector = |index| json!({"index": index, "embedding": [0.5, 0.5, 0.5, 0.5]});
            return Some(json!({"data": (0..count).map(vector).collect::<Vec<_>>()}));
        };
        let input = request["variables"]["input"].clone();
        let pull = json!({"id": "PR_8", "number": 8, "url": PULL, "baseRefName": "main"});
        let mut words = query.split_whitespace();
        words.find(|word| ["query", "mutation"].contains(word));
        let data = match words.next()?.split(['(', '{']).next()? {
            "IssueByNumber" => json!({"repository": {"hasIssuesEnabled": true, "issue": {
                "number": 7, "title": "add_tax is wrong", "body": "It subtracts the tax.",
            }}}),
            "RepositoryInfo" => json!({"repository": {
                "id": "R_1", "name": "r", "owner": {"login": "o"},
                "defaultBranchRef": {"name": "main"},
            }}),
            // It always finds none, so that gh's own check cannot hide a repeat.
            "PullRequestForBranch" => json!({"repository": {"pullRequests": {"nodes": []}}}),
            "PullRequestList" => {
                let nodes = vec![pull; self.pulls.lock().unwrap().len()];
                json!({"repository": {"pullRequests": {"nodes": nodes}}})
            }
            "PullRequestByNumber" => json!({"repository": {"pullRequest": pull}}),
            "PullRequestCreate" => {
                let mut pulls = self.pulls.lock().unwrap();
                pulls.push(input);
                if self.stalls && pulls.len() == 1 {
                    return None;
                }
                json!({"createPullRequest": {"pullRequest": {"id": "PR_8", "url": PULL}}})
            }
            "CommentCreate" => {
                self.comments.lock().unwrap().push(input);
                json!({"addComment": {"commentEdge": {"node": {"url": COMMENT}}}})
            }
            other => return Some(json!({"errors": [{"message": format!("no {other} here")}]})),
        };
        Some(json!({"data": data}))
    }
}

/// A model whose next reply is made from the results of its calls so far.
fn world(store: &str, next: impl Fn(&[&str]) -> Response + Send + Sync + 'static) -> World {
    let model = Mock::start(move |request| {
        let messages = request["messages"].as_array().unwrap().iter();
        let results = messages.filter(|message| message["role"] == "tool");
        next(&results.map(|result| result["content"].as_str().unwrap()).collect::<Vec<_>>())
    });
    let world = World::with_mock(store, model);
    world.write("tax.py", "def add_tax(price, tax):\n    return price - tax\n");
    world.write("test.sh", "grep -q 'price + tax' tax.py && echo passed\n");
    sh(&world, "git config --global user.name Test; git config --global user.email t@example.com");
    sh(&world, "git init -b main; git add .; git commit -m start; git init --bare ../remote");
    sh(&world, "git remote add origin http://github.localhost/o/r.git");
    sh(&world, "git remote set-url --push origin \"$HOME/remote\"; git push origin main");
    world
}

fn program(name: &str, args: &[&str]) -> Response {
    Response::call(name, json!({"args": args}))
}

fn rows(result: &str) -> Vec<Value> {
    result.lines().filter_map(|line| line.parse().ok()).collect()
}

/// A text field of the first row that has it.
fn field(result: &str, name: &str) -> String {
    rows(result).iter().find_map(|row| row[name].as_str()).unwrap_or("missing").to_owned()
}

/// Checks that the skill's text was sent, and what became of each call.
#[track_caller]
fn assert_ran(world: &World, skill: &str, expected: &[&str]) {
    assert!(world.mock.requests()[0]["messages"][0].to_string().contains(skill));
    let query = "SELECT tool || ' ' || risk || ' ' || status AS call, output FROM tool_calls";
    let calls = world.sql(&format!("{query} ORDER BY seq"));
    let found: Vec<_> = calls.as_array().unwrap().iter().map(|row| &row["call"]).collect();
    assert_eq!(found, expected, "{calls:#}");
}

/// Follows `fix-gh-issue`. Told that the outcome is unknown, it rashly tries again before it looks.
fn fixing(store: &str, with_cora: bool) -> World {
    let create =
        ["pr", "create", "--head", "fix-7", "--title", "Add the tax", "--body", "Fixes #7"];
    let world = world(store, move |results| match results.len() {
        0 => program("gh", &["issue", "view", "7", "--json", "number,title,body,comments"]),
        1 => {
            let title = field(results[0], "title");
            let symbol = title.split(' ').next();
            if with_cora {
                Response::call("cora_search", json!({"query": symbol}))
            } else {
                Response::call("search_files", json!({"pattern": symbol}))
            }
        }
        2 => program("git", &["switch", "-c", "fix-7"]),
        3 => {
            let path = if with_cora { field(results[1], "file") } else { "tax.py".into() };
            Response::call("edit_file", json!({"path": path, "old_text": "-", "new_text": "+"}))
        }
        4 => Response::call("run_command", json!({"command": "sh test.sh"})),
        5 => program("git", &["add", "--", "tax.py"]),
        6 => program("git", &["commit", "-m", "Add the tax"]),
        7 => program("git", &["push", "-u", "origin", "fix-7"]),
        8 => program("gh", &create),
        9 if results[8].contains("unknown") => program("gh", &create),
        10 => program("gh", &["pr", "list", "--head", "fix-7", "--json", "number,url"]),
        _ => Response::text(*results.last().unwrap()),
    });
    world.config(format!("{FIX_RULES}\nsandbox_writable = ['~/remote']"));
    world
}

const FIX: [&str; 6] = ["run", "Fix issue 7", "--skill", "fix-gh-issue", "--session", "s"];
const PATCHING: [&str; 6] = [
    "git write ok",
    "edit_file write ok",
    "run_command write ok",
    "git write ok",
    "git write ok",
    "git write ok",
];

#[test]
fn an_issue_becomes_a_pull_request() {
    if !installed("gh") || !installed("cora") {
        return;
    }
    let mut world = fixing("jsonl", true);
    let github = StandIn::default().serve(&mut world);
    let answer = world.run(&FIX).ok().stdout;

    let reading = ["gh read_only ok", "cora_search read_only ok"];
    assert_ran(&world, "Never force a push", &[&reading[..], &PATCHING, &["gh write ok"]].concat());
    assert!(answer.contains(PULL), "{answer}");
    assert!(sh(&world, "git -C ../remote show fix-7:tax.py").contains("price + tax"));
    let [pull] = &github.pulls.lock().unwrap()[..] else { panic!("not one pull request") };
    assert_eq!(
        ["headRefName", "baseRefName", "body"].map(|name| &pull[name]),
        ["fix-7", "main", "Fixes #7"]
    );
}

#[test]
fn a_kill_just_after_the_request_opens_no_second_pull_request() {
    if !installed("gh") {
        return;
    }
    for store in STORES {
        let mut world = fixing(store, false);
        let github = StandIn { stalls: true, ..StandIn::default() }.serve(&mut world);
        let mut tole = world.tole(&FIX).spawn().unwrap();
        wait_until("the request arrives", || {
            !github.pulls.lock().unwrap().is_empty() || tole.try_wait().unwrap().is_some()
        });
        tole.kill().and_then(|()| tole.wait()).unwrap();

        let resumed = world.run(&["resume", "s", "--yes"]).exits(3).says("outcome is unknown");
        let reading = ["gh read_only ok", "search_files read_only ok"];
        let after = ["gh write unknown", "gh write denied", "gh read_only ok"];
        assert_ran(&world, "Never force a push", &[&reading[..], &PATCHING, &after].concat());
        assert!(resumed.stdout.contains(PULL), "{resumed:?}");
        assert_eq!(github.pulls.lock().unwrap().len(), 1);
        world.run(&["verify", "s"]).ok();
    }
}

#[test]
fn the_findings_of_a_review_are_posted_once_most_severe_first() {
    if !installed("gh") || !installed("cora") {
        return;
    }
    let mut world = world("sqlite", |results| match results.len() {
        0 => program("gh", &["pr", "view", "8", "--json", "number,title,baseRefName,headRefName"]),
        1 => Response::call("cora_review", json!({"base": field(results[0], "baseRefName")})),
        2 => {
            let line =
                |row: &Value| format!("{} {}:{}\n", row["severity"], row["file"], row["line"]);
            let body: String = rows(results[1]).iter().map(line).collect();
            program("gh", &["pr", "comment", "8", "--body", &body.replace('"', "")])
        }
        _ => Response::text(results[2]),
    });
    world.write("a.rs", "// TODO: later\nfn main() { dbg!(parse().unwrap()); }\n");
    world.write("login.py", "password = \"correct-horse-9\"\n");
    sh(&world, "git switch -c topic; git add .; git commit -m topic");
    let github = StandIn::default().serve(&mut world);
    let args = ["run", "PR 8", "--skill", "cora-review-responder", "--allow", "gh:pr comment *"];
    let answer = world.run(&args).ok().stdout;

    let calls = ["gh read_only ok", "cora_review read_only ok", "gh write ok"];
    assert_ran(&world, "Group the findings", &calls);
    assert!(answer.contains(COMMENT), "{answer}");
    let [comment] = &github.comments.lock().unwrap()[..] else { panic!("not one comment") };
    let body = comment["body"].as_str().unwrap();
    assert_eq!(comment["subjectId"], "PR_8");
    assert!(body.starts_with("critical login.py:1\n") && body.contains(" a.rs:"), "{body}");
    let rank = |line: &str| ["cri", "maj", "min", "inf"].iter().position(|s| line.starts_with(s));
    assert!(body.lines().map(rank).is_sorted(), "{body}");
}

#[test]
fn a_question_is_answered_from_notes_and_code_with_no_approval() {
    if !installed("uteke") || !installed("cora") {
        return;
    }
    let mut world = world("jsonl", |results| match results.len() {
        0 => Response::call("uteke_recall", json!({"query": "tax"})),
        1 => Response::call("cora_brain", json!({"query": "add tax"})),
        2 => Response::call("read_file", json!({"path": field(results[1], "file")})),
        _ => Response::text(format!(
            "{} [memory {}] [{}:{}]",
            field(results[0], "content"),
            field(results[0], "memory_id"),
            field(results[1], "file"),
            rows(results[1])[0]["line"],
        )),
    });
    StandIn::default().serve(&mut world);
    let id = &sh(&world, "uteke --json remember -- 'The tax is in cents.'").parse::<Value>();
    let id = id.as_ref().unwrap()["id"].as_str().unwrap();
    let answer = world.run(&["run", "How is tax added?", "--skill", "docs-qna"]).ok().stdout;

    let calls = ["uteke_recall read_only ok", "cora_brain read_only ok", "read_file read_only ok"];
    assert_ran(&world, "cite its source", &calls);
    assert_eq!(answer, format!("The tax is in cents. [memory {id}] [tax.py:1]\n"));
    assert_eq!(sh(&world, "git status --short"), "");
}
