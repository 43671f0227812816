use std::sync::{Arc, Mutex};

use serde_json::json;
use tole_flow::{Progress, Runner};

use crate::{Case, cause, chain, has_python};

#[test]
fn references_constants_optional_inputs_and_fan_out_reach_one_long_lived_worker() {
    if !has_python() {
        return;
    }
    let nodes = [
        "a pure_function impl: 'extracted/m.py:a', fan_out: true, inputs: {x: pipeline.input.xs}, constants: {k: 10}",
        "b pure_function impl: 'm.py:b', inputs: {all: a.output, note: pipeline.input.note}",
        "c pure_function impl: 'm.py:c', inputs: {sum: b.output.sum}",
    ];
    let python = "calls = []
def a(x, k): calls.append(x); return x * k
async def b(all, note='absent'): return {'sum': sum(all), 'note': note}
def c(sum): return (sum, len(calls), {2, 1})";
    let input = "{type: T, required: [xs], optional: [note]}";
    let case = Case::new(&chain(&nodes).replace("{type: T}", input), python);
    let result = |input| case.run(&Runner::new(), input).1.result;
    assert_eq!(
        result(json!({"xs": [1, 2]})),
        json!({"a": [10, 20], "b": {"sum": 30, "note": "absent"}, "c": [30, 2, [1, 2]]})
    );
    assert_eq!(result(json!({"xs": [], "note": null}))["b"], json!({"sum": 0, "note": null}));
    assert!(cause(&case.run(&Runner::new(), json!({"xs": 1})).1).contains("no list"));
}

#[test]
fn dataclasses_and_enums_become_json() {
    if !has_python() {
        return;
    }
    let python = "import dataclasses, datetime, enum
class Size(enum.Enum): BIG = 'big'
@dataclasses.dataclass
class Box:
    size: Size
    due: datetime.date
def f(): return {Size.BIG: (Box(Size.BIG, datetime.date(2030, 1, 2)) for _ in range(1))}";
    let case = Case::new(&chain(&["a pure_function impl: 'm.py:f'"]), python);
    let (_, report) = case.run(&Runner::new(), json!({}));
    assert_eq!(report.result, json!({"a": {"big": [{"size": "big", "due": "2030-01-02"}]}}));
}

#[test]
fn printing_cannot_corrupt_the_result() {
    if !has_python() {
        return;
    }
    let python = r#"import os
def f():
    print('{"returned": 1}')
    os.write(1, b'raw\n')
    return 2"#;
    let printed = Arc::new(Mutex::new(Vec::new()));
    let heard = printed.clone();
    let runner = Runner::new().on_progress(move |progress| {
        if let Progress::Printed { text } = progress {
            heard.lock().unwrap().push(text.clone());
        }
    });
    let (_, report) =
        Case::new(&chain(&["a pure_function impl: 'm.py:f'"]), python).run(&runner, json!({}));
    assert_eq!(report.result, json!({"a": 2}));
    assert_eq!(*printed.lock().unwrap(), [r#"{"returned": 1}"#, "raw"]);
}

#[test]
fn a_pure_function_cannot_write() {
    if !has_python() {
        return;
    }
    let case = Case::new(
        &chain(&["a pure_function impl: 'm.py:f'"]),
        "def f(): open('effects', 'w').write('x')",
    );
    let warned = Arc::new(Mutex::new(false));
    let heard = warned.clone();
    let runner = Runner::new()
        .on_progress(move |p| *heard.lock().unwrap() |= matches!(p, Progress::Warning { .. }));
    let (_, report) = case.run(&runner, json!({}));
    // A system that has no sandbox must say so.
    if !*warned.lock().unwrap() {
        assert!(cause(&report).contains("(extracted/m.py:1)"), "{report:?}");
        assert_eq!(case.effects(), "");
    }
}

#[test]
fn each_way_to_fail_names_its_cause() {
    if !has_python() {
        return;
    }
    for (rest, body, words) in [
        (", timeout: 100ms", "import time; time.sleep(600)", "timed out after 100ms"),
        ("", "import os; os._exit(7)", "exit code 7"),
        ("", "return float('nan')", "not usable as JSON"),
        ("", "return eval('[' * 110 + ']' * 110)", "nested more than 100"),
        ("", "return {}['key']", "KeyError: 'key' (extracted/m.py:1)"),
    ] {
        let pipeline = chain(&[&format!("a pure_function impl: 'm.py:f'{rest}")]);
        let (_, report) =
            Case::new(&pipeline, &format!("def f(): {body}")).run(&Runner::new(), json!({}));
        assert!(cause(&report).contains(words), "{report:?}");
    }
}
