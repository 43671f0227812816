use std::path::Path;

use serde_json::json;
use tole_audit::{ReadHistory, SearchHistory, remove};
use tole_core::*;

use crate::support::*;

fn marked(home: &Home, query: &str) -> Vec<String> {
    let mark = |hit: tole_audit::Hit| {
        let mut snippet = hit.snippet;
        for place in hit.matches.iter().rev() {
            snippet.insert(place.end, ']');
            snippet.insert(place.start, '[');
        }
        snippet
    };
    home.index().search(query, 10).unwrap().found.into_iter().map(mark).collect()
}

#[test]
fn finds_words_however_they_are_typed() {
    let cases = [
        ("Le Café est fermé", "CAFE ferme", "Le [Café] est [fermé]"),
        ("de\u{301}ja\u{300} vu", "déjà", "[de\u{301}ja\u{300}] vu"),
        ("die Straße in Łódź", "STRASSE lodz", "die [Straße] in [Łódź]"),
        ("ΟΔΥΣΣΕΥΣ", "Οδυσσεύς", "[ΟΔΥΣΣΕΥΣ]"),
        ("我明天要去北京开会", "北京", "我明天要去[北京]开会"),
        ("用Rust写的", "ｒｕｓｔ", "用[Rust]写的"),
        ("データベースです", "ベース", "データ[ベース]です"),
        ("서울에서 만나요", "서울", "[서울]에서 만나요"),
        ("see src/main.rs:12", "main.rs", "see src/[main.rs]:12"),
        ("this AND that NOT near", "\"AND (NOT* ^near:", "this [AND] that [NOT] [near]"),
        ("nul\0byte 🦀", "byte 🦀", "nul\0[byte] [🦀]"),
    ];
    let home = Home::new();
    for (i, (text, ..)) in cases.iter().enumerate() {
        start(home.both()[i % 2], text, "ok");
    }
    for (_, query, expected) in cases {
        assert_eq!(marked(&home, query), [expected]);
    }
    for query in
        ["京北", "rs.main", "cafe absent", "", "\"", "*", "-", "()", "a:b", "\0", "\u{301}"]
    {
        assert_eq!(marked(&home, query), [""; 0], "{query}");
    }
}

#[test]
fn ranks_and_cuts_a_snippet_around_the_match() {
    let home = Home::new();
    let filler = "word ".repeat(200);
    start(&home.sqlite, "otter, otter", "ok");
    start(&home.jsonl, &format!("{filler}\notter\n{filler}"), "ok");
    let found = marked(&home, "otter");
    assert_eq!(found[0], "[otter], [otter]");
    assert!(found[1].starts_with("…word ") && found[1].ends_with(" word…"), "{found:?}");
    assert!(found[1].contains("word [otter] word") && found[1].len() < 220);
}

#[test]
fn follows_a_session_that_is_being_written() {
    for at in 0..2 {
        let home = Home::new();
        let mut session = builder(["a", "b"].map(Reply::text)).create(home.both()[at]).unwrap();
        for count in 1..=2 {
            session.send("otter").unwrap();
            assert_eq!(marked(&home, "otter").len(), count);
        }
    }
}

#[test]
fn the_tool_is_lazy_terse_and_does_not_find_its_own_results() {
    let home = Home::new();
    sample(&home.sqlite, "a");
    let folder = home.folder.path().join("index");
    let tool = SearchHistory::new(home.folder.path(), home.shared());
    assert!(serde_json::to_string(tool.spec()).unwrap().len() < 300);
    let mut session = Session::builder().tool(tool).create(&home.jsonl).unwrap();
    assert!(!folder.exists());
    for _ in 0..2 {
        let found = session.call("search_history", json!({"query": "Walrus"}), "").unwrap().output;
        assert!(
            found.ends_with("tool_result] the walrus") && found.contains("session a"),
            "{found}"
        );
        assert_eq!(found.lines().count(), 1);
    }
}

#[test]
fn an_edited_entry_is_never_returned() {
    let home = Home::new();
    sample(&home.sqlite, "a");
    let db = rusqlite::Connection::open(home.sqlite.path()).unwrap();
    db.execute_batch(
        "DROP TRIGGER entries_no_update;
         UPDATE entries SET payload = replace(payload, 'walrus', 'forged')",
    )
    .unwrap();
    assert_eq!(marked(&home, "forged"), [""; 0]);
    assert_eq!(marked(&home, "third answer").len(), 1);
}

fn holders(folder: &Path, word: &str) -> Vec<String> {
    let mut found = Vec::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(holders(&path, word));
        } else if String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(word) {
            found.push(path.file_name().unwrap().to_string_lossy().into());
        }
    }
    found
}

#[test]
fn erasing_leaves_none_of_the_text() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    start(&home.jsonl, "otter", "ok");
    let reader = home.index().sql().unwrap();
    assert_eq!(marked(&home, "walrus").len(), 1);
    let mut before = holders(&home.folder.path().join("index"), "alrus");
    before.sort();
    assert_eq!(before, ["search.db", "sql.db"]);

    #[cfg(windows)]
    drop(reader);
    home.index().erase(id, || remove(&home.both(), id, None)).unwrap();
    let index = home.index().on_event(|event| panic!("the index was built anew: {event:?}"));
    assert_eq!(index.search("otter", 9).unwrap().whole().unwrap().len(), 1);
    drop(index.sql().unwrap());
    assert_eq!(marked(&home, "walrus").len(), 0);
    #[cfg(not(windows))]
    drop(reader);
    assert_eq!(holders(home.folder.path(), "alrus"), [""; 0]);
}

#[test]
fn finds_other_forms_and_longer_words_and_prefers_the_word_itself() {
    let home = Home::new();
    for text in ["We bought two restaurants", "a carpet", "a car", "order 1200"] {
        start(&home.sqlite, text, "ok");
    }
    for query in ["restaurant", "restaur", "restauran"] {
        assert_eq!(marked(&home, query), ["We bought two [restaurants]"], "{query}");
    }
    assert_eq!(marked(&home, "buying"), ["We [bought] two restaurants"]);
    assert_eq!(marked(&home, "car"), ["a [car]", "a [carpet]"]);
    assert_eq!(marked(&home, "120"), [""; 0]);
    assert_eq!(marked(&home, "what is a restaurant"), ["We bought two [restaurants]"]);
}

#[test]
fn an_old_strong_match_beats_thousands_of_newer_weak_ones() {
    let home = Home::new();
    start(&home.sqlite, "otter otter", "ok");
    let mut session = Session::builder().create(&home.sqlite).unwrap();
    for _ in 0..2100 {
        let text = "one otter among a good many other words".to_owned();
        session.write(payload::Notice::Note { text }, Durability::Written).unwrap();
    }
    assert_eq!(marked(&home, "otter")[0], "[otter] [otter]");
}

#[test]
fn finds_what_a_call_wrote_and_what_a_flow_returned() {
    let home = Home::new();
    let write = Reply::call("write_file", json!({"content": "first\nnarwhal"}));
    let mut session = builder([write, Reply::text("ok")]).create(&home.jsonl).unwrap();
    session.send("Go").unwrap();
    let json = Json::new(&json!({"result": {"animals": ["beluga"]}})).unwrap();
    session.write(Payload::Other { kind: "flow_done".into(), json }, Durability::Flushed).unwrap();
    assert_eq!(marked(&home, "narwhal"), ["first [narwhal]"]);
    assert_eq!(marked(&home, "beluga"), ["[beluga]"]);
}

#[test]
fn a_hit_opens_with_the_messages_around_it_unless_searching_is_denied() {
    let home = Home::new();
    let id = start(&home.sqlite, "one", "two");
    say(&home.sqlite, id, "three");
    say(&home.sqlite, id, "five");
    let seq = home.index().search("three", 1).unwrap().found[0].seq;
    let read = |policy| {
        let builder = Session::builder().tool(ReadHistory::new(home.shared())).policy(policy);
        let arguments = json!({"session": id.short(), "seq": seq, "count": 3});
        builder.create(&home.jsonl).unwrap().call("read_history", arguments, "").unwrap()
    };
    let output = read(Policy::new()).output;
    let said: Vec<_> = output.lines().map(|line| line.rsplit_once(", ").unwrap().1).collect();
    assert_eq!(said, ["assistant] two", "user] three", "assistant] noted"]);
    let denied = read(Policy::new().deny("search_history".parse().unwrap()));
    assert_eq!(denied.status, CallStatus::Denied);
}

#[test]
fn a_store_that_is_away_is_left_out_and_is_not_read_anew_when_it_is_back() {
    let home = Home::new();
    start(&home.jsonl, "walrus", "ok");
    start(&home.sqlite, "walrus", "ok");
    let counts = |index: tole_audit::Index| {
        let mut rows = 0;
        let views = index.sql().unwrap();
        let query = views.query("SELECT 1 FROM messages WHERE text = 'walrus'").unwrap();
        let read = query.each_row(|_| {
            rows += 1;
            Ok(())
        });
        (index.search("walrus", 9).unwrap().found.len(), rows, read.is_ok())
    };
    assert_eq!(counts(home.index()), (2, 2, true));

    let sessions = home.folder.path().join("sessions");
    std::fs::rename(&sessions, sessions.with_extension("away")).unwrap();
    std::fs::write(&sessions, "").unwrap();
    assert_eq!(counts(home.index()), (1, 1, false));

    std::fs::remove_file(&sessions).unwrap();
    std::fs::rename(sessions.with_extension("away"), &sessions).unwrap();
    assert_eq!(counts(home.index().on_event(|event| panic!("{event:?}"))), (2, 2, true));
}

#[test]
fn erasing_leaves_no_word_in_a_merge_that_was_under_way() {
    for words in [4500, 5000] {
        let home = Home::new();
        let ids = ["zq", "yx", "xw", "wv"].map(|start_of| {
            let word =
                |n: u64| format!("{start_of}{:x}tail{start_of} ", n.wrapping_mul(0x9e37_79b9_7f4a));
            let id = start(&home.jsonl, &String::from_iter((1..=words).map(word)), "ok");
            assert_eq!(marked(&home, "nothing").len(), 0);
            id
        });
        home.index().erase(ids[0], || remove(&home.both(), ids[0], None)).unwrap();
        assert_eq!(holders(home.folder.path(), "tailzq"), [""; 0]);
    }
}
