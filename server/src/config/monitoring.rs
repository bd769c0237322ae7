//! The settings of the log, the slow log and the metrics.

use super::Setting;
use super::general::MAX;
use super::value::{integer, name_in, one_of};
use crate::platform::logging::LEVELS;

const LOG_FORMATS: [(&str, bool); 3] = [("text", false), ("legacy", false), ("json", true)];

pub const SETTINGS: &[Setting] = &[
    setting!(
        "loglevel",
        "level",
        log_level,
        one_of(&LEVELS),
        name_in(&LEVELS),
        "debug, verbose, notice, warning or nothing."
    )
    .live(),
    setting!("log-format", "format", json_logs, one_of(&LOG_FORMATS), name_in(&LOG_FORMATS), "text or json."),
    setting!(
        "slowlog-log-slower-than",
        "microseconds",
        slowlog_threshold_us,
        integer(-1..=i64::MAX),
        "Put slower commands in SLOWLOG; -1 for none."
    )
    .live(),
    setting!(
        "slowlog-max-len",
        "count",
        slowlog_length,
        integer(0..=MAX),
        "How many commands SLOWLOG keeps."
    )
    .live(),
    setting!(
        "latency-monitor-threshold",
        "ms",
        latency_threshold_ms,
        integer(0..=MAX),
        "Show slower commands in LATENCY; 0 for none."
    )
    .live(),
];

pub const METRICS: &[Setting] = &[setting!(
    "metrics-port",
    "port",
    metrics.port,
    integer(0..=u16::MAX),
    "Serve /metrics and /health over HTTP on this port of the `bind` addresses, with no log-in; 0 for none."
)];
