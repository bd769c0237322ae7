//! What a cluster keeps in etcd.
//!
//! ```text
//! <prefix>/nodes/<id>   host:port, under the node's lease
//! <prefix>/map          the slot map, as JSON
//! ```

use crate::etcd::{Client, Error, LeaseId, Revision};
use crate::{Node, SlotMap};

/// The nodes and the map at one instant. Ids are never used again, so a member that is not alive is gone for good.
#[derive(Default)]
pub struct Snapshot {
    pub alive: Vec<Node>,
    pub map: SlotMap,
    /// 0 if there is no map.
    pub map_modified: Revision,
}

pub struct Registry {
    pub etcd: Client,
    /// With no `/` at its end.
    pub prefix: String,
}

impl Registry {
    fn map_key(&self) -> String {
        format!("{}/map", self.prefix)
    }

    fn node_key(&self, id: &str) -> String {
        format!("{}/nodes/{id}", self.prefix)
    }

    pub async fn register(&self, node: &Node, lease: LeaseId) -> Result<(), Error> {
        self.etcd.put(&self.node_key(&node.id), &node.address.to_string(), lease).await
    }

    /// Ends a node's lease, if it has one, and so its registration.
    pub async fn revoke(&self, lease: Option<LeaseId>) -> Result<(), Error> {
        let Some(lease) = lease else { return Ok(()) };
        self.etcd.revoke(lease).await
    }

    pub async fn read(&self) -> Result<Snapshot, Error> {
        let (mut snapshot, map_key, nodes) = (Snapshot::default(), self.map_key(), self.node_key(""));
        let mut pairs = self.etcd.list(&self.prefix).await?;
        pairs.sort_by_key(|pair| pair.modified);
        for pair in pairs {
            let key = String::from_utf8_lossy(&pair.key);
            let unreadable =
                |cause: String| Error::Invalid(format!("etcd's key {key:?} cannot be read: {cause}"));
            if key == map_key {
                snapshot.map =
                    serde_json::from_slice(&pair.value).map_err(|error| unreadable(error.to_string()))?;
                snapshot.map_modified = pair.modified;
            } else if let Some(id) = key.strip_prefix(&nodes).filter(|id| is_id(id)) {
                let address = String::from_utf8_lossy(&pair.value).parse().map_err(unreadable)?;
                snapshot.alive.push(Node { id: id.into(), address });
            }
        }
        Ok(snapshot)
    }

    /// Writes `map`, unless another node has changed it since `snapshot`.
    pub async fn propose(&self, snapshot: &Snapshot, map: &SlotMap) -> Result<(), Error> {
        let json = serde_json::to_string(map).expect("a map has only strings for keys");
        self.etcd.put_if_unchanged(&self.map_key(), &json, snapshot.map_modified).await.map(drop)
    }
}

fn is_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
