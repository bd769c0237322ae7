//! Settings. One table drives the flags, the configuration file, `--help`, `CONFIG` and the docs.

#[macro_use]
pub mod setting;

pub mod acl_file;
pub mod admission;
pub mod cluster;
pub mod directive;
pub mod events;
pub mod file;
pub mod flags;
pub mod foreign;
pub mod general;
pub mod limits;
pub mod monitoring;
pub mod persistence;
pub mod process;
pub mod reference;
pub mod replication;
pub mod rewrite;
pub mod rule_words;
pub mod scripting;
pub mod security;
pub mod selector;
pub mod stampede;
pub mod tls;
pub mod user;
pub mod users;
pub mod value;

use std::net::{IpAddr, Ipv4Addr};

use herdless_advice::AutoProtect;
use herdless_collections::stream::BlockSize;
use tracing::level_filters::LevelFilter;

use self::admission::Security;
pub use self::directive::Directive;
pub use self::file::{from_text, parse_with};
pub use self::flags::{command, from_flags, hide_secret_flags, read_again};
pub use self::foreign::is_foreign;
pub use self::limits::{OutputLimit, OutputLimits};
pub use self::reference::reference;
pub use self::rewrite::{Lines, live_lines, replace_file, rewrite};
pub(crate) use self::setting::{Setting, SettingsTable, Takes};

/// An address to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bind {
    pub address: IpAddr,
    /// The server starts even if this machine lacks the address.
    pub optional: bool,
}

/// Every setting's value. `docs/reference/settings.md` says what each means.
#[derive(Clone, Debug)]
pub struct Settings {
    pub port: u16,
    pub bind: Vec<Bind>,
    pub tcp_backlog: u64,
    pub threads: usize,
    pub databases: usize,
    pub random_seed: Option<u64>,
    pub store: herdless_store::Config,
    pub lease_ms: u64,
    pub max_lease_ms: u64,
    pub advice: bool,
    pub auto_protect: Option<AutoProtect>,
    pub parallel_scripts: bool,
    /// Whether events go to the `__keyspace` channels, and to the `__keyevent` ones.
    pub event_channels: [bool; 2],
    pub max_clients: u64,
    pub idle_timeout_seconds: u64,
    pub tcp_keepalive_seconds: u64,
    pub max_bulk_bytes: u64,
    pub hll_sparse_max_bytes: u64,
    pub stream_blocks: BlockSize,
    pub max_query_bytes: u64,
    pub output_limits: OutputLimits,
    pub client_memory: limits::ClientMemory,
    /// Negative to log nothing.
    pub slowlog_threshold_us: i64,
    pub slowlog_length: u64,
    pub slowlog_arguments: usize,
    pub slowlog_argument_bytes: usize,
    pub latency_threshold_ms: u64,
    pub shows_latencies: bool,
    pub percentiles: Vec<f64>,
    pub zone: String,
    pub log_file: Option<std::path::PathBuf>,
    pub log_level: LevelFilter,
    pub json_logs: bool,
    /// Directives that were given and do not apply.
    pub ignored: std::collections::BTreeSet<String>,
    /// What each of those was set to, for `CONFIG GET`.
    pub ignored_values: std::collections::BTreeMap<String, String>,
    /// Old and new names, in lower case and in order.
    pub renamed_commands: Vec<[String; 2]>,
    /// The configuration file.
    pub file: Option<std::path::PathBuf>,
    /// The flags, which override it.
    pub flags: Vec<Directive>,
    /// `--take-over`.
    pub take_over: bool,
    /// `--check`.
    pub only_checks: bool,
    pub process: process::Options,
    pub security: Security,
    pub scripting: scripting::Options,
    pub persistence: persistence::Options,
    pub metrics_port: u16,
    pub cluster: cluster::Options,
    pub replication: replication::Options,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            port: 6379,
            bind: vec![Bind { address: Ipv4Addr::LOCALHOST.into(), optional: false }],
            tcp_backlog: 4096,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            databases: herdless_store::DATABASES,
            random_seed: None,
            store: herdless_store::Config {
                max_memory: crate::platform::host::available_memory() / 4 * 3,
                ..Default::default()
            },
            lease_ms: 10_000,
            max_lease_ms: 600_000,
            advice: true,
            auto_protect: Some(AutoProtect::default()),
            parallel_scripts: false,
            event_channels: [false; 2],
            max_clients: 10_000,
            idle_timeout_seconds: 0,
            tcp_keepalive_seconds: 300,
            max_bulk_bytes: 512 << 20,
            hll_sparse_max_bytes: 3000,
            stream_blocks: BlockSize::default(),
            max_query_bytes: 1 << 30,
            output_limits: OutputLimits::default(),
            client_memory: limits::ClientMemory::Bytes(0),
            slowlog_threshold_us: 10_000,
            slowlog_length: 128,
            slowlog_arguments: 32,
            slowlog_argument_bytes: 128,
            latency_threshold_ms: 0,
            shows_latencies: true,
            percentiles: vec![50.0, 99.0, 99.9],
            zone: String::new(),
            log_file: None,
            log_level: LevelFilter::INFO,
            json_logs: false,
            ignored: Default::default(),
            ignored_values: Default::default(),
            renamed_commands: Vec::new(),
            file: None,
            flags: Vec::new(),
            take_over: false,
            only_checks: false,
            process: Default::default(),
            security: Default::default(),
            scripting: Default::default(),
            persistence: Default::default(),
            metrics_port: 0,
            cluster: Default::default(),
            replication: Default::default(),
        }
    }
}

impl Settings {
    /// Checks what depends on more than one setting, once all are set.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.lease_ms > self.max_lease_ms {
            return Err(format!("lease-time is over max-lease-time ({})", self.max_lease_ms));
        }
        for (word, ms) in self
            .store
            .rules
            .iter()
            .flat_map(|rule| [("PROTECT", rule.terms.protect), ("WAIT", rule.options.wait)])
        {
            if ms > Some(self.max_lease_ms) {
                return Err(format!("a rule's {word} is over max-lease-time ({})", self.max_lease_ms));
            }
        }
        if self
            .auto_protect
            .is_some_and(|words| words.wait_ms > self.max_lease_ms.max(AutoProtect::default().wait_ms))
        {
            return Err(format!("the WAIT of auto-protect is over max-lease-time ({})", self.max_lease_ms));
        }
        self.check_foreign()
    }

    #[inline]
    pub(crate) fn is_watching(&self) -> bool {
        self.advice || self.auto_protect.is_some()
    }

    /// The words of `auto-protect`, whose default wait gives way to `max-lease-time`.
    pub(crate) fn protection(&self) -> Option<AutoProtect> {
        self.auto_protect.map(|words| AutoProtect { wait_ms: words.wait_ms.min(self.max_lease_ms), ..words })
    }

    /// All that the store acts on.
    pub(crate) fn store_config(&self) -> herdless_store::Config {
        herdless_store::Config { max_lease_ms: self.max_lease_ms, ..self.store.clone() }
    }
}
