//! What a cluster keeps in etcd.
//!
//! ```text
//! <prefix>/nodes/<id>      host:port, under the node's lease
//! <prefix>/profiles/<id>   the node's profile, as JSON, under its lease
//! <prefix>/map             the layout, as JSON
//! <prefix>/rules           the rule book, as JSON
//! ```

use std::collections::HashMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::etcd::{Client, Error, KeyValue, LeaseId, Revision};
use crate::{Layout, Node, RuleBook, Seat};

const TOO_OLD: &str = "its node has no profile, and so cannot move keys: stop that node first";

/// Everything at one instant. A node that has been taken out of the map never uses its id again.
#[derive(Default)]
pub struct Snapshot {
    /// The oldest first.
    pub registered: Vec<Seat>,
    pub layout: Layout,
    /// 0 if there is no map.
    pub map_modified: Revision,
    pub rules: RuleBook,
    rules_modified: Revision,
}

pub struct Registry {
    pub etcd: Client,
    /// With no `/` at its end.
    pub prefix: String,
}

impl Registry {
    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    /// Says whether the map was still that of `snapshot`. It is written again as it is, which voids every proposal
    /// that was made while the node was missing.
    pub async fn register(&self, snapshot: &Snapshot, seat: &Seat, lease: LeaseId) -> Result<bool, Error> {
        let Seat { node: Node { id, address }, profile } = seat;
        let puts = vec![
            (self.key("map"), json(&snapshot.layout), 0),
            (self.key(&format!("profiles/{id}")), json(profile), lease),
            (self.key(&format!("nodes/{id}")), address.to_string(), lease),
        ];
        self.etcd.put_if_unchanged(snapshot.map_modified, puts).await
    }

    /// Ends a node's lease, if it has one, and so its registration.
    pub async fn revoke(&self, lease: Option<LeaseId>) -> Result<(), Error> {
        let Some(lease) = lease else { return Ok(()) };
        self.etcd.revoke(lease).await
    }

    pub async fn read(&self) -> Result<Snapshot, Error> {
        let (mut snapshot, mut pairs) = (Snapshot::default(), self.etcd.list(&self.prefix).await?);
        pairs.sort_by_key(|pair| pair.mod_revision);
        let by_key: HashMap<&[u8], &KeyValue> = pairs.iter().map(|pair| (&*pair.key, pair)).collect();
        for pair in &pairs {
            let name = String::from_utf8_lossy(&pair.key[self.key("").len().min(pair.key.len())..]);
            match name.split_once('/').filter(|(_, id)| is_id(id)).unwrap_or((&name, "")) {
                ("map", "") => (snapshot.layout, snapshot.map_modified) = (parse(pair)?, pair.mod_revision),
                ("rules", "") => {
                    (snapshot.rules, snapshot.rules_modified) = (parse(pair)?, pair.mod_revision)
                }
                ("nodes", id) if is_id(id) => {
                    let address = String::from_utf8_lossy(&pair.value).parse();
                    let node =
                        Node { id: id.into(), address: address.map_err(|cause| unreadable(pair, cause))? };
                    let profile = by_key.get(self.key(&format!("profiles/{id}")).as_bytes());
                    let profile = profile.ok_or_else(|| unreadable(pair, TOO_OLD.into()))?;
                    snapshot.registered.push(Seat { node, profile: parse(profile)? });
                }
                _ => {}
            }
        }
        Ok(snapshot)
    }

    /// Writes `layout`, unless another node has changed it since `snapshot`.
    pub async fn propose(&self, snapshot: &Snapshot, layout: &Layout) -> Result<(), Error> {
        self.etcd
            .put_if_unchanged(snapshot.map_modified, vec![(self.key("map"), json(layout), 0)])
            .await
            .map(drop)
    }

    /// Likewise, and says whether it did.
    pub async fn propose_rules(&self, snapshot: &Snapshot, rules: &RuleBook) -> Result<bool, Error> {
        self.etcd.put_if_unchanged(snapshot.rules_modified, vec![(self.key("rules"), json(rules), 0)]).await
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has only strings for keys")
}

fn parse<T: DeserializeOwned>(pair: &KeyValue) -> Result<T, Error> {
    serde_json::from_slice(&pair.value).map_err(|error| unreadable(pair, error.to_string()))
}

fn unreadable(pair: &KeyValue, cause: String) -> Error {
    Error::Invalid(format!("etcd's key {:?} cannot be read: {cause}", String::from_utf8_lossy(&pair.key)))
}

fn is_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
