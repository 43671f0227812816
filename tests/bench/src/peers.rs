//! How to run each peer. The message is the last argument.

use std::{fmt::Write, fs, path::PathBuf, process::Command};

use serde_json::json;

use crate::{
    bench::{Bench, Job},
    error::Result,
};

const READ_FILE: &str =
    "def read_file(path: str) -> str:\n    'Read a file.'\n    return open(path).read()\n";
const GRAPH: &str = "
import os, sys, uuid
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.prebuilt import create_react_agent
model = ChatOpenAI(model='m', base_url=os.environ['URL'], api_key='k')
with SqliteSaver.from_conn_string('graph.db') as saver:
    settings = {'configurable': {'thread_id': uuid.uuid4().hex}, 'recursion_limit': 500}
    graph = create_react_agent(model, [read_file], checkpointer=saver)
    graph.invoke({'messages': [('user', sys.argv[1])]}, settings)
";

type Setup = fn(&Bench, Job) -> Result<Job>;

/// Each peer's name, its program, and its set-up.
const PEERS: [(&str, &str, Setup); 5] = [
    ("tole-cli 0.9.0", "peer-tole", |bench, job| Ok(namesake(bench, job).args(["run", "--yes"]))),
    ("aichat 0.30.0", "aichat", |bench, job| {
        Ok(aichat(bench, job)?.args(["-s", "t", "--empty-session", "--save-session"]))
    }),
    ("llm 0.36", "llm", llm),
    ("pi 0.73.1", "pi", pi),
    ("LangGraph 1.3.6", "langgraph-python", |bench, job| {
        let script = job.write("graph.py", [READ_FILE, GRAPH].concat())?;
        Ok(job.env("URL", bench.mock.url()).env("LANGSMITH_TRACING", "false").args([script]))
    }),
];

/// The program, if it is installed. The installer's wrapper script is not measured.
pub(crate) fn path(program: &str) -> Option<PathBuf> {
    let Ok(path) = which::which(program) else {
        eprintln!("skipped: {program} is not installed");
        return None;
    };
    let wrapper = fs::read_to_string(&path).unwrap_or_default();
    let wrapped =
        wrapper.strip_prefix("#!/bin/sh\nexec \"").and_then(|rest| rest.split('"').next());
    Some(wrapped.map_or(path.clone(), Into::into))
}

fn find(bench: &Bench, program: &str) -> Result<Option<Job>> {
    path(program).map(|path| bench.job(path)).transpose()
}

pub(crate) fn installed(bench: &Bench) -> Result<Vec<(String, Job)>> {
    let mut jobs = Vec::new();
    for (name, program, setup) in PEERS {
        if let Some(job) = find(bench, program)? {
            jobs.push((name.to_owned(), setup(bench, job)?));
        }
    }
    Ok(jobs)
}

/// The two native peers, each about to continue a session of these messages.
pub(crate) fn continuing(bench: &Bench, messages: &[(&str, String)]) -> Result<Vec<(String, Job)>> {
    let mut jobs = Vec::new();
    if let Some(job) = find(bench, "peer-tole")? {
        let job = namesake(bench, job);
        job.args(["run", "--yes", "hi"]).once()?;
        let path = job.files("work/.tole/sessions")?.pop().ok_or("the peer wrote no log")?;
        let mut log = fs::read_to_string(&path)?;
        for (seq, (role, text)) in (100..).step_by(2).zip(messages) {
            let entry = json!({"kind": "entry", "seq": seq, "id": format!("e_{seq}"),
                "type": "message", "timestamp": 0, "payload": {"role": role, "text": text}});
            let phase = if *role == "user" { "planning" } else { "final" };
            let state = json!({"kind": "state", "seq": seq + 1, "pc": phase, "snapshot": false});
            writeln!(log, "[{entry},{state}]")?;
        }
        fs::write(&path, log)?;
        let id = path.file_stem().unwrap_or_default().to_string_lossy();
        jobs.push((PEERS[0].0.to_owned(), job.args(["resume", "--yes", &id])));
    }
    if let Some(job) = find(bench, "aichat")? {
        let mut session = "model: mock:m\nmessages:\n".to_owned();
        for (role, text) in messages {
            writeln!(session, "- role: {role}\n  content: {text}")?;
        }
        job.write("aichat/sessions/t.yaml", session)?;
        jobs.push((PEERS[1].0.to_owned(), aichat(bench, job)?.args(["-s", "t", "--save-session"])));
    }
    Ok(jobs)
}

/// An unrelated project of the same name.
fn namesake(bench: &Bench, job: Job) -> Job {
    let job = job.env("TOLE_BASE_URL", bench.mock.url()).env("TOLE_MODEL", "m");
    job.env("TOLE_API_KEY", "sk-test-123456").env("TOLE_NO_UPDATE_CHECK", "1")
}

fn aichat(bench: &Bench, job: Job) -> Result<Job> {
    let client = json!({"type": "openai-compatible", "name": "mock", "api_base": bench.mock.url(),
        "api_key": "k", "models": [{"name": "m", "supports_function_calling": true}]});
    let config = json!({"model": "mock:m", "function_calling": true, "use_tools": "all",
        "save_session": true, "compress_threshold": 0, "clients": [client]});
    job.write("aichat/config.yaml", config.to_string())?;
    let tools = json!([{"name": "read_file", "description": "Read a file",
        "parameters": {"type": "object", "properties": {"path": {"type": "string"}}}}]);
    job.write("aichat/functions/functions.json", tools.to_string())?;
    let script =
        job.write("aichat/functions/bin/read_file", "#!/bin/sh\ncat f0.txt >\"$LLM_OUTPUT\"\n")?;
    Command::new("chmod").arg("+x").arg(script).status()?;
    let folder = job.home.join("aichat");
    Ok(job.env("AICHAT_CONFIG_DIR", folder))
}

fn llm(bench: &Bench, job: Job) -> Result<Job> {
    let models = json!([{"model_id": "m", "model_name": "m", "api_base": bench.mock.url(),
        "supports_tools": true}]);
    job.write("llm/extra-openai-models.yaml", models.to_string())?;
    let folder = job.home.join("llm");
    Ok(job.env("LLM_USER_PATH", folder).args(["-m", "m", "--functions", READ_FILE, "--cl", "0"]))
}

fn pi(bench: &Bench, job: Job) -> Result<Job> {
    let mock = json!({"baseUrl": bench.mock.url(), "api": "openai-completions", "apiKey": "k",
        "models": [{"id": "m"}]});
    job.write("pi/models.json", json!({"providers": {"mock": mock}}).to_string())?;
    let folder = job.home.join("pi");
    let job =
        job.env("PI_CODING_AGENT_DIR", folder).env("PI_OFFLINE", "1").env("PI_TELEMETRY", "0");
    Ok(job.env("PI_SKIP_VERSION_CHECK", "1").args(["--provider", "mock", "--model", "m", "-p"]))
}
