//! The herdless client.
