use serde_json::json;
use tole_flow::{Error, Flow, Problem, Runner, Severity};

use crate::{Case, chain, has_python};

fn problems(text: &str) -> Vec<Problem> {
    match Flow::parse(text) {
        Ok(flow) => flow.warnings().to_vec(),
        Err(Error::Invalid { problems, .. }) => problems,
        Err(error) => panic!("{error}"),
    }
}

#[track_caller]
fn check(text: &str, line: usize, severity: Severity, words: &str) {
    let found = problems(text);
    let is_it =
        |p: &Problem| p.line == line && p.severity == severity && p.to_string().contains(words);
    assert!(found.iter().any(is_it), "no {words:?} on line {line} in {found:#?}");
}

#[test]
fn every_mistake_is_reported_at_once_with_its_line_and_a_fix() {
    let text = "name: p
input: {type: T, required: [site]}
nodes:
  - id: a
    kind: hitl_gate
    descripton: x
    signal: go
    timeout: 1h30m
  - {id: b, kind: pure_funtion, description: x}
  - {id: c, kind: hitl_gate, description: x, signal: go,
     inputs: {x: pipeline.input.sites, y: a.output}}
edges:
  - {from: a, to: bb}
";
    for (line, words) in [
        (4, "lacks `description`"),
        (6, "did you mean `description`?"),
        (8, "`30s` or `90m`"),
        (9, "did you mean `pure_function`?"),
        (11, "did you mean `site`?"),
        (11, "add the edge `{from: a, to: c}`"),
        (13, "there is no node `bb`"),
    ] {
        check(text, line, Severity::Error, words);
    }
    assert_eq!(problems(text).len(), 7);
}

#[test]
fn a_cycle_is_spelled_out() {
    let gates = ["a hitl_gate signal: s", "b hitl_gate signal: s", "c hitl_gate signal: s"];
    let text = chain(&gates).replace("edges: [", "edges: [{from: c, to: a}, ");
    check(&text, 7, Severity::Error, "a -> b -> c -> a");
}

#[test]
fn a_gate_whose_answer_nothing_reads_gets_a_warning() {
    let text =
        |rest: &str| chain(&["ok hitl_gate signal: s", &format!("b hitl_gate signal: t{rest}")]);
    check(&text(""), 4, Severity::Warning, "add `when: ok.output.approved`");
    assert_eq!(problems(&text(", when: ok.output.approved")), []);
}

#[test]
fn crlf_a_bom_and_anchors_load_like_the_plain_file() {
    let text = "name: p\ndescription: |\n  one\n  two\ninput: {type: T}\nnodes:\n\
                - &g {id: b, kind: hitl_gate, description: x, signal: s}\n- {<<: *g, id: a}\n\
                - {<<: *g, id: c, when: a.output}\nedges: [{from: a, to: c}]\n";
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let flow = Case::new(&text, "").flow;
        assert_eq!(flow.waves(), [vec!["a", "b"], vec!["c"]]);
        assert_eq!(flow.description(), "one\ntwo");
        assert!(flow.mermaid().contains("n_a -->|when a.output| n_c"));
    }
}

#[test]
fn an_alias_bomb_and_absurd_nesting_are_refused() {
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(10));
    let bomb = format!("a0: &a0 x\n{}", String::from_iter((0..40).map(level)));
    assert!(problems(&bomb)[0].message.contains("over 16 MiB"));
    for nested in ["[".repeat(500_000), "- ".repeat(500_000), "{a: ".repeat(500_000)] {
        let message = &problems(&nested)[0].message;
        assert!(message.contains("64 levels") || message.contains("recursion"), "{message}");
    }
}

#[test]
fn no_cut_or_changed_character_makes_loading_panic() {
    let text = include_str!("../../../examples/flows/release-notes/pipeline.yaml");
    let mut refused = 0;
    for at in (0..text.len()).step_by(7) {
        let odd = ["é", "*x ", "{", ": ", "\n", "~"][at % 6];
        for text in [text[..at].to_owned(), format!("{}{odd}{}", &text[..at], &text[at + 1..])] {
            refused += usize::from(Flow::parse(text).is_err());
        }
    }
    assert!(refused > 300, "{refused}");
}

#[test]
fn a_schema_cannot_reach_a_file() {
    let schema = "{type: T, input_schema: {$ref: 'file:///no/such/schema.json'}}";
    let text = chain(&["a hitl_gate signal: s"]).replace("{type: T}", schema);
    check(&text, 2, Severity::Error, "refer only to its own");
}

#[test]
fn the_input_is_checked_against_what_is_declared_before_anything_is_written() {
    let input = "{type: T, required: [n], input_schema: {properties: {n: {type: integer}}}}";
    let case = Case::new(&chain(&["a hitl_gate signal: s"]).replace("{type: T}", input), "");
    let mut session = case.session();
    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    for (input, words) in [
        (json!({}), "lacks `n`"),
        (json!({"n": "3"}), "at /n: want integer"),
        (json!([]), "must be a JSON object"),
        (json!({"n": 1, "deep": deep}), "nested more than 100 levels"),
    ] {
        let error = Runner::new().start(&mut session, &case.flow, input).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    assert_eq!(session.facts().job, None);
}

#[test]
fn a_missing_module_is_a_warning_and_stops_a_run_before_its_first_step() {
    let nodes = ["a external_call impl: 'm.py:f'", "b pure_function impl: 'gone.py:f'"];
    let case = Case::new(&chain(&nodes), "def f(): open('effects', 'a').write('x')");
    assert!(case.flow.warnings()[0].message.contains("needs extracted/gone.py"));
    let error = Runner::new().start(&mut case.session(), &case.flow, json!({})).unwrap_err();
    assert!(matches!(error, Error::Invalid { .. }), "{error}");
    assert_eq!(case.effects(), "");
}

#[test]
fn checking_reads_the_modules_without_running_them() {
    if !has_python() {
        return;
    }
    let nodes = [
        "a pure_function impl: 'm.py:totl'",
        "b pure_function impl: 'm.py:total', constants: {rate: 1}",
    ];
    let case = Case::new(&chain(&nodes), "raise SystemExit\ndef total(rates): return 1");
    let found: Vec<_> = Runner::new().check(&case.flow).into_iter().map(|p| p.message).collect();
    let expected = [
        "extracted/m.py does not define `totl`",
        "`b` gives `rate`, which `total` does not take",
        "`total` needs `rates`, which `b` does not give",
    ];
    assert_eq!(found, expected);
}
