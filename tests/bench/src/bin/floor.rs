//! The least that a durable turn can cost: `floor ADDRESS FOLDER LOG WRITES REQUEST…`.
//!
//! It sends each request file to the model and reads the reply, appends the bytes of the file LOG
//! to a new file, and flushes where the promises demand it. If WRITES is `true`, each step but the
//! last also replaces a file, after saving its old bytes. It parses nothing.

use std::{
    env,
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
};

fn create_durably(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::create(folder.join("aside"))?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(folder.join("aside"), folder.join(name))?;
    File::open(folder)?.sync_all()?;
    Ok(file)
}

fn main() -> io::Result<()> {
    let words: Vec<_> = env::args().collect();
    let [_, address, folder, log, writes, requests @ ..] = &words[..] else {
        return Err(io::Error::other("usage: floor ADDRESS FOLDER LOG WRITES REQUEST…"));
    };
    let folder = Path::new(folder);
    let bytes = fs::read(log)?;
    let run = std::process::id();
    let mut shares = bytes.chunks(bytes.len().div_ceil(2 * requests.len()));
    let mut share = || shares.next().unwrap_or_default();

    let mut log = create_durably(folder, &format!("{run}.log"), share())?;
    let server = TcpStream::connect(address)?;
    server.set_nodelay(true)?;
    let mut replies = BufReader::new(&server);
    for (step, request) in requests.iter().enumerate() {
        let body = fs::read(request)?;
        let head =
            format!("POST /v1/chat/completions HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len());
        (&server).write_all(&[head.as_bytes(), &body].concat())?;
        let mut line = String::new();
        while line != "0\r\n" {
            line.clear();
            if replies.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        log.write_all(share())?;
        if step + 1 < requests.len() {
            if writes == "true" {
                create_durably(folder, &format!("{run}-{step}.blob"), b"old")?;
                log.sync_data()?;
                create_durably(folder, &format!("{step}.txt"), b"new")?;
            }
            log.write_all(share())?;
        }
    }
    log.sync_data()
}
