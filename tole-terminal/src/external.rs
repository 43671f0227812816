//! The person's own text editor.

use std::{env, fs, io, process::Command};

/// Opens `text` in `$VISUAL` or `$EDITOR`, and returns what was saved.
pub fn edit_text(text: &str) -> io::Result<String> {
    let named = ["VISUAL", "EDITOR"].into_iter().flat_map(env::var).find(|v| !v.is_empty());
    let program = named.unwrap_or_else(|| if cfg!(windows) { "notepad" } else { "vi" }.into());
    let path = tempfile::Builder::new().prefix("tole-").suffix(".md").tempfile()?;
    let path = path.into_temp_path();
    fs::write(&path, text)?;
    // The variable may hold arguments too, so a shell reads it, as it does for git.
    let mut command = Command::new(if cfg!(windows) { "cmd" } else { "sh" });
    if cfg!(windows) {
        command.arg("/C").args(program.split_whitespace());
    } else {
        command.args(["-c", &format!("{program} \"$1\""), "sh"]);
    }
    let status = command.arg(&path).env_remove("TOLE_DATABASE_URL").status()?;
    if !status.success() {
        return Err(io::Error::other(format!("`{program}` failed ({status})")));
    }
    let saved = tole_os::decode_text(&fs::read(&path)?)?.replace("\r\n", "\n");
    Ok(saved.trim_end().to_owned())
}
