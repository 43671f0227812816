//! Compiling, with scripted replies: right ones, and wrong ones of each kind.
#![cfg(unix)]

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tole_core::{
    Answer, MemoryStore, Policy, Question, Reply, ScriptedProvider, Session, SessionBuilder, Usage,
};
use tole_flow::{Change, Compiled, Compiler, Flow, Kind, Outcome, Runner, Source, Stop};

const PIPELINE: &str = "name: total
input: {type: Sheet, required: [path]}
nodes:
  - {id: read, kind: external_call, description: Read it., impl: 'extracted/sheet.py:read',
     inputs: {path: pipeline.input.path}, output: str}
  - {id: add, kind: pure_function, description: Add up., impl: 'extracted/sums.py:add',
     inputs: {text: read.output}}
edges: [{from: read, to: add}]
exit_nodes: [add]
";
const SHEET: &str = "def read(path):\n    return open(path).read()\n";
const SUMS: &str = "def add(text):\n    return sum(map(int, text.split()))\n";
const TESTS: &str = "from extracted.sums import add\ndef test_one():\n    assert add('4') == 4\n";
const SAMPLES: &str =
    r#"[{"input": {"path": "n"}, "outputs": {"read": "1 2 3"}, "expect": {"add": 6}}]"#;
const GOOD: [(&str, &str); 5] = [
    ("pipeline.yaml", PIPELINE),
    ("extracted/sheet.py", SHEET),
    ("extracted/sums.py", SUMS),
    ("tests/test_sums.py", TESTS),
    ("tests/samples.json", SAMPLES),
];

fn files(files: &[(&str, &str)]) -> Reply {
    let files: Vec<_> = files.iter().map(|(p, text)| json!({"path": p, "content": text})).collect();
    let mut reply = Reply::text(json!({"steps": [], "files": files}).to_string());
    reply.usage = Some(Usage::new(100, 20));
    reply
}

/// The good draft, with some files changed or added.
fn good_but(changes: &[(&str, &str)]) -> Reply {
    files(&[&GOOD[..], changes].concat())
}

struct Bench {
    folder: TempDir,
    store: MemoryStore,
    /// The last message of each request.
    asked: Arc<Mutex<Vec<String>>>,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("skill")).unwrap();
        fs::write(folder.path().join("skill/SKILL.md"), "Add up the numbers in a file.").unwrap();
        Self { folder, store: MemoryStore::new(), asked: Arc::default() }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }

    fn builder(&self) -> SessionBuilder {
        Session::builder().workspace(self.folder.path()).policy(Policy::new().yes())
    }

    /// A compiler that repairs for as long as there are replies.
    fn compiler(&self, replies: Vec<Reply>) -> Compiler {
        let asked = self.asked.clone();
        let repairs = replies.len().saturating_sub(1);
        let mut replies = replies.into_iter();
        let model = ScriptedProvider::from_fn(move |request| {
            asked.lock().unwrap().push(request.messages.last().unwrap().text().to_owned());
            replies.next().ok_or(tole_core::ProviderError::Unavailable("no reply".into()))
        });
        Compiler::new(Runner::new().provider(model)).repairs(repairs as u32)
    }

    fn skill(&self) -> Source {
        Source::skill(self.path("skill")).unwrap()
    }

    fn compile_from(&self, source: Source, replies: Vec<Reply>) -> Compiled {
        let mut session = self.builder().create(&self.store).unwrap();
        let compiled =
            self.compiler(replies).start(&mut session, source, self.path("out")).unwrap();
        assert!(tole_core::verify(&self.store, session.id(), None).unwrap().is_sound());
        compiled
    }

    fn compile(&self, replies: Vec<Reply>) -> Compiled {
        self.compile_from(self.skill(), replies)
    }
}

#[test]
fn a_sound_draft_becomes_a_flow_that_runs() {
    let bench = Bench::new();
    let compiled = bench.compile(vec![files(&GOOD)]);
    assert_eq!((compiled.outcome, &compiled.problems), (Outcome::Done, &vec![]));
    assert_eq!((compiled.tests_passed, compiled.samples_passed, compiled.repairs), (1, 1, 0));
    let kinds: Vec<_> = compiled.nodes.iter().map(|node| node.kind).collect();
    assert_eq!(kinds, [Kind::ExternalCall, Kind::PureFunction]);
    assert_eq!(json!(compiled.tokens), json!({"source": null, "compile": 120, "run": 0}));

    fs::write(bench.path("n"), "20 22").unwrap();
    let flow = Flow::load(bench.path("out")).unwrap();
    let builder = bench.builder();
    let report = Runner::new().start(
        &mut builder.create(&bench.store).unwrap(),
        &flow,
        json!({"path": "n"}),
    );
    assert_eq!(report.unwrap().result, json!({"add": 42}));
}

#[test]
fn each_kind_of_mistake_is_named_to_the_model_and_never_called_done() {
    let pipeline = |from, to| good_but(&[("pipeline.yaml", &PIPELINE.replace(from, to))]);
    let samples = |from, to| good_but(&[("tests/samples.json", &SAMPLES.replace(from, to))]);
    let sums = |text| good_but(&[("extracted/sums.py", text)]);
    let tests = |text| good_but(&[("tests/test_sums.py", text)]);
    let mut truncated = Reply::text("{\"files\": [");
    truncated.finish = Some("length".into());
    let mcp = "mcp: {server: disk, tool: read}";
    let cases = [
        (Reply::text("Sure! Here is your pipeline."), "it is not JSON"),
        (truncated, "the output limit truncated it"),
        (Reply::text(r#"{"files": [{"path": "pipeline.yaml"}]}"#), "missing field `content`"),
        (files(&[]), "pipeline.yaml is missing"),
        (good_but(&[("../evil.py", "")]), "`../evil.py` is not a path that you may write"),
        (good_but(&[("extracted/big.py", &"#".repeat(1 << 20))]), "over 100 files or 1 MiB"),
        (pipeline("read.output", "raed.output"), "did you mean `read`"),
        (pipeline("exit_nodes: [add]", ""), "has no `exit_nodes`"),
        (pipeline("sums.py", "gone.py"), "needs extracted/gone.py"),
        (pipeline("{text:", "{txt:"), "`add` gives `txt`"),
        (pipeline("impl: 'extracted/sheet.py:read'", mcp), "the MCP server `disk`, which is not"),
        (sums("def add(text:\n"), "is not valid Python"),
        (sums("def add(text):\n    pass\n"), "sums.py:add is a stub"),
        (sums("def add(text):\n    return 4\n"), "`add` gave 4, where the sample expects 6"),
        (sums("def add(text):\n    return 6\n"), "test_one failed: AssertionError"),
        (sums("import os\ndef add(text):\n    os._exit(0)\n"), "Python ended without an answer"),
        (good_but(&[("extracted/sheet.py", &format!("import nope\n{SHEET}"))]), "named 'nope'"),
        (tests("def test_one():\n    print(1)\n"), "no test in tests/test_*.py asserts on `add`"),
        (tests("def test_one():\n    'assert add(1)'\n"), "test_one does nothing"),
        (files(&GOOD[..4]), "tests/samples.json is missing"),
        (samples(r#""add": 6"#, ""), "no sample has an `expect` for `add`"),
        (samples(r#""read": "1 2 3""#, ""), "`outputs` must give it"),
        (samples(r#""1 2 3""#, r#""1", "add": 6"#), "only for the nodes that are not run"),
        (samples(r#""1 2 3""#, "[1]"), "breaks its own schema"),
        (samples(r#""path": "n""#, ""), "lacks `path`"),
        (samples(r#""1 2 3""#, r#"{"$recorded": "/calls/0"}"#), "nothing is recorded at"),
    ];
    for (reply, cause) in cases {
        let bench = Bench::new();
        let compiled = bench.compile(vec![reply.clone(), reply]);
        assert_eq!((compiled.outcome, compiled.repairs), (Outcome::Failed, 1), "{cause}");
        assert!(compiled.problems.join("\n").contains(cause), "{cause}: {:?}", compiled.problems);
        assert!(matches!(&bench.asked()[..], [_, repair] if repair.contains(cause)), "{cause}");
        assert!(!bench.path("evil.py").exists());
    }
}

#[test]
fn repairs_build_on_the_draft_and_stop_once_it_is_sound() {
    let bench = Bench::new();
    let wrong = good_but(&[("extracted/sums.py", "def add(text):\n    return 4\n")]);
    let mend = files(&[("extracted/sums.py", SUMS)]);
    let compiled = bench.compile(vec![wrong, Reply::text("Oops"), mend, Reply::text("Unasked")]);
    assert_eq!((compiled.outcome, compiled.repairs, bench.asked().len()), (Outcome::Done, 2, 3));
    assert!(bench.asked()[2].contains("not JSON") && bench.asked()[2].contains("expects 6"));
    assert_eq!(bench.read("out/extracted/sums.py"), SUMS);
}

#[test]
fn a_stub_is_saved_and_reported_and_is_not_done() {
    let bench = Bench::new();
    let stub = "def read(path):\n    raise NotImplementedError('which server?')\n";
    let compiled = bench.compile(vec![good_but(&[("extracted/sheet.py", stub)]), files(&[])]);
    assert_eq!((compiled.outcome, compiled.repairs), (Outcome::Failed, 0));
    assert_eq!(compiled.stubs, ["extracted/sheet.py:read"]);

    // The person writes it, and the model's stub no longer counts.
    fs::write(bench.path("out/extracted/sheet.py"), SHEET).unwrap();
    let compiled = bench.compile(vec![good_but(&[("extracted/sheet.py", stub)])]);
    assert_eq!((compiled.outcome, compiled.stubs.len()), (Outcome::Done, 0));
    assert!(bench.asked()[1].contains("return open(path).read()"));
    assert_eq!(bench.read("out/extracted/sheet.py"), SHEET);
    assert_eq!(bench.read("out/extracted/sheet.py.new"), stub);
    let kept: Vec<_> = compiled.files.iter().filter(|file| file.change == Change::Kept).collect();
    assert_eq!(json!(kept), json!([{"path": "extracted/sheet.py", "change": "kept"}]));
}

#[test]
fn a_persons_file_is_what_gets_tested_and_a_failing_draft_replaces_no_flow() {
    let bench = Bench::new();
    bench.compile(vec![files(&GOOD)]);
    let mine = "def add(text):\n    return 4\n";
    fs::write(bench.path("out/extracted/sums.py"), mine).unwrap();
    let renamed = PIPELINE.replace("total", "sum");
    let compiled = bench.compile(vec![good_but(&[("pipeline.yaml", &renamed)])]);
    assert_eq!(compiled.problems, ["sample 1: `add` gave 4, where the sample expects 6"]);
    assert_eq!(compiled.folder, Some(bench.path("out/draft")));
    assert_eq!(bench.read("out/draft/pipeline.yaml"), renamed);
    assert_eq!(
        [bench.read("out/pipeline.yaml"), bench.read("out/extracted/sums.py")],
        [PIPELINE, mine]
    );
}

#[test]
fn a_file_edited_while_compiling_is_kept_and_the_result_is_not_done() {
    let bench = Bench::new();
    bench.compile(vec![files(&GOOD)]);
    let path = bench.path("out/extracted/sums.py");
    let edit = move |_: &Question| fs::write(&path, "# mine").map(|()| Answer::Yes).unwrap();
    let builder = bench.builder().policy(Policy::new()).approver(edit);
    let mut session = builder.create(&bench.store).unwrap();
    let compiler = bench.compiler(vec![files(&GOOD)]);
    let compiled = compiler.start(&mut session, bench.skill(), bench.path("out")).unwrap();
    assert_eq!(
        (compiled.outcome, &*bench.read("out/extracted/sums.py")),
        (Outcome::Failed, "# mine")
    );
    assert!(compiled.problems[0].contains("sums.py was edited meanwhile"));
}

#[test]
fn no_code_runs_and_no_file_is_written_without_the_gate() {
    let bench = Bench::new();
    let loud = format!("print('ran')\n{SUMS}");
    let printed = Arc::new(Mutex::new(0));
    let count = printed.clone();
    let runner = Runner::new()
        .provider(ScriptedProvider::new([good_but(&[("extracted/sums.py", &loud)])]))
        .on_progress(move |progress| {
            *count.lock().unwrap() +=
                usize::from(matches!(progress, tole_flow::Progress::Printed { .. }));
        });
    let compiler = Compiler::new(runner);
    let builder = |policy| bench.builder().policy(policy);
    let mut session = builder(Policy::new()).create(&bench.store).unwrap();
    let compiled = compiler.start(&mut session, bench.skill(), bench.path("out")).unwrap();
    assert!(matches!(compiled.stop, Some(Stop::Approval { step, .. }) if step == "try_draft"));
    let id = session.id();
    drop(session);
    let resume = |builder: SessionBuilder| {
        compiler.resume(&mut builder.open(&bench.store, id).unwrap()).unwrap()
    };

    let refuse = |question: &Question| {
        assert!(format!("{:?}", question.preview).contains("print('ran')"));
        Answer::No { reason: None }
    };
    assert_eq!(resume(builder(Policy::new()).approver(refuse)).outcome, Outcome::Failed);
    assert_eq!(*printed.lock().unwrap(), 0);

    let denied =
        resume(builder(Policy::new().yes().deny("write_file:out/tests/*".parse().unwrap())));
    assert!(matches!(denied.stop, Some(Stop::Failed { step, .. }) if step == "save"));
    assert!(!bench.path("out").exists());

    let done = resume(bench.builder());
    assert_eq!((done.outcome, *printed.lock().unwrap()), (Outcome::Done, 1));
    assert_eq!(resume(builder(Policy::new())), done);
}

#[test]
fn a_drafts_code_cannot_write() {
    if tole_shell::sandbox_status() == tole_shell::SandboxStatus::Unavailable {
        return tole_mock::skip("this system has no sandbox");
    }
    let bench = Bench::new();
    let sums = format!("open('litter', 'w')\n{SUMS}");
    let compiled = bench.compile(vec![good_but(&[("extracted/sums.py", &sums)])]);
    assert!(compiled.problems[0].contains("PermissionError") && !bench.path("litter").exists());
}

#[test]
fn after_the_model_failed_only_the_missing_reply_is_asked_for() {
    let bench = Bench::new();
    let mut session = bench.builder().create(&bench.store).unwrap();
    let compiler = bench.compiler(vec![files(&GOOD[..4])]).repairs(2);
    let compiled = compiler.start(&mut session, bench.skill(), bench.path("out")).unwrap();
    assert_eq!(compiled.stop.unwrap().to_string(), "`repair_1` failed: no reply");

    let compiled = bench.compiler(vec![files(&GOOD[4..])]).resume(&mut session).unwrap();
    assert_eq!((compiled.outcome, compiled.tokens.compile), (Outcome::Done, 240));
    assert_eq!(bench.asked()[1..], [bench.asked()[1].clone(), bench.asked()[1].clone()]);
}

#[test]
fn a_conversations_calls_are_the_samples_and_its_tokens_the_measure() {
    let bench = Bench::new();
    let numbers = "1 ".repeat(20_000);
    let spent = |mut reply: Reply| {
        reply.usage = Some(Usage::new(4000, 50));
        reply
    };
    let script = [Reply::call("sheet", json!({"path": "n"})), Reply::text("20000")].map(spent);
    let builder = bench.builder().provider(ScriptedProvider::new(script));
    let mut chat = builder.tool(Sheet::new(&numbers)).create(&bench.store).unwrap();
    assert!(Source::session(chat.record()).unwrap_err().to_string().contains("no conversation"));
    chat.send("Add up n").unwrap();

    let samples = json!([{
        "input": {"$recorded": "/calls/0/arguments"},
        "outputs": {"read": {"$recorded": "/calls/0/result"}},
        "expect": {"add": 20_000},
    }]);
    let replies = vec![files(&GOOD), files(&[("tests/samples.json", &samples.to_string())])];
    let compiled = bench.compile_from(Source::session(chat.record()).unwrap(), replies);
    assert_eq!(json!(compiled.tokens), json!({"source": 8100, "compile": 240, "run": 0}));
    assert_eq!(compiled.outcome, Outcome::Done);
    let [task, repair] = &bench.asked()[..] else { panic!() };
    assert!(task.contains("Add up n") && task.contains("bytes left out"));
    assert!(repair.contains("no sample uses a recorded call"));
    let saved: Value = serde_json::from_str(&bench.read("out/tests/samples.json")).unwrap();
    assert_eq!(
        (&saved[0]["input"], &saved[0]["outputs"]["read"]),
        (&json!({"path": "n"}), &json!(numbers))
    );
}

struct Sheet(tole_core::ToolSpec, String);

impl Sheet {
    fn new(text: &str) -> Self {
        Self(tole_core::ToolSpec::new("sheet", "", json!({})), text.into())
    }
}

impl tole_core::Tool for Sheet {
    fn spec(&self) -> &tole_core::ToolSpec {
        &self.0
    }

    fn plan(
        &self,
        _: &Value,
        _: &tole_core::ToolContext<'_>,
    ) -> Result<tole_core::Plan, tole_core::ToolError> {
        Ok(tole_core::Plan::new(tole_core::Risk::ReadOnly, "n", "it reads"))
    }

    fn run(
        &self,
        _: &tole_core::Permit<'_>,
        _: &tole_core::ToolContext<'_>,
    ) -> Result<tole_core::Output, tole_core::ToolError> {
        Ok(self.1.as_str().into())
    }
}

/// The guide's example has a judge, a fan-out, a gate and a `when`.
#[test]
fn the_example_in_the_guide_compiles_and_its_judge_needs_a_reason() {
    let guide = include_str!("../../src/compile/guide.md");
    let block = |tag| guide.split_once(tag).unwrap().1.split_once("```").unwrap().0;
    let module = "import csv
def read_ledger(path):
    return open(path).read()
def late_rows(text, days):
    rows = [{**row, 'days': int(row['days'])} for row in csv.DictReader(text.splitlines())]
    return [row for row in rows if row['days'] > days]
def to_chase(rows, verdicts):
    return [row['customer'] for row, v in zip(rows, verdicts) if not v['disputed']]
";
    let tests = "from extracted.invoices import *
def test_nothing():
    assert to_chase(late_rows('', 1), []) == []
";
    let draft = files(&[
        ("pipeline.yaml", block("```yaml\n")),
        ("extracted/invoices.py", module),
        ("tests/test_invoices.py", tests),
        ("tests/samples.json", block("```json\n")),
    ]);
    let reason = json!({"steps": [{"node": "disputed", "why": "Notes are prose."}], "files": []});
    let bench = Bench::new();
    let compiled = bench.compile(vec![draft, Reply::text(reason.to_string())]);
    assert!(bench.asked()[1].ends_with("\n\n- `steps` does not say why `disputed` needs a model"));
    assert_eq!((compiled.outcome, &*compiled.nodes[2].why), (Outcome::Done, "Notes are prose."));
    // 44 bytes of prompt, 115 of schema and 18 of answer.
    assert_eq!(compiled.tokens.run, Some(45));
}

#[test]
fn a_skill_brings_its_text_files_and_no_secret() {
    let bench = Bench::new();
    fs::remove_file(bench.path("skill/SKILL.md")).unwrap();
    assert!(
        Source::skill(bench.path("skill")).unwrap_err().to_string().contains("neither a SKILL.md")
    );
    let files: [(_, &[u8]); 6] = [
        ("skill.md", "\u{feff}Add\r\nup.\r\n".as_bytes()),
        ("notes/rules.txt", b"Skip blank lines."),
        (".env", b"TOKEN=hush"),
        (".git/config", b"hush"),
        ("logo.png", b"\x89PNG"),
        ("compiled/pipeline.yaml", b"hush"),
    ];
    for (path, bytes) in files.map(|(path, bytes)| (bench.path("skill").join(path), bytes)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    std::os::unix::fs::symlink(bench.path("skill/.env"), bench.path("skill/link.txt")).unwrap();
    let source = Source::skill(bench.path("skill/skill.md")).unwrap();
    let names: Vec<_> =
        source.left_out().iter().map(|why| why.split(' ').next().unwrap()).collect();
    assert_eq!(names, [".env", "link.txt", "logo.png"]);
    bench.compile_from(source, vec![Reply::text("No.")]);
    let task = &bench.asked()[0];
    assert!(
        task.contains(">\nAdd\nup.\n<") && task.contains("Skip blank") && !task.contains("hush")
    );

    fs::write(bench.path("skill/big.txt"), "x".repeat(512 << 10)).unwrap();
    bench.compile(vec![Reply::text("No.")]);
    let task = &bench.asked()[1];
    assert!(
        task.contains(r#""big.txt" bytes=524288 not_shown"#) && task.len() < 1000,
        "{task:.999}"
    );
}

/// The reply with more fields in its JSON.
fn with_fields(reply: Reply, fields: Value) -> Reply {
    let mut answer: Value = serde_json::from_str(&reply.text).unwrap();
    answer.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    Reply::text(answer.to_string())
}

#[test]
fn a_sentence_around_the_json_is_passed_over_and_the_guesses_are_saved() {
    let bench = Bench::new();
    let reply = with_fields(files(&GOOD), json!({"assumptions": ["No ![](x) <b>cents</b>."]}));
    let wordy =
        Reply::text(format!("Here is {{your}} flow:\n```json\n{}\n```\nEnjoy!", reply.text));
    assert_eq!(bench.compile(vec![wordy]).outcome, Outcome::Done);
    let report = bench.read("out/compile-report.md");
    assert!(report.contains("## Assumptions\n\n- No !\\[](x) \\<b>cents\\</b>.\n"), "{report}");
}

#[test]
fn the_input_must_have_the_names_of_the_sample() {
    let bench = Bench::new();
    fs::write(bench.path("skill/sample-input.json"), "\u{feff}{\"file\": \"n\"}\r\n").unwrap();
    assert_eq!(
        bench.compile(vec![files(&GOOD)]).problems,
        [
            "with the sample input, the input of `total` lacks `path`",
            "the sample input has `file`, which the pipeline's `input` lacks"
        ]
    );
    let source = bench.skill().sample_input(json!({"path": "n"}));
    assert_eq!(bench.compile_from(source, vec![files(&GOOD)]).outcome, Outcome::Done);
}

#[test]
fn a_sample_reports_every_difference_and_so_does_a_later_test() {
    let bench = Bench::new();
    let sums = "def add(text):\n    return 4 if text == '4' else {'sum': 6.01, 'all': [1, 2, 4]}\n";
    let samples = SAMPLES.replace(": 6", r#": {"sum": 6, "all": [1, 2, 3]}"#);
    let draft = good_but(&[("extracted/sums.py", sums), ("tests/samples.json", &samples)]);
    let differences = [
        "sample 1: `add` gave 6.01 at /sum, where the sample expects 6",
        "sample 1: `add` gave 4 at /all/2, where the sample expects 3",
    ];
    assert_eq!(bench.compile(vec![draft]).problems, differences);
    let flow = Flow::load(bench.path("out")).unwrap();
    let tested = Runner::new().test(&flow, &tole_core::Cancel::new()).unwrap();
    assert_eq!((tested.tests_passed, tested.samples_passed), (1, 0));
    assert_eq!(tested.problems, differences);
}

#[test]
fn a_skills_scripts_are_carried_along() {
    let bench = Bench::new();
    fs::create_dir(bench.path("skill/scripts")).unwrap();
    fs::write(bench.path("skill/scripts/total.py"), SUMS).unwrap();
    fs::write(bench.path("skill/scripts/loud.py"), "raise SystemExit('usage')").unwrap();
    let sums = "from extracted.skill.scripts.total import add\n";
    let draft =
        with_fields(good_but(&[("extracted/sums.py", sums)]), json!({"copies": ["scripts"]}));
    assert_eq!(bench.compile(vec![draft]).problems, [""; 0]);
    assert_eq!(bench.read("out/extracted/skill/scripts/total.py"), SUMS);
    let outside = with_fields(files(&GOOD), json!({"copies": ["../out"]}));
    assert!(bench.compile(vec![outside]).problems[0].contains("no file or folder of the skill"));
}

#[test]
fn an_update_asks_only_about_what_changed_and_keeps_ids_and_edits() {
    let bench = Bench::new();
    let skill = "# Read\nRead the file.\n\n# Add\nAdd up.\n";
    fs::write(bench.path("skill/SKILL.md"), skill).unwrap();
    fs::write(bench.path("skill/rules.md"), "Whole numbers.").unwrap();
    let pipeline = PIPELINE.replace("output: str", "output: str, source: {section: Read}");
    bench.compile(vec![good_but(&[("pipeline.yaml", &pipeline)])]);
    let mine = format!("# Mine\n{SHEET}");
    fs::write(bench.path("out/extracted/sheet.py"), &mine).unwrap();
    let update = |replies| {
        let mut session = bench.builder().create(&bench.store).unwrap();
        let compiler = bench.compiler(replies).update(true);
        compiler.start(&mut session, bench.skill(), bench.path("out")).unwrap()
    };

    fs::write(bench.path("skill/SKILL.md"), format!("\u{feff}{}\r\n", skill.replace('\n', "\r\n")))
        .unwrap();
    let same = update(vec![]);
    assert_eq!((same.outcome, same.up_to_date, bench.asked().len()), (Outcome::Done, true, 1));

    fs::write(bench.path("skill/rules.md"), "Any numbers.").unwrap();
    let renamed = pipeline.replace("id: read", "id: load").replace("read.output", "load.output");
    let renamed = renamed.replace("from: read", "from: load");
    let aside = update(vec![files(&[("pipeline.yaml", &renamed)])]);
    assert_eq!(
        aside.problems[0],
        "the node `read` must keep its id: its section `Read` is unchanged"
    );
    assert_eq!(bench.read("out/pipeline.yaml"), pipeline);

    let sums = SUMS.replace("int", "float");
    assert_eq!(update(vec![files(&[("extracted/sums.py", &sums)])]).outcome, Outcome::Done);
    assert!(
        bench.asked()[2].contains("\n- changed: rules.md\nThese nodes keep their ids: [\"read\"]")
    );
    assert_eq!(
        [bench.read("out/extracted/sums.py"), bench.read("out/extracted/sheet.py")],
        [sums, mine]
    );
    assert!(update(vec![]).up_to_date);
}

#[test]
fn with_a_skill_and_a_session_the_calls_that_the_flow_lacks_are_named() {
    let bench = Bench::new();
    let calls = ["n", "rates"].map(|path| Reply::call("sheet", json!({"path": path})));
    let model = ScriptedProvider::new(calls.into_iter().chain([Reply::text("6")]));
    let mut chat =
        bench.builder().provider(model).tool(Sheet::new("1 2 3")).create(&bench.store).unwrap();
    chat.send("Add up n").unwrap();
    let samples = SAMPLES.replace(r#""1 2 3""#, r#"{"$recorded": "/calls/0/result"}"#);
    let source = bench.skill().and(Source::session(chat.record()).unwrap());
    let compiled = bench.compile_from(source, vec![good_but(&[("tests/samples.json", &samples)])]);
    assert_eq!(compiled.missing_calls, [r#"sheet {"path":"rates"}"#]);
    assert!(["Add up the numbers", "Add up n"].iter().all(|part| bench.asked()[0].contains(part)));
}
