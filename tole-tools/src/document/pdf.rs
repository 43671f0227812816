//! A PDF's text, from `pdftotext`. A PDF can make any parser hang or crash, so that runs as a
//! confined child.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom},
    process::ChildStdout,
    thread,
};

use tole_shell::{Boundary, Confinement, Exit, Program};

use super::{
    error::DocumentError,
    lines::{Lines, TIME_LIMIT},
};

/// Mail programs and servers add bytes after a PDF's end marker.
const TAIL_BYTES: u64 = 64 << 10;
const PAGE_BYTES_MAX: u64 = 4 << 20;
const STDERR_BYTES_MAX: u64 = 4096;
const FORM_FEED: u8 = 0x0c;

#[derive(Default)]
struct Pages {
    all: u64,
    with_text: u64,
}

/// Returns what the document is, in a few words.
pub(super) fn read(
    mut file: File,
    boundary: &Boundary,
    lines: &mut Lines<'_>,
) -> Result<String, DocumentError> {
    check_end(&mut file)?;
    let empty_folder = tempfile::tempdir()?;
    let program = Program::new("pdftotext")
        .args(["-layout", "-enc", "UTF-8", "-eol", "unix", "-", "-"])
        .confine(Confinement::ReadOnly);
    let mut running = program.spawn(boundary, empty_folder.path()).map_err(|error| {
        if error.kind() == ErrorKind::NotFound { DocumentError::NoPdftotext } else { error.into() }
    })?;
    let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
        (running.stdin.take(), running.stdout.take(), running.stderr.take())
    else {
        return Err(io::Error::other("pdftotext has no pipes").into());
    };
    let cancel = lines.cancel;
    let mut said = Vec::new();
    let (exit, pages) = thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, move || io::copy(&mut file, &mut stdin))?;
        thread::Builder::new().spawn_scoped(scope, || {
            stderr.by_ref().take(STDERR_BYTES_MAX).read_to_end(&mut said)?;
            io::copy(&mut stderr, &mut io::sink())
        })?;
        // Dropping the child ends it, and so closes the pipes.
        let waiter =
            thread::Builder::new().spawn_scoped(scope, move || running.wait(TIME_LIMIT, cancel))?;
        let pages = copy_pages(stdout, lines);
        let exit = waiter.join().map_err(|_| io::Error::other("pdftotext was lost"))??;
        io::Result::Ok((exit, pages))
    })?;
    let pages = pages?;
    let said = String::from_utf8_lossy(&said);
    match exit {
        Exit::Code(0) if pages.with_text == 0 => Err(DocumentError::Scanned),
        Exit::Code(0) => {
            Ok(format!("a PDF of {} page{}", pages.all, if pages.all == 1 { "" } else { "s" }))
        }
        Exit::TimedOut | Exit::Cancelled => Err(DocumentError::Stopped),
        _ if said.contains("password") || said.contains("Permission Error") => {
            Err(DocumentError::Encrypted)
        }
        exit => Err(DocumentError::damaged(format!("pdftotext failed ({exit}): {said}"))),
    }
}

/// pdftotext would give the pages that it finds, and no sign that others are missing.
fn check_end(file: &mut File) -> Result<(), DocumentError> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    file.rewind()?;
    // A file that is laid out for the web, or was added to, has earlier markers too.
    let end = memchr::memmem::rfind(&tail, b"%%EOF").ok_or(DocumentError::Truncated)?;
    match memchr::memmem::find(&tail[end..], b" obj") {
        Some(_) => Err(DocumentError::Truncated),
        None => Ok(()),
    }
}

fn copy_pages(stdout: ChildStdout, lines: &mut Lines<'_>) -> Result<Pages, DocumentError> {
    let mut stdout = BufReader::new(stdout);
    let mut pages = Pages::default();
    loop {
        let mut bytes = Vec::new();
        if stdout.by_ref().take(PAGE_BYTES_MAX).read_until(FORM_FEED, &mut bytes)? == 0 {
            return Ok(pages);
        }
        if bytes.len() as u64 == PAGE_BYTES_MAX {
            return Err(DocumentError::TooLarge { what: "a page", bytes_max: PAGE_BYTES_MAX });
        }
        pages.all += 1;
        lines.section(&format!("[Page {}]", pages.all))?;
        let text = String::from_utf8_lossy(&bytes);
        if !is_readable(&text) {
            lines.push("[It has no readable text. It may be blank, or a scan.]")?;
            continue;
        }
        pages.with_text += 1;
        let mut follows_blank = true;
        for line in text.trim_end().lines().map(str::trim_end) {
            if !(line.is_empty() && follows_blank) {
                lines.push(line)?;
            }
            follows_blank = line.is_empty();
        }
    }
}

/// A font that does not say which characters it draws gives control and private-use codes.
fn is_readable(page: &str) -> bool {
    let visible = page.chars().filter(|c| !c.is_whitespace());
    let is_noise = |c: &char| c.is_control() || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fffd}');
    visible.clone().filter(is_noise).count() * 3 < visible.count()
}
