//! The settings of cluster mode.

use herdless_cluster::{Address, SLOTS};

use crate::settings::Setting;
use crate::settings::value::integer;

/// The values of [`SETTINGS`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) nodes: Vec<Address>,
    pub(super) announce_host: String,
    pub(super) announce_port: u16,
    pub(super) peer_user: String,
    pub(super) peer_password: Secret,
}

/// A password, which neither `CONFIG GET` nor a log shows.
#[derive(Clone, Default)]
pub(super) struct Secret(pub String);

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
    setting!("cluster-announce-ip", "host", cluster.announce_host, Address::parse_host, "The IP address or host name at which clients and other nodes reach this node.")
        .default("its entry in cluster-nodes, or the first of bind"),
    setting!("cluster-announce-port", "port", cluster.announce_port, integer(0..=u16::MAX), "The port at which they reach it; 0 for the value of port."),
    setting!("cluster-peer-user", "name", cluster.peer_user, text, "The user as which this node passes PUBLISH on to the others."),
    setting!("cluster-peer-password", "password", cluster.peer_password, secret, redacted, "That user's password."),
];

fn text(text: &str) -> Result<String, String> {
    Ok(text.into())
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
