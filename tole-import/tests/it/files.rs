//! Files as people save them, bring them twice, or break them.

use super::*;

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn line_ends_boms_and_blank_lines_change_nothing() {
    for file in ALL {
        let clean_store = MemoryStore::new();
        let clean = import(&clean_store, file).unwrap();
        let windows = format!("\u{feff}\r\n{}", file.replace('\n', " \r\n\r\n"));
        for saved in [windows.into_bytes(), utf16(file), file.trim_end().into()] {
            let store = MemoryStore::new();
            assert_eq!(import(&store, saved).unwrap(), clean);
            let id = clean.sessions[0].id;
            assert_eq!(transcript(&store, id), transcript(&clean_store, id));
        }
    }
}

#[test]
fn a_log_that_was_reshaped_is_told_how_to_become_lines_again() {
    let records = [r#"{"type": "note"}"#, "{\"type\": \"session_meta\",\r\"payload\": {}}"];
    let indented = records.join("\n").replace('\r', "\n  ");
    for file in [format!("[{}]", records.join(",")), records.join("\r"), indented] {
        let error = import(&MemoryStore::new(), &*file).unwrap_err().to_string();
        assert!(error.contains("codex records, but not one on each line"), "{error}");
    }
}

#[test]
fn a_second_import_finds_the_first_in_any_store() {
    for file in ALL {
        let first = MemoryStore::new();
        let second = MemoryStore::new();
        let made = Importer::new(&first).name("old").run(Cursor::new(file)).unwrap().sessions;
        let again = Importer::new(&second).beside(&[&first]).name("old").run(Cursor::new(file));
        let found = again.unwrap().sessions;
        assert_eq!(found.len(), made.len());
        assert!(made.iter().zip(&found).all(|(a, b)| a.is_new && !b.is_new && a.id == b.id));
        assert_eq!(second.list().unwrap(), []);
    }
}

#[test]
fn a_later_chatgpt_export_adds_only_what_changed() {
    let store = MemoryStore::new();
    import(&store, CHATGPT).unwrap();
    let later = CHATGPT.replace("and round.", "and about.").replace("Café sums", "Renamed");
    let new: Vec<_> = import(&store, later).unwrap().sessions.iter().map(|s| s.is_new).collect();
    assert_eq!(new, [false, true, false]);
}

#[test]
fn names_are_numbered_and_never_taken_from_another_session() {
    let store = MemoryStore::new();
    let other = MemoryStore::new();
    let named = |store, name: &str, file| {
        Importer::new(store).beside(&[&other]).name(name).run(Cursor::new(file))
    };
    named(&other, "old-2", PI).unwrap();
    let names =
        named(&store, "old", CHATGPT).unwrap().sessions.into_iter().map(|s| s.name.unwrap());
    assert_eq!(names.collect::<Vec<_>>(), ["old", "old-3", "old-4"]);

    let refusal = |name| named(&store, name, CODEX).unwrap_err().to_string();
    assert_eq!(refusal("old-2"), "another session is named `old-2`");
    assert!(refusal("two\nlines").contains("on one line"));
    assert_eq!(store.list().unwrap().len(), 3);
}

#[test]
fn lines_of_message_lists_are_a_session_each() {
    let store = MemoryStore::new();
    let line = |text| format!(r#"{{"messages":[{{"role":"user","content":"{text}"}}]}}"#);
    let sessions = import(&store, [line("one"), line("two")].join("\n")).unwrap().sessions;
    assert_eq!(sessions.into_iter().map(|s| s.title.unwrap()).collect::<Vec<_>>(), ["one", "two"]);
}

#[test]
fn a_file_with_nothing_to_import_says_why_and_leaves_nothing() {
    for (file, cause) in [
        (" \n", "holds no message"),
        ("Dear diary", "is not an export"),
        (r#"{"name": "a package"}"#, "is not an export"),
        ("[1, 2]", "is not an export"),
        ("PK\x03\x04", "unpack it"),
        (r#"[{"role": "user", "content": "Hi"}, {"role""#, "not valid JSON: EOF"),
        (r#"[{"role": "critic", "content": ""}]"#, "skipped `critic` messages: 1"),
        (PI.lines().next().unwrap(), "holds no message"),
    ] {
        let store = MemoryStore::new();
        let error = import(&store, file).unwrap_err().to_string();
        assert!(error.contains(cause), "{file}: {error}");
        assert_eq!(store.list().unwrap(), []);
    }
}

#[test]
fn a_chatgpt_export_that_is_cut_short_keeps_its_whole_conversations() {
    let report = import(&MemoryStore::new(), &CHATGPT[..CHATGPT.find("A loop").unwrap()]).unwrap();
    assert_eq!(report.sessions.len(), 1);
    assert!(report.lost.keys().any(|what| what.starts_with("the rest of the file")));
}

#[test]
fn whatever_is_cut_out_of_a_file_what_is_imported_is_sound() {
    let mut imported = 0;
    for file in ALL.map(str::as_bytes) {
        for at in (0..file.len()).step_by(23) {
            for length in [1, 150, file.len()] {
                let rest = file.get(at + length..).unwrap_or_default();
                let store = MemoryStore::new();
                let result = import(&store, [&file[..at], rest].concat());
                assert!(!matches!(result, Err(Error::Session(_))), "{at}+{length}: {result:?}");
                for info in store.list().unwrap() {
                    assert!(tole_core::verify(&store, info.id, None).unwrap().is_sound());
                    imported += 1;
                }
            }
        }
    }
    assert!(imported > 500, "{imported}");
}

#[test]
fn progress_rises_to_its_total() {
    for file in ALL {
        let store = MemoryStore::new();
        let mut seen = Vec::new();
        let importer = Importer::new(&store).on_progress(|progress| seen.push(progress));
        importer.run(Cursor::new(file)).unwrap();
        assert!(seen.is_sorted_by_key(|progress| progress.done_bytes));
        assert_eq!(seen.last().unwrap().done_bytes, seen[0].total_bytes);
    }
}
