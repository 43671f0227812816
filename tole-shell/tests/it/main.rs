//! Commands are judged, run and confined in scratch folders. Only `runner`, `jobs` and `sandbox`
//! run any.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod contained;
mod corpus;
mod examples;
mod jobs;
mod odd_input;
mod rules;
mod runner;
#[cfg(target_os = "linux")]
mod sandbox;
mod support;
