//! Two ways in which the linker can make the binary start sooner.

use std::{env, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=hot-functions.ld");
    let var = |name| env::var(name).unwrap_or_default();
    if var("HOST") != var("TARGET") || glibc_minor_version() < Some(36) {
        return;
    }
    // Packed relocations spare a megabyte, which every start would read.
    println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    // Not every linker that a user may choose takes such a script.
    let is_usual_linker =
        !var("CARGO_ENCODED_RUSTFLAGS").contains("link") && var("RUSTC_LINKER").is_empty();
    if is_usual_linker && var("PROFILE") == "release" {
        println!("cargo::rustc-link-arg-bins=-T{}/hot-functions.ld", var("CARGO_MANIFEST_DIR"));
    }
}

fn glibc_minor_version() -> Option<u32> {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&said).ok()?.trim().strip_prefix("glibc 2.")?.split('.').next()?.parse().ok()
}
