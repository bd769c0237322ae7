//! The settings of the log, the slow log and the metrics.

use super::general::MAX;
use super::value::{YES_NO, integer, name_in, one_of, path, show_path, yes_no};
use super::{Setting, Settings};
use crate::platform::logging::LEVELS;

const LOG_FORMATS: [(&str, bool); 3] = [("text", false), ("legacy", false), ("json", true)];

#[rustfmt::skip]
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
    setting!("logfile", "path", log_file, path, show_path,
        "Appends the log to this file, which may be rotated without a signal. A relative path starts at `dir`.").default("standard output"),
    setting!("log-format", "format", json_logs, one_of(&LOG_FORMATS), name_in(&LOG_FORMATS), "text or json."),
    setting!(
        "slowlog-log-slower-than",
        "microseconds",
        slowlog_threshold_us,
        integer(-1..=i64::MAX),
        "Put slower commands in SLOWLOG; -1 for none."
    )
    .live()
    .aliases(&["commandlog-execution-slower-than"]),
    setting!(
        "slowlog-max-len",
        "count",
        slowlog_length,
        integer(0..=MAX),
        "How many commands SLOWLOG keeps."
    )
    .live()
    .aliases(&["commandlog-slow-execution-max-len"]),
    setting!("slowlog-entry-max-argc", "count", slowlog_arguments, integer(2..=i32::MAX as usize), "How many arguments it keeps of each.").live(),
    setting!("slowlog-entry-max-string-len", "bytes", slowlog_argument_bytes, integer(1..=MAX as usize), "How much it keeps of an argument.").live(),
    setting!(
        "latency-monitor-threshold",
        "ms",
        latency_threshold_ms,
        integer(0..=MAX),
        "Show slower commands in LATENCY; 0 for none."
    )
    .live(),
    setting!("latency-tracking", "yes|no", shows_latencies, yes_no, name_in(&YES_NO), "Whether LATENCY HISTOGRAM and INFO latencystats list commands.").live(),
    Setting::new("latency-tracking-info-percentiles", "percentile", "The percentiles in INFO latencystats.", show_percentiles, set_percentiles).words().live(),
    setting!("availability-zone", "name", zone, zone, "What INFO and HELLO tell clients that prefer a replica in their own zone.").live(),
];

pub const METRICS: &[Setting] = &[setting!(
    "metrics-port",
    "port",
    metrics_port,
    integer(0..=u16::MAX),
    "Serve /metrics and /health over HTTP on this port of the `bind` addresses, with no log-in; 0 for none."
)];

fn zone(name: &str) -> Result<String, String> {
    if name.contains(char::is_control) { Err("a zone's name is one line".into()) } else { Ok(name.into()) }
}

fn show_percentiles(settings: &Settings) -> String {
    Vec::from_iter(settings.percentiles.iter().map(f64::to_string)).join(" ")
}

fn set_percentiles(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    let parse = |word: &String| match word.parse() {
        Ok(percentile @ 0.0..=100.0) => Ok(percentile),
        Ok(_) => Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]".into()),
        Err(_) => Err("Invalid latency-tracking-info-percentiles parameters".into()),
    };
    words.iter().map(parse).collect::<Result<_, String>>().map(|all| settings.percentiles = all)
}
