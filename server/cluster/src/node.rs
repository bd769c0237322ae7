//! A node, and where clients and other nodes reach it.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A server, for as long as it is in the cluster without a break.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// 40 hexadecimal digits.
    pub id: String,
    pub address: Address,
}

impl Node {
    /// A node whose id follows from its address, so that all readers of a fixed list agree on it.
    pub fn fixed(address: Address) -> Node {
        Node::with_id(&Sha256::digest(address.to_string())[..20], address)
    }

    pub(crate) fn with_id(id: &[u8], address: Address) -> Node {
        Node { id: id.iter().map(|byte| format!("{byte:02x}")).collect(), address }
    }
}

/// A host and a port. It is shown as Redis shows it, with no brackets around an IPv6 address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Checks a host name or IP address, and spells it in one way.
    pub fn parse_host(text: &str) -> Result<String, String> {
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        match text.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
            Ok(ip) if ip.is_unspecified() => Err(format!("nobody can connect to {ip}")),
            Ok(ip) => Ok(ip.to_string()),
            Err(_) if !text.is_empty() && text.bytes().all(is_name) => Ok(text.to_ascii_lowercase()),
            Err(_) => Err(format!("{text:?} is not a host name or an IP address")),
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) =
            parts.filter(|(_, port)| *port != 0).ok_or_else(|| format!("{text:?} is not host:port"))?;
        Ok(Address { host: Address::parse_host(host)?, port })
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Address, String> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> String {
        address.to_string()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
