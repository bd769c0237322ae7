//! The settings of replication.

use std::sync::Arc;

pub use herdless_cluster::Address;
use rustls::ClientConfig;

use super::value::{YES_NO, integer, memory, name_in, text, yes_no};
use super::{Setting, Settings};

const MAX_HOST_BYTES: usize = 255;
const MAX_SECONDS: u64 = i32::MAX as u64;

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    Setting::new("replicaof", "host port", "Follows this Redis, Valkey or herdless, whose keys replace all that are here.",
        show_primary, set_primary).words().lines(primary_lines).aliases(&["slaveof"]),
    setting!("masterauth", "password", replication.password, text, "The password with which to log in to a primary.")
        .live().aliases(&["primaryauth"]),
    setting!("masteruser", "name", replication.user, text, "The user for that. It needs `+psync +replconf +ping`.")
        .live().aliases(&["primaryuser"]),
    setting!("tls-replication", "yes|no", replication.uses_tls, yes_no, name_in(&YES_NO),
        "Speaks TLS to a primary, whose certificate must name the host that is followed."),
    setting!("write-acks", "auto|count", replication.write_acks, write_acks, |acks: &Option<usize>| acks.map_or("auto".into(), |count| count.to_string()),
        "Answers a write only once replicas have it: with `auto` all that are in sync and may be promoted, or else so many.").live(),
    setting!("write-acks-timeout", "ms", replication.ack_timeout_ms, integer(1..=3_600_000),
        "How long such a write waits. Then `auto` goes on without the late replica, and a count gives NOREPLICAS.").live(),
    setting!("min-replicas-to-write", "count", replication.min_replicas, integer(0..=i32::MAX as usize),
        "Refuses writes while fewer replicas have answered within `min-replicas-max-lag`.").live().aliases(&["min-slaves-to-write"]),
    setting!("min-replicas-max-lag", "seconds", replication.max_lag_seconds, integer(0..=MAX_SECONDS),
        "See above; 0 turns both off.").live().aliases(&["min-slaves-max-lag"]),
    setting!("repl-backlog-size", "bytes", replication.backlog_bytes, memory(1..=i64::MAX as u64),
        "How much of the journal is kept for replicas that come back. It does not count towards `maxmemory`.").live(),
    setting!("repl-backlog-ttl", "seconds", replication.backlog_seconds, integer(0..=MAX_SECONDS),
        "Stops the journal once there has been no replica for so long; 0 for never.").live(),
    setting!("repl-timeout", "seconds", replication.timeout_seconds, integer(1..=MAX_SECONDS),
        "Drops a link on which nothing has moved for so long.").live(),
    setting!("replica-serve-stale-data", "yes|no", replication.serves_stale, yes_no, name_in(&YES_NO),
        "Whether a replica serves reads while its link is down. They may then give values that have been deleted.")
        .live().aliases(&["slave-serve-stale-data"]),
    setting!("replica-priority", "number", replication.priority, integer(0..=i32::MAX as u32),
        "Sentinel promotes the replica with the lowest, and none with 0.").live().aliases(&["slave-priority"]),
    setting!("replica-announced", "yes|no", replication.is_announced, yes_no, name_in(&YES_NO),
        "Whether Sentinel tells clients of this replica.").live(),
    setting!("replica-announce-ip", "host", replication.announced_host, announced_host,
        "The address under which the primary lists this replica.").live().aliases(&["slave-announce-ip"]),
    setting!("replica-announce-port", "port", replication.announced_port, integer(0..=u16::MAX),
        "Its port there; 0 for the one that it listens on.").live().aliases(&["slave-announce-port"]),
];

pub fn parse_address(host: &[u8], port: &[u8]) -> Result<Address, String> {
    let port = str::from_utf8(port).ok().and_then(|port| port.parse().ok()).filter(|port| *port != 0);
    Ok(Address { host: parse_host(host)?, port: port.ok_or("Invalid master port")? })
}

/// A name or an IP address, which cannot break a line of `INFO` or of a file.
pub fn parse_host(text: &[u8]) -> Result<String, String> {
    let is_plain = text.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte));
    let host =
        str::from_utf8(text).ok().filter(|host| is_plain && (1..=MAX_HOST_BYTES).contains(&host.len()));
    host.map(str::to_owned).ok_or("a host is a name or an IP address".into())
}

/// The values of [`SETTINGS`].
#[derive(Clone, Debug)]
pub struct Options {
    pub primary: Option<Address>,
    pub password: String,
    pub user: String,
    pub uses_tls: bool,
    /// `None` for `auto`.
    pub write_acks: Option<usize>,
    pub ack_timeout_ms: u64,
    pub min_replicas: usize,
    pub max_lag_seconds: u64,
    pub backlog_bytes: u64,
    pub backlog_seconds: u64,
    pub timeout_seconds: u64,
    pub serves_stale: bool,
    pub priority: u32,
    pub is_announced: bool,
    pub announced_host: String,
    announced_port: u16,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            primary: None,
            password: String::new(),
            user: String::new(),
            uses_tls: false,
            write_acks: None,
            ack_timeout_ms: 1000,
            min_replicas: 0,
            max_lag_seconds: 10,
            backlog_bytes: 10 << 20,
            backlog_seconds: 3600,
            timeout_seconds: 60,
            serves_stale: true,
            priority: 100,
            is_announced: true,
            announced_host: String::new(),
            announced_port: 0,
        }
    }
}

impl Options {
    /// The files are read anew each time, so a renewed certificate needs no restart.
    pub fn tls(&self, settings: &Settings) -> Result<Option<Arc<ClientConfig>>, String> {
        self.uses_tls.then(|| settings.security.tls.client_config("tls-replication")).transpose()
    }

    pub fn announced_port(&self, settings: &Settings) -> u16 {
        let ports = [self.announced_port, if self.uses_tls { settings.security.tls.port } else { 0 }];
        ports.into_iter().find(|port| *port != 0).unwrap_or(settings.port)
    }
}

fn write_acks(value: &str) -> Result<Option<usize>, String> {
    (!value.eq_ignore_ascii_case("auto")).then(|| integer(0..=u16::MAX as usize)(value)).transpose()
}

fn announced_host(value: &str) -> Result<String, String> {
    if value.is_empty() { Ok(String::new()) } else { parse_host(value.as_bytes()) }
}

/// Reads the two words of `REPLICAOF`.
pub fn parse_primary(host: &[u8], port: &[u8]) -> Result<Option<Address>, String> {
    let is_nobody = host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one");
    (!is_nobody).then(|| parse_address(host, port)).transpose()
}

fn set_primary(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    settings.replication.primary = match words {
        [] => None,
        [host, port] => parse_primary(host.as_bytes(), port.as_bytes())?,
        _ => return Err("wrong number of arguments: it takes host port".into()),
    };
    Ok(())
}

fn primary_lines(settings: &Settings) -> Vec<String> {
    settings.replication.primary.iter().map(|Address { host, port }| format!("{host} {port}")).collect()
}

fn show_primary(settings: &Settings) -> String {
    primary_lines(settings).concat()
}
