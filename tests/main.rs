//! The server's tests, as one program with a module per folder.

#[macro_use]
extern crate herdless_needs;

mod cluster;
mod collections;
mod differential;
mod harness;
mod operations;
mod persistence;
mod replication;
mod scripts;
mod server;
