//! The settings of cluster mode.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use herdless_cluster::etcd::{Access, parse_endpoint};
use herdless_cluster::{Address, JoinOptions, SLOTS};
use rustls::ClientConfig;

use super::value::{YES_NO, integer, name_in, one_of, path, show_path, text, yes_no};
use super::{Setting, Settings};
use crate::platform::text::quoted_if_need_be;

const WHEN_CUT_OFF: [(&str, bool); 2] = [("stop", false), ("serve", true)];
/// Besides those that are named after etcd.
const ONLY_WITH_ETCD: [&str; 4] =
    ["cluster-replicas", "cluster-host", "cluster-move-share", "cluster-drain-timeout"];

/// The values of [`SETTINGS`].
#[derive(Clone, Debug)]
pub struct Options {
    pub nodes: Vec<Address>,
    pub announce_host: String,
    pub announce_port: u16,
    pub announce_tls_port: u16,
    pub uses_tls: bool,
    pub replicas: usize,
    pub host: String,
    pub move_percent: u32,
    pub drain_seconds: u64,
    peer_user: String,
    peer_password: Secret,
    pub etcd_endpoints: Vec<String>,
    etcd_prefix: String,
    pub etcd_lease_seconds: u64,
    keep_serving: bool,
    etcd_user: String,
    etcd_password: Secret,
    etcd_ca_file: Option<PathBuf>,
    etcd_certificate_file: Option<PathBuf>,
    etcd_key_file: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            nodes: Vec::new(),
            announce_host: String::new(),
            announce_port: 0,
            announce_tls_port: 0,
            uses_tls: false,
            replicas: 0,
            host: String::new(),
            move_percent: 10,
            drain_seconds: 60,
            peer_user: String::new(),
            peer_password: Secret::default(),
            etcd_endpoints: Vec::new(),
            etcd_prefix: "/herdless".into(),
            etcd_lease_seconds: 5,
            keep_serving: false,
            etcd_user: String::new(),
            etcd_password: Secret::default(),
            etcd_ca_file: None,
            etcd_certificate_file: None,
            etcd_key_file: None,
        }
    }
}

/// Refuses a setting that the chosen mode would ignore, and a cluster that nobody could reach.
pub fn check(settings: &Settings) -> Result<(), String> {
    let elastic = !settings.cluster.etcd_endpoints.is_empty();
    let clustered = settings.cluster.is_enabled();
    if elastic && !settings.cluster.nodes.is_empty() {
        return Err("cluster-nodes and cluster-etcd exclude each other".into());
    }
    let defaults = Settings { cluster: Options::default(), ..settings.clone() };
    for setting in SETTINGS.iter().filter(|setting| (setting.get)(settings) != (setting.get)(&defaults)) {
        if (setting.name.starts_with("cluster-etcd-") || ONLY_WITH_ETCD.contains(&setting.name)) && !elastic {
            return Err(format!("{} needs cluster-etcd", setting.name));
        } else if !clustered {
            return Err(format!("{} needs cluster-nodes or cluster-etcd", setting.name));
        }
    }
    if clustered { check_links(settings, elastic) } else { Ok(()) }
}

fn check_links(settings: &Settings, elastic: bool) -> Result<(), String> {
    let (options, has_tls) = (&settings.cluster, settings.security.tls.port != 0);
    if !has_tls && (options.uses_tls || options.announce_tls_port != 0) {
        return Err("tls-cluster and cluster-announce-tls-port need tls-port".into());
    }
    if settings.port == 0 && !options.uses_tls {
        return Err("a cluster needs a port, or tls-port with tls-cluster yes".into());
    }
    peer_tls(settings)?;
    let replication = &settings.replication;
    if has_tls && !options.uses_tls {
        let what =
            if elastic { "nodes reach each other" } else { "nodes and redirected clients reach a node" };
        tracing::warn!("without tls-cluster yes, {what} on the plain port");
    }
    if !replication.password.is_empty() || !replication.user.is_empty() || replication.uses_tls {
        tracing::warn!(
            "a cluster ignores masterauth, masteruser and tls-replication: it has cluster-peer-password, cluster-peer-user and tls-cluster"
        );
    }
    if elastic && replication.write_acks > Some(options.replicas) {
        return Err("write-acks is more than cluster-replicas, so every write would get NOREPLICAS".into());
    }
    Ok(())
}

/// For connections to other nodes. The files are read anew each time, so a renewed certificate needs no restart.
pub fn peer_tls(settings: &Settings) -> Result<Option<Arc<ClientConfig>>, String> {
    settings.cluster.uses_tls.then(|| settings.security.tls.client_config("tls-cluster")).transpose()
}

/// The user and password with which to log in to other nodes, if any.
pub fn peer_login(settings: &Settings) -> Option<[String; 2]> {
    let Options { peer_user: user, peer_password: Secret(password), .. } = &settings.cluster;
    let password = if password.is_empty() { &settings.security.requirepass } else { password }.clone();
    let is_needed = !user.is_empty() || !password.is_empty();
    is_needed.then(|| [if user.is_empty() { "default" } else { user }.into(), password])
}

impl Options {
    pub fn is_enabled(&self) -> bool {
        !self.nodes.is_empty() || !self.etcd_endpoints.is_empty()
    }

    /// How the node at `address` reaches etcd, and on what terms it joins.
    pub fn for_etcd(&self, address: Address) -> Result<(Access, JoinOptions), String> {
        let (ca_file, certificate) = (self.etcd_ca_file.clone(), self.etcd_certificate_file.clone());
        let is_secure = |url: &String| url.starts_with("https:");
        let problems = [
            (
                self.etcd_user.is_empty() != self.etcd_password.0.is_empty(),
                "cluster-etcd-user and cluster-etcd-password go together",
            ),
            (
                certificate.is_none() != self.etcd_key_file.is_none(),
                "cluster-etcd-cert-file and cluster-etcd-key-file go together",
            ),
            (
                ca_file.is_none() && self.etcd_endpoints.iter().any(is_secure),
                "an https endpoint needs cluster-etcd-ca-cert-file",
            ),
            (
                (ca_file.is_some() || certificate.is_some()) && !self.etcd_endpoints.iter().all(is_secure),
                "with certificates for etcd, each URL of cluster-etcd must start with https://",
            ),
        ];
        if let Some((_, problem)) = problems.into_iter().find(|(holds, _)| *holds) {
            return Err(problem.into());
        }
        let credentials = (self.etcd_user.clone(), self.etcd_password.0.clone());
        let access = Access {
            endpoints: self.etcd_endpoints.clone(),
            credentials: Some(credentials).filter(|(user, _)| !user.is_empty()),
            ca_file,
            identity_files: certificate.zip(self.etcd_key_file.clone()),
        };
        let (prefix, lease) = (self.etcd_prefix.clone(), Duration::from_secs(self.etcd_lease_seconds));
        Ok((access, JoinOptions { address, prefix, lease, keep_serving: self.keep_serving }))
    }
}

/// A password, which neither `CONFIG GET` nor a log shows.
#[derive(Clone, Default)]
struct Secret(String);

impl Secret {
    fn line(&self) -> Vec<String> {
        vec![quoted_if_need_be(self.0.as_bytes())]
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.0.is_empty() { "" } else { "(redacted)" })
    }
}

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    Setting::new(
        "cluster-nodes", "host:port,...", "Split the slots over this fixed list of nodes, which includes this one.",
        |settings| joined(&settings.cluster.nodes),
        |settings, words| nodes(words).map(|nodes| settings.cluster.nodes = nodes),
    )
    .words(),
    Setting::new(
        "cluster-etcd", "url,...", "Join the elastic cluster that the etcd at these endpoints keeps.",
        |settings| joined(&settings.cluster.etcd_endpoints),
        |settings, words| items(words).map(parse_endpoint).collect::<Result<_, _>>().map(|urls| settings.cluster.etcd_endpoints = urls),
    )
    .words(),
    setting!("cluster-replicas", "count", cluster.replicas, integer(0..=15), "How many replicas each primary is to have. The nodes are given their roles."),
    setting!("cluster-host", "name", cluster.host, text, "The machine or zone of this node. A replica is kept apart from its primary's.")
        .default("the host that it announces"),
    setting!(
        "cluster-move-share", "percent", cluster.move_percent, integer(1..=100),
        "The share of one core's time for sending slots, and for dropping them afterwards. More is quicker, and slows clients more. A node that stops goes at full speed."
    )
    .live(),
    setting!(
        "cluster-drain-timeout", "seconds", cluster.drain_seconds, integer(0..=86_400),
        "How long a node that stops goes on handing its keys over without making progress. Those that are left then are lost."
    )
    .live(),
    setting!("cluster-etcd-prefix", "path", cluster.etcd_prefix, text, "Where in etcd this cluster's keys are."),
    setting!("cluster-etcd-lease", "seconds", cluster.etcd_lease_seconds, integer(2..=3600), "How long a silent node keeps its slots."),
    setting!(
        "cluster-etcd-unreachable", "choice", cluster.keep_serving, one_of(&WHEN_CUT_OFF), name_in(&WHEN_CUT_OFF),
        "What a node does when it cannot renew its lease and not every other node confirms the map: stop, or serve on at the risk of old values."
    ),
    setting!("cluster-etcd-user", "name", cluster.etcd_user, text, "The user as which to log in to etcd."),
    setting!("cluster-etcd-password", "password", cluster.etcd_password, secret, redacted, "The password of cluster-etcd-user.")
        .lines(|settings| settings.cluster.etcd_password.line()),
    setting!("cluster-etcd-ca-cert-file", "file", cluster.etcd_ca_file, path, show_path, "The authorities, in PEM, that an https etcd is checked against."),
    setting!("cluster-etcd-cert-file", "file", cluster.etcd_certificate_file, path, show_path, "The certificate, in PEM, to show to etcd."),
    setting!("cluster-etcd-key-file", "file", cluster.etcd_key_file, path, show_path, "The private key of cluster-etcd-cert-file."),
    setting!("cluster-announce-ip", "host", cluster.announce_host, host_or_none, "The IP address or host name at which clients and other nodes reach this node.")
        .default("its entry in cluster-nodes, or the first of bind"),
    setting!("cluster-announce-port", "port", cluster.announce_port, integer(0..=u16::MAX), "The port at which they reach it; 0 for the value of port."),
    setting!("cluster-announce-tls-port", "port", cluster.announce_tls_port, integer(0..=u16::MAX), "Likewise for TLS; 0 for the value of tls-port."),
    setting!("tls-cluster", "yes|no", cluster.uses_tls, yes_no, name_in(&YES_NO), "Speaks TLS to other nodes, whose certificates must name the hosts that they announce."),
    setting!("cluster-peer-user", "name", cluster.peer_user, text, "The user as which this node logs in to the others."),
    setting!("cluster-peer-password", "password", cluster.peer_password, secret, redacted, "The password of cluster-peer-user.")
        .default("that of requirepass").lines(|settings| settings.cluster.peer_password.line()),
];

fn host_or_none(text: &str) -> Result<String, String> {
    if text.is_empty() { Ok(String::new()) } else { Address::parse_host(text) }
}

fn secret(text: &str) -> Result<Secret, String> {
    Ok(Secret(text.into()))
}

fn redacted(secret: &Secret) -> String {
    format!("{secret:?}")
}

fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// The items of a list that is separated by commas, spaces or both.
fn items(words: &[String]) -> impl Iterator<Item = &str> {
    words.iter().flat_map(|word| word.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

fn nodes(words: &[String]) -> Result<Vec<Address>, String> {
    let mut nodes = items(words).map(str::parse).collect::<Result<Vec<Address>, _>>()?;
    nodes.sort();
    match nodes.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("{} is listed twice", pair[0])),
        None if nodes.len() > SLOTS => Err(format!("there are more nodes than the {SLOTS} slots")),
        None => Ok(nodes),
    }
}
