//! `launch PROGRAM ARGS…` prints its CPU time and wall time in milliseconds, and its peak memory
//! in megabytes. A child inherits its parent's peak, so the parent must be as small as this.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
fn main() -> std::io::Result<std::process::ExitCode> {
    use std::process::{Command, Stdio};

    let mut words = std::env::args_os().skip(1);
    let began = std::time::Instant::now();
    let status = Command::new(words.next().unwrap_or_default())
        .args(words)
        .stdout(Stdio::null())
        .status()?;
    let wall = began.elapsed();
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    let megabytes = usage.ru_maxrss as f64 * 1024.0 / 1e6;
    println!(
        "{} {} {megabytes}",
        ms(usage.ru_utime) + ms(usage.ru_stime),
        wall.as_secs_f64() * 1e3
    );
    Ok(u8::from(!status.success()).into())
}

#[cfg(not(target_os = "linux"))]
fn main() {}
