//! The server over real sockets: as the real binary, or in this process with a simulated clock.

mod advice;
mod advise;
mod binary;
mod caching;
mod compression;
mod connections;
mod databases;
mod docs;
mod embedding;
mod info;
mod layout;
mod leases;
mod limits;
mod memory;
mod operators;
mod pausing;
mod rules;
mod security;
mod settings_file;
mod simulation;
mod tags;
mod threads;
mod tls;
mod tools;
mod users_file;
mod wire;
