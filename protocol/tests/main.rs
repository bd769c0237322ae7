//! This crate's tests, as one program.

mod reference;
mod wire;
