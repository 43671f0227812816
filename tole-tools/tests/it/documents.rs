//! PDF, docx, xlsx and images, as `read_file` and `fetch_url` give them.

use std::io::{Cursor, Write};

use proptest::prelude::*;
use serde_json::{Value, json};
use tole_core::CallStatus;

use crate::support::{Bench, assert_has, response, serve};

const PDF: &[u8] = include_bytes!("../fixtures/lease.pdf");
const DOCX: &[u8] = include_bytes!("../fixtures/lease.docx");
const XLSX: &[u8] = include_bytes!("../fixtures/bank.xlsx");

fn read(bytes: &[u8], mut arguments: Value) -> (CallStatus, String) {
    let mut bench = Bench::new();
    bench.put("file", bytes);
    arguments["path"] = "file".into();
    let call = bench.call("read_file", arguments);
    (call.status, call.output)
}

fn archive(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in parts {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn a_pdf_is_read_by_its_pages() {
    let Some(_) = tole_mock::program("pdftotext") else { return };
    let whole = read(PDF, json!({})).1;
    assert!(whole.starts_with("[This is a PDF of 10 pages, in "), "{whole}");
    assert_has(&whole, "[Page 1]\nLease of Café & Flat");
    let ninth = read(PDF, json!({"page": 9, "limit": 2})).1;
    assert_has(&ninth, "]\n[Page 9]\nNo pets are allowed, except one cat.\n[Lines ");
    assert_has(&read(PDF, json!({"page": 11})).1, "there is no page 11: it is a PDF of 10 pages");
}

#[test]
fn a_word_document_has_its_clause_numbers_tables_and_notes_but_not_its_deletions() {
    let text = read(DOCX, json!({})).1;
    assert_has(
        &text,
        "# Lease of Café & Flat\n1. The rent is 950 €.[footnote 2]\n(a) It is due on the first.\n\
         (b) It is paid by transfer.\n2. The deposit is held in trust.\n| Keys | 3 |\n",
    );
    assert!(text.ends_with("[footnote 2] Each month.\n"), "{text}");
}

#[test]
fn a_spreadsheet_has_its_sheet_names_and_its_dates() {
    assert_eq!(
        read(XLSX, json!({})).1,
        "[This is a spreadsheet, with a page for each sheet (November, Notes), in 7 lines.]\n\
         [Sheet 1: November]\nDate,Payee,Amount\n2026-11-03,\"Müller, Baker\",0.1\n\
         2026-11-04 18:30:00,,0.2\nTotal,,0.3\n[Sheet 2: Notes]\nChecked\n"
    );
    assert!(read(XLSX, json!({"page": 2})).1.ends_with("]\n[Sheet 2: Notes]\nChecked\n"));
}

#[test]
fn a_document_that_cannot_be_read_gets_its_cause() {
    let Some(_) = tole_mock::program("pdftotext") else { return };
    let bomb = archive(&[("word/document.xml", &vec![b' '; 129 << 20])]);
    for (bytes, cause) in [
        (&include_bytes!("../fixtures/blank.pdf")[..], "probably a scan"),
        (include_bytes!("../fixtures/locked.pdf"), "it is encrypted"),
        (&PDF[..PDF.len() / 2], "it is truncated"),
        (&DOCX[..DOCX.len() / 2], "it is truncated"),
        (b"%PDF-1.7\nnothing\n%%EOF", "it is damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "encrypted, or in Office's old format"),
        (&archive(&[("a.txt", b"a")]), "zip archive"),
        (&bomb, "it is too large"),
    ] {
        let (status, output) = read(bytes, json!({}));
        assert_eq!(status, CallStatus::Error, "{output}");
        assert_has(&output, cause);
    }
}

#[test]
fn a_fetched_document_is_read_whatever_type_its_server_gives() {
    let server = serve(|_, _| response(200, "content-type: application/octet-stream", XLSX));
    let call = Bench::new().say_yes().call("fetch_url", json!({"url": server.url, "page": 2}));
    assert!(call.output.ends_with("[Sheet 2: Notes]\nChecked\n"), "{}", call.output);
}

#[test]
fn an_image_is_shown_to_the_model_even_by_a_name_that_it_cannot_spell() {
    let mut bench = Bench::new();
    bench.put("Shot 9.41\u{202f}AM.png", b"\x89PNG\r\n\x1a\n");
    let call = bench.call("read_file", json!({"path": "Shot 9.41 AM.png"}));
    assert_eq!(call.title, "Shot 9.41\u{202f}AM.png");
    assert_has(&bench.log(), r#""media_type":"image/png""#);

    bench.put("Shot 9.41\u{a0}AM.png", "another");
    assert_eq!(
        bench.call("read_file", json!({"path": "Shot 9.41 AM.png"})).status,
        CallStatus::Error
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_xml_in_a_word_document_causes_a_panic(pieces in prop::collection::vec(prop::sample::select(&[
        "<p>", "</p>", "<p/>", "<tr>", "</tr>", "<tc>", "</tc>", "<t>x</t>", "<del>", "</del>", "&#0;",
        "<numId val='1'/>", "<ilvl val='99'/>", "<ilvl val='8'/>", "<pStyle val='a'/>",
        "<style styleId='a'/>", "<basedOn val='a'/>", "<abstractNum abstractNumId='1'/>",
        "<lvl ilvl='8'/>", "<start val='4294967295'/>", "<numFmt val='upperRoman'/>",
        "<lvlText val='%9%1'/>", "<num numId='1'/>", "<abstractNumId val='1'/>",
    ][..]), 0..60)) {
        let xml = pieces.concat();
        let parts = ["word/document.xml", "word/styles.xml", "word/numbering.xml"];
        let (_, output) = read(&archive(&parts.map(|name| (name, xml.as_bytes()))), json!({}));
        prop_assert!(!output.contains("panicked"), "{output}");
    }
}
