//! Who is connected: clients, their sessions and their mail.

pub mod client;
pub mod inbox;
pub mod outbox;
pub mod session;
