//! The system prompt and skills.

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
fn a_tool_or_a_built_in_skill_is_offered_only_with_its_program() {
    let bench = Bench::new();
    let offered = || {
        let toolbox = Toolbox::new(Boundary::new()).skills(Skills::new("config"));
        let tools = toolbox.search_path(&bench.root).tools();
        let prompt = instructions(&bench).for_tools(&tools).system_prompt(&bench.path(""));
        (tools.iter().any(|tool| tool.spec().name == "gh"), prompt.matches("\n- ").count())
    };
    assert_eq!(offered(), (false, 0));
    bench.put("../gh", "");
    fs::set_permissions(bench.path("../gh"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(offered(), (true, 1));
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
        let (prompt, warnings) = prompt(&bench);
        (prompt.split_once("Café").unwrap().1.to_owned(), warnings)
    };
    let clean = saved(["AGENTS.md", "SKILL.md"], &|text| text.into());
    assert_has(&clean.0, "\nrules\n\n# Skills");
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
        ("AGENTS.md", vec![b'x'; 300_000], "300000 bytes, and the limit is 262144"),
        ("AGENTS.md", b"caf\xe9".into(), "save it as UTF-8"),
        (skill, "Just text".into(), "between two lines of `---`"),
        (skill, "---\nname: bad\n---\n".into(), "no `description`"),
        (skill, "---\nname: bad\ndescription: \"x\" y\n---\n".into(), "line 3"),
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
fn in_a_subfolder_the_prompt_has_the_repositorys_files_from_the_top_down() {
    let bench = Bench::new();
    bench.put("../AGENTS.md", "OUTSIDE");
    bench.put(".git/HEAD", "ref: refs/heads/topic\n");
    bench.put("AGENTS.md", "TOP");
    bench.put("CLAUDE.md", "SECOND");
    bench.put("src/CLAUDE.md", "@../docs/style.md\n@../../AGENTS.md");
    bench.put("docs/style.md", "IMPORTED");
    bench.put(".agents/skills/tidy/SKILL.md", SKILL);
    let prompt = instructions(&bench).system_prompt(&bench.path("src"));
    let workspace = format!("Workspace: {}.", bench.path("src").display());
    let parts = [&workspace, "Git branch: topic.", "TOP", "IMPORTED", "- tidy:"];
    assert!(parts.map(|part| prompt.find(part).expect(part)).is_sorted());
    assert!(!prompt.contains("OUTSIDE") && !prompt.contains("SECOND"), "{prompt}");
}

#[test]
fn a_folders_instructions_come_once_with_the_first_file_under_it() {
    let mut bench = Bench::new();
    bench.put("AGENTS.md", "TOP");
    bench.put("pkg/AGENTS.md", "NESTED");
    bench.put("pkg/src/a.txt", "a\n");
    let mut read = || bench.call("read_file", json!({"path": "pkg/src/a.txt"})).output;
    assert_eq!(read(), "a\n\n[Instructions for this folder, from pkg/AGENTS.md]\nNESTED");
    assert_eq!(read(), "a\n");
}

#[test]
fn a_skill_can_be_kept_from_the_model_and_never_hides_the_users_own_in_silence() {
    let mut bench = Bench::new();
    bench.put(".tole/skills/tidy/SKILL.md", SKILL);
    bench.put(
        ".claude/skills/tidy/SKILL.md",
        "---\ndescription: x\ndisable-model-invocation: true\n---\nGo.",
    );
    let (prompt, warnings) = prompt(&bench);
    assert!(!prompt.contains("tidy"), "{prompt}");
    assert_has(&warnings, ".claude/skills/tidy is used in place of your ");
    assert_has(&bench.call("load_skill", json!({"name": "tidy"})).output, "Only the user");
}

#[test]
fn a_long_skill_comes_in_pages_and_loses_nothing() {
    let mut bench = Bench::new();
    let steps = String::from_iter((0..1500).map(|n| format!("Step {n:060}\n")));
    bench.put(".tole/skills/tidy/SKILL.md", format!("{SKILL}{steps}"));
    let mut offset = Some(1);
    let mut seen = 0;
    while let Some(line) = offset {
        let page = bench.call("load_skill", json!({"name": "tidy", "offset": line})).output;
        seen += page.matches("Step ").count();
        offset = page
            .split_once("use offset ")
            .map(|(_, rest)| rest.trim_end_matches(".]").parse().unwrap());
    }
    assert_eq!(seen, 1500);
}
