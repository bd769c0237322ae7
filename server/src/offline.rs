//! A server without sockets, for fuzzing.
