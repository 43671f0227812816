//! The system prompt, memory and skills.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
};

use serde_json::json;
use tole_core::CallStatus;
use tole_tools::{Boundary, Instructions, Skills, Toolbox};

use crate::support::{Bench, assert_has, utf16};

const SKILL: &str =
    "---\nname: tidy\ndescription: >\n  Tidy a\n  folder.\nlicense: MIT\n---\nSort by date.\n";

fn instructions(bench: &Bench) -> Instructions {
    Instructions::new(bench.path(".tole"), bench.path(".tole"))
}

/// The prompt, and the warnings about it.
fn prompt(bench: &Bench) -> (String, String) {
    let warnings = Arc::new(Mutex::new(String::new()));
    let sink = warnings.clone();
    let instructions =
        instructions(bench).on_warning(move |text| sink.lock().unwrap().push_str(text));
    (instructions.system_prompt(&bench.path("")), warnings.lock().unwrap().clone())
}

#[test]
fn the_built_in_prompt_and_all_tools_fit_a_small_model() {
    /// For `search_history`, which the host adds.
    const RESERVED: usize = 300;
    let bench = Bench::new();
    for name in ["../cora", "../uteke"] {
        bench.put(name, "");
        fs::set_permissions(bench.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let toolbox = Toolbox::new(Boundary::new()).data_dir("data").skills(Skills::new("config"));
    let tools = toolbox.search_path(&bench.root).tools();
    let sent: Vec<_> =
        tools.iter().map(|t| json!({"type": "function", "function": t.spec()})).collect();
    let bytes = json!([prompt(&bench).0, sent]).to_string().len();
    assert_eq!(tools.len(), 19);
    assert!(bytes + RESERVED < 6000, "{bytes} bytes");
}

#[test]
fn only_the_named_tools_are_offered_and_skills_are_listed_only_if_they_can_be_loaded() {
    let bench = Bench::new();
    let toolbox = Toolbox::new(Boundary::new()).skills(Skills::new("config"));
    let tools = toolbox.only(["read_file"]).tools();
    assert_eq!(tools.iter().map(|tool| &tool.spec().name).collect::<Vec<_>>(), ["read_file"]);
    assert_has(&prompt(&bench).0, "- fix-gh-issue: Fix");
    assert!(
        !instructions(&bench).for_tools(&tools).system_prompt(&bench.path("")).contains("skill")
    );
}

#[test]
fn the_prompt_holds_each_source_in_order() {
    let bench = Bench::new();
    bench.put(".tole/AGENTS.md", "PERSONAL");
    bench.put("AGENTS.md", "PROJECT");
    bench.put(".tole/memory.md", "- FACT");
    bench.put(".tole/skills/tidy/SKILL.md", SKILL);
    let prompt = instructions(&bench).add("ADDED").skill("docs-qna").system_prompt(&bench.path(""));

    let parts = [
        "You are tole",
        "PERSONAL",
        "PROJECT",
        "FACT",
        "- tidy: Tidy a folder.",
        "uteke_recall",
        "ADDED",
    ];
    assert!(parts.map(|part| prompt.find(part).unwrap()).is_sorted());
    assert!(!prompt.contains("Sort by date"));
}

#[test]
fn files_saved_on_windows_give_the_same_prompt() {
    let saved = |names: [&str; 2], encode: &dyn Fn(&str) -> Vec<u8>| {
        let bench = Bench::new();
        bench.put(names[0], encode("Café\nrules\n"));
        bench.put(&format!(".agents/skills/tidy/{}", names[1]), encode(SKILL));
        prompt(&bench)
    };
    let clean = saved(["AGENTS.md", "SKILL.md"], &|text| text.into());
    assert_has(&clean.0, "Café\nrules\n\n# Skills");
    let windows = |text: &str| format!("\r\n{}\r\n", text.replace('\n', "\r\n"));
    assert_eq!(
        saved(["agents.md", "skill.md"], &|t| format!("\u{feff}{}", windows(t)).into()),
        clean
    );
    assert_eq!(saved(["AGENTS.md", "SKILL.md"], &|text| utf16(&windows(text))), clean);
}

#[test]
fn a_cloned_link_does_not_put_a_guarded_file_in_the_prompt() {
    for target in [".env", "../outside", ".git/config", ".tole/config.toml"] {
        let mut bench = Bench::new();
        bench.put(target, SKILL.replace("Tidy", "hunter2"));
        bench.link("AGENTS.md", target);
        bench.link(".agents/skills/linked/SKILL.md", &format!("../../../{target}"));
        bench.put(".agents/skills/tidy/SKILL.md", SKILL);
        bench.link(".agents/skills/tidy/notes", &format!("../../../{target}"));

        let (prompt, warnings) = prompt(&bench);
        assert!(!prompt.contains("hunter2"), "{target}");
        assert_has(&warnings, "AGENTS.md is left out: it leads");
        for file in ["notes", &format!("../../../{target}")] {
            let call = bench.call("load_skill", json!({"name": "tidy", "file": file}));
            assert_eq!(call.status, CallStatus::Error, "{target}");
        }
    }
    let bench = Bench::new();
    bench.put("CLAUDE.md", "SHARED");
    bench.link("AGENTS.md", "CLAUDE.md");
    assert_has(&prompt(&bench).0, "SHARED");
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_its_cause() {
    let skill = ".agents/skills/bad/SKILL.md";
    for (name, bytes, cause) in [
        ("AGENTS.md", vec![b'x'; 200_000], "200000 bytes, and the limit is 131072"),
        ("AGENTS.md", b"caf\xe9".into(), "save it as UTF-8"),
        (skill, "Just text".into(), "between two lines of `---`"),
        (skill, "---\nname: bad\n---\n".into(), "no `description`"),
        (skill, "---\nname: a b\ndescription: x\n---\n".into(), "its name needs"),
        (skill, "---\nname: bad\ndescription: Use when: x\n---\n".into(), "line 3"),
        (skill, "---\nname: bad\ndescription:\u{a0}x\n---\n".into(), "no-break spaces"),
    ] {
        let bench = Bench::new();
        bench.put(name, bytes);
        let warnings = prompt(&bench).1;
        assert_has(&warnings, &format!("{name} is left out"));
        assert_has(&warnings, cause);
        assert!(instructions(&bench).skill("bad").check(&bench.path("")).is_err());
    }
}

#[test]
fn a_skill_and_its_files_load_on_demand() {
    let mut bench = Bench::new();
    bench.put(".tole/skills/tidy/SKILL.md", SKILL);
    bench.put(".tole/skills/tidy/references/order.md", "Oldest first.");
    assert_has(&bench.call("load_skill", json!({"name": "Tidy"})).output, "Sort by date.");
    let file = bench.call("load_skill", json!({"name": "tidy", "file": "references/order.md"}));
    assert_eq!(file.output, "Oldest first.");

    bench.put(".claude/skills/tidy/SKILL.md", SKILL.replace("date", "size"));
    assert_has(&bench.call("load_skill", json!({"name": "tidy"})).output, "Sort by size.");
    assert_eq!(
        bench.call("load_skill", json!({"name": "tody"})).output,
        "there is no skill `tody`; the skills are: cora-review-responder, docs-qna, fix-gh-issue, tidy"
    );
}

#[test]
fn a_remembered_fact_joins_the_users_own_lines_once() {
    let mut bench = Bench::new();
    bench.put(".tole/memory.md", "# Mine\r\n- tea");
    for _ in 0..2 {
        assert_eq!(bench.call("remember", json!({"text": "has a\n# cat"})).output, "Remembered.");
    }
    assert_eq!(bench.text(".tole/memory.md"), "# Mine\r\n- tea\r\n- has a # cat\r\n");
    assert_has(&prompt(&bench).0, "# Remembered\n# Mine\n- tea\n- has a # cat");

    bench.put(".tole/memory.md", "x".repeat(128 << 10));
    assert_has(&bench.call("remember", json!({"text": "more"})).output, "The memory is full");
}

#[test]
fn after_a_crash_the_memory_tells_whether_a_fact_was_kept() {
    for (found, status) in [("", CallStatus::Skipped), ("- tea\n", CallStatus::Ok)] {
        let mut bench = Bench::new();
        bench.crash_in("remember", json!({"text": "tea"}));
        bench.put(".tole/memory.md", found);
        assert_eq!(bench.session().resume().unwrap().unwrap().tool_calls[0].status, status);
        assert_eq!(bench.text(".tole/memory.md"), found);
    }
}
