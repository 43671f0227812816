//! What a confined command can and cannot do, at both levels, as root and as an ordinary user.

mod git;
mod machine;
mod ordinary_work;
mod reach;
mod secrets;
mod writes;
