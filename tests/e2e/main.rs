//! The end-to-end tests: the real binary, in a scratch home, against a loopback model.
#![allow(clippy::unwrap_used)]

mod acp;
mod audit;
mod chat;
mod compile;
mod contract;
mod durability;
mod emit;
mod engines;
mod features;
mod flow;
mod gate;
mod home;
mod import;
mod jobs;
mod mcp;
mod memory;
mod models;
mod oversight;
mod postgres;
mod profiles;
#[cfg(all(unix, feature = "jsonl", feature = "sqlite"))]
mod pty;
mod schedules;
mod scripts;
#[cfg(all(unix, feature = "postgres"))]
#[path = "../../tole-store-postgres/tests/it/server.rs"]
mod server;
mod settings;
mod support;
mod tools;
mod turns;
mod undo;
mod workflows;
