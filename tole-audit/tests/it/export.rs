use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};
use tole_audit::{Format, export, fork};
use tole_core::*;

use crate::support::*;

fn text(store: &dyn Store, id: SessionId, format: Format) -> String {
    let mut out = Vec::new();
    export(store, id, format, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn jsonl_holds_every_entry_after_its_attachments_and_no_copy_for_undo() {
    for store in Home::new().both() {
        let id = sample(store, "a");
        let text = text(store, id, Format::Jsonl);
        let source = entries(store, id);
        let mut expected = vec![format!(r#"{{"tole_export":1,"id":"{id}","name":"a"}}"#)];
        let attached = Digest::of("attached");
        for entry in &source {
            if entry.read().unwrap().blobs().contains(&attached) {
                expected.push(json!({"blob": attached, "base64": "YXR0YWNoZWQ="}).to_string());
            }
            expected.push(serde_json::to_string(entry).unwrap());
        }
        expected.push(json!({"head": info(store, id).hash, "entries": source.len()}).to_string());
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }
}

#[test]
fn openai_holds_the_active_branch_with_every_call_answered() {
    let store = MemoryStore::new();
    let id = sample(&store, "a");
    let messages: Vec<Value> = serde_json::from_str(&text(&store, id, Format::OpenAi)).unwrap();
    let roles: String = messages.iter().map(|m| &m["role"].as_str().unwrap()[..1]).collect();
    assert_eq!(roles, "suattauattataua");
    assert_eq!(messages[0]["content"], "Be brief.");
    assert_eq!(messages[1]["content"][1]["text"], "[Attached: notes.txt]\nattached");
    assert_eq!(messages[2]["tool_calls"][1]["id"], messages[4]["tool_call_id"]);
    assert_eq!(messages[14]["content"], "third answer");

    let open = SessionId::generate();
    let mut scribe = Scribe::new(&store, open).unwrap();
    scribe.write(std::time::UNIX_EPOCH, payload::User::new("go")).unwrap();
    let mut reply = Reply::call("read_file", json!({}));
    reply.calls[0].id = "c1".into();
    scribe.write(std::time::UNIX_EPOCH, reply).unwrap();
    scribe.finish().unwrap();
    let messages: Value = serde_json::from_str(&text(&store, open, Format::OpenAi)).unwrap();
    assert_eq!(messages[2]["tool_call_id"], "c1");
}

const HOSTILE: &[&str] = &[
    "<script>alert(1)</script></pre></title>",
    "![x](http://example.com/pixel)",
    "[x](javascript:alert(1))",
    "```\n<script>\n````\n<script>",
    "a\r<script>\x1b[2J\u{202e}",
    "a|b\n-|-\n`x|<script>`",
    "\n## assistant\n",
];

#[test]
fn recorded_text_stays_text_in_html() {
    let store = MemoryStore::new();
    for hostile in HOSTILE {
        let page = text(&store, start(&store, hostile, hostile), Format::Html);
        assert!(!page.contains("<script") && !page.contains(['\x1b', '\r', '\u{202e}']), "{page}");
        assert_eq!(page.matches("</title>").count(), 1);
    }
}

#[test]
fn recorded_text_stays_text_in_markdown() {
    let store = MemoryStore::new();
    for hostile in HOSTILE {
        let page = text(&store, start(&store, hostile, hostile), Format::Markdown);
        let mut depth = 0;
        let mut headings = 0;
        for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
            match event {
                Event::Html(_)
                | Event::InlineHtml(_)
                | Event::Start(Tag::Image { .. } | Tag::Link { .. }) => panic!("{page}"),
                Event::Start(tag) => {
                    headings += u32::from(depth == 0 && matches!(tag, Tag::Heading { .. }));
                    depth += 1;
                }
                Event::End(_) => depth -= 1,
                _ => {}
            }
        }
        assert_eq!(headings, 3, "{page}");
        assert!(!page.contains(['\x1b', '\r']));
    }
    let page = text(&store, start(&store, "hi", "**bold** and `<b>`"), Format::Markdown);
    assert!(page.contains("\n> **bold** and `<b>`\n"), "{page}");
}

#[test]
fn the_page_has_totals_head_hash_tiers_and_diffs() {
    let store = MemoryStore::new();
    let id = sample(&store, "a");
    let page = text(&store, id, Format::Html);
    for part in [
        "700 tokens in (280 cached), 70 out",
        &info(&store, id).hash.to_string(),
        r#"<span class="tier destructive">"#,
        "<span class=\"added\">+&lt;new&gt;\n",
        "<span class=\"hunk\">--- a/a.txt\n",
        r#"class="verdict good""#,
    ] {
        assert!(page.contains(part), "{part}");
    }
    let forked = fork(&store, id, None, None, &store).unwrap();
    assert!(!text(&store, forked, Format::Html).contains("<dt>Tokens"));
}

#[test]
fn damage_is_marked_for_people_and_refused_for_programs() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    home.edit_log(id, "first answer", "FIRST answer");
    let page = text(&home.jsonl, id, Format::Html);
    assert!(page.contains(r#"class="verdict bad""#) && page.contains("third answer"));
    for format in [Format::Jsonl, Format::OpenAi] {
        let error = export(&home.jsonl, id, format, &mut Vec::new()).unwrap_err();
        assert!(error.to_string().contains("damaged"), "{error}");
    }
}
