//! The server over real sockets: as the real binary, or in this process with a simulated clock.

mod binary;
mod caching;
mod connections;
mod docs;
mod embedding;
mod harness;
mod layout;
mod leases;
mod limits;
mod memory;
mod rules;
mod security;
mod settings_file;
mod simulation;
mod threads;
mod tls;
mod tools;
mod wire;
