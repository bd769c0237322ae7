//! This crate's tests, as one program.

mod assignment;
mod layout;
