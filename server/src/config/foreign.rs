//! Redis's and Valkey's directives that herdless does not have: which are refused, and which make no difference.

use std::path::Path;

use super::Settings;

/// Under a heading that says why no client can tell.
const IGNORED: &str = include_str!("ignored.txt");

/// Names, the values that ask for what herdless does anyway, and what to do instead of the others.
type Refusal = (&'static str, &'static [&'static str], &'static str);

#[rustfmt::skip]
const REFUSED: &[Refusal] = &[
    ("bind-source-addr socket-mark-id", &["", "0"], "outgoing connections take the system's route"),
    ("cluster-enabled", &["no"], "use cluster-nodes or cluster-etcd"),
    ("gopher-enabled mptcp repl-mptcp rdma-port", &["no", "0"], "there are only TCP, TLS and Unix sockets"),
    ("hash-seed", &[""], "each process hashes in its own way, so finish a SCAN where it began"),
    ("import-mode", &["no"], "follow the source with replicaof"),
    ("locale-collate", &["", "c", "c.utf-8", "posix"], "SORT ALPHA and scripts compare bytes"),
    ("log-timestamp-format", &["legacy", "iso8601"], "the log's times are in ISO 8601"),
    ("oom-score-adj", &["no"], "use choom, or OOMScoreAdjust= under systemd"),
    ("propagation-error-behavior", &["ignore"], "a replica that cannot follow stops its link or syncs again, and says why in INFO"),
    ("replica-ignore-maxmemory slave-ignore-maxmemory", &["yes"], "a replica is an exact copy, so give it its primary's maxmemory"),
    ("replica-read-only slave-read-only", &["yes"], "a replica is an exact copy, so write to its primary"),
    ("server-cpulist server_cpulist bio-cpulist bio_cpulist bgsave-cpulist bgsave_cpulist", &[""], "use taskset, or CPUAffinity= under systemd"),
    ("syslog-enabled", &["no"], "use logfile, or pass standard output on as systemd does"),
    ("tls-auth-clients-user", &["off"], "clients log in with AUTH"),
    ("tls-auto-reload-interval", &["0"], "load a renewed certificate with --take-over"),
    ("tls-ca-cert-dir", &[""], "put the certificates in one file for tls-ca-cert-file"),
    ("tls-ciphers tls-ciphersuites", &[""], "only suites with forward secrecy and authenticated encryption are offered"),
    ("tls-key-file-pass tls-client-key-file-pass", &[""], "decrypt the key first"),
    ("unixsocketgroup", &[""], "run the server in that group"),
];

/// As in Redis, these mean nothing outside a cluster.
#[rustfmt::skip]
const REFUSED_IN_A_CLUSTER: &[Refusal] = &[
    ("cluster-allow-reads-when-down", &["no"], "see cluster-etcd-unreachable"),
    ("cluster-announce-hostname cluster-announce-client-ipv4 cluster-announce-client-ipv6", &[""], "use cluster-announce-ip, which may be a name"),
    ("cluster-announce-client-port cluster-announce-client-tls-port", &["0"], "use cluster-announce-port or cluster-announce-tls-port"),
    ("cluster-databases", &["1"], "a cluster has only database 0"),
    ("cluster-node-timeout", &["15000"], "use cluster-etcd-lease"),
    ("cluster-preferred-endpoint-type", &["ip"], "clients are told cluster-announce-ip, which may be a name"),
    ("cluster-replica-no-failover cluster-slave-no-failover", &["no"], "any replica in sync may take over"),
    ("cluster-require-full-coverage", &["no"], "a node serves its slots whatever becomes of the others"),
];

/// Redis's own packages load these, whether or not they are used.
const BUNDLED_MODULES: [&str; 4] = ["redisbloom.so", "redisearch.so", "redistimeseries.so", "rejson.so"];

fn names(refusals: &'static [Refusal]) -> impl Iterator<Item = &'static str> {
    refusals.iter().flat_map(|(names, ..)| names.split(' '))
}

fn ignored_names() -> impl Iterator<Item = &'static str> {
    let listed = IGNORED.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    listed.chain(names(REFUSED_IN_A_CLUSTER))
}

/// The names that are known, but are not settings.
pub fn foreign_names() -> impl Iterator<Item = &'static str> {
    ignored_names().chain(names(REFUSED))
}

pub fn is_foreign(name: &str) -> bool {
    foreign_names().any(|known| known == name)
}

/// Whether only its last line counts, and may stop the start.
pub(super) fn may_be_refused(name: &str) -> bool {
    name == "appendonly" || names(REFUSED).any(|refused| refused == name)
}

fn advice(refusals: &[Refusal], name: &str, value: &str) -> Option<&'static str> {
    let (_, harmless, advice) = refusals.iter().find(|(names, ..)| names.split(' ').any(|it| it == name))?;
    (!harmless.contains(&&*value.to_lowercase())).then_some(advice)
}

/// What to do instead, if a directive that is no setting must not be ignored.
pub(super) fn refusal(name: &str, words: &[String]) -> Option<&'static str> {
    let is_bundled = |path: &str| BUNDLED_MODULES.iter().any(|module| Path::new(path).ends_with(module));
    let value = words.join(" ");
    if name == "loadmodule" && !value.split(' ').next().is_some_and(is_bundled) {
        return Some("there are no modules");
    }
    advice(REFUSED, name, &value)
}

fn unsupported(advice: &str) -> String {
    format!("not supported, and not safe to ignore: {advice}")
}

impl Settings {
    /// Notes a directive that is no setting, unless it may not be ignored.
    pub(crate) fn pass_over(&mut self, name: &str, words: &[String]) -> Result<(), String> {
        if let Some(advice) = refusal(name, words) {
            return Err(unsupported(advice));
        }
        if !is_foreign(name) {
            return Err("unknown directive".into());
        }
        if !may_be_refused(name) {
            self.ignored.insert(name.into());
        }
        self.ignored_values.insert(name.into(), words.join(" "));
        Ok(())
    }

    pub(super) fn check_foreign(&self) -> Result<(), String> {
        let mut given = self.ignored_values.iter().filter(|_| self.cluster.is_enabled());
        let refused =
            given.find_map(|(name, value)| Some((name, advice(REFUSED_IN_A_CLUSTER, name, value)?)));
        refused.map_or(Ok(()), |(name, advice)| Err(format!("{name}: {}", unsupported(advice))))
    }
}

/// The refused directives, as a section of the manual.
pub(super) fn reference() -> String {
    let code = |word: &str| format!("`{}`", if word.is_empty() { "\"\"" } else { word });
    let row = |(names, harmless, advice): &Refusal| {
        let names = Vec::from_iter(names.split(' ').filter(|name| !name.contains('_')).map(code));
        let harmless = Vec::from_iter(harmless.iter().map(|value| code(value)));
        format!("| {} | {} | {advice} |\n", names.join(", "), harmless.join(", "))
    };
    let rows: String = REFUSED.iter().chain(REFUSED_IN_A_CLUSTER).map(row).collect();
    format!(
        "\n## Refused directives\n\nThose after `unixsocketgroup` are refused only in a cluster.\n\n\
         | directive | except | reason |\n|---|---|---|\n{rows}"
    )
}
