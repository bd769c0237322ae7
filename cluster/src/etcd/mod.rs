//! The part of etcd's v3 API that membership needs, over its JSON gateway.

mod gateway;
mod tls;

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use gateway::Gateway;
pub use gateway::{Access, parse_endpoint};

/// gRPC's status for a lease that has ended.
const NOT_FOUND: i64 = 5;

/// Counts the changes to all of etcd's keys.
pub type Revision = i64;
pub type LeaseId = i64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another endpoint, or another try, may do better.
    #[error("etcd at {endpoint} is unavailable: {cause}")]
    Unavailable { endpoint: String, cause: String },
    #[error("etcd refuses: {message}")]
    Refused { code: i64, message: String },
    /// Settings that cannot work, or data that cannot be read.
    #[error("{0}")]
    Invalid(String),
}

/// A key with its value.
pub struct Pair {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub modified: Revision,
}

/// Why a watch is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watched {
    Changed,
    /// etcd no longer knows what has happened since the revision.
    Compacted,
    Quiet,
}

/// A blocking client, which all threads may share.
pub struct Etcd {
    gateway: Gateway,
    timeout: Duration,
}

impl Etcd {
    /// Reads the files of `access`, and connects to nothing yet. A call gives each endpoint `timeout`.
    pub fn new(access: Access, timeout: Duration) -> Result<Etcd, Error> {
        Ok(Etcd { gateway: Gateway::new(access)?, timeout })
    }

    fn call(&self, method: &str, request: &Value) -> Result<Value, Error> {
        self.gateway.call(method, request, self.timeout)
    }

    /// A new lease and its length, which etcd may have raised to its minimum.
    pub fn grant(&self, length: Duration) -> Result<(LeaseId, Duration), Error> {
        let reply = self.call("lease/grant", &json!({ "TTL": length.as_secs() }))?;
        Ok((number(&reply["ID"]), seconds(&reply["TTL"])))
    }

    /// Restarts a lease and gives its length, unless it has ended.
    pub fn keep_alive(&self, lease: LeaseId, timeout: Duration) -> Result<Option<Duration>, Error> {
        let reply = self.gateway.call("lease/keepalive", &json!({ "ID": lease.to_string() }), timeout)?;
        Ok(Some(seconds(&reply["TTL"])).filter(|length| !length.is_zero()))
    }

    /// Ends a lease, if it has not ended, and so deletes its keys.
    pub fn revoke(&self, lease: LeaseId) -> Result<(), Error> {
        match self.call("lease/revoke", &json!({ "ID": lease.to_string() })) {
            Ok(_) | Err(Error::Refused { code: NOT_FOUND, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Writes a key that ends with `lease`.
    pub fn put(&self, key: &str, value: &str, lease: LeaseId) -> Result<(), Error> {
        self.call(
            "kv/put",
            &json!({ "key": encode(key), "value": encode(value), "lease": lease.to_string() }),
        )
        .map(drop)
    }

    /// Writes a key if it was last `modified` at that revision, or is absent if that is 0. Says whether it did.
    pub fn put_if_unchanged(&self, key: &str, value: &str, modified: Revision) -> Result<bool, Error> {
        let request = json!({
            "compare": [{ "key": encode(key), "target": "MOD", "mod_revision": modified.to_string() }],
            "success": [{ "request_put": { "key": encode(key), "value": encode(value) } }],
        });
        Ok(self.call("kv/txn", &request)?["succeeded"] == true)
    }

    /// All keys under `directory/` at one instant, no earlier than the call.
    pub fn list(&self, directory: &str) -> Result<Vec<Pair>, Error> {
        let pair = |pair: &Value| {
            let (key, value) = (decode(&pair["key"])?, decode(&pair["value"])?);
            Ok(Pair { key, value, modified: number(&pair["mod_revision"]) })
        };
        self.call("kv/range", &range(directory))?["kvs"].as_array().into_iter().flatten().map(pair).collect()
    }

    /// The current revision, for a user who may read `directory`.
    pub fn revision(&self, directory: &str) -> Result<Revision, Error> {
        let mut request = range(directory);
        request["count_only"] = true.into();
        Ok(number(&self.call("kv/range", &request)?["header"]["revision"]))
    }

    /// Waits, for at most `patience`, until a key under `directory/` has changed since revision `seen`.
    pub fn watch(&self, directory: &str, seen: Revision, patience: Duration) -> Result<Watched, Error> {
        let mut request = range(directory);
        request["start_revision"] = (seen + 1).to_string().into();
        let ending = |reply: &Value| {
            if number(&reply["compact_revision"]) != 0 {
                Some(Ok(Watched::Compacted))
            } else if reply["canceled"] == true {
                Some(Err(Error::Invalid(format!("etcd ended a watch: {}", reply["cancel_reason"]))))
            } else {
                reply.get("events").map(|_| Ok(Watched::Changed))
            }
        };
        let ended = self.gateway.stream("watch", &json!({ "create_request": request }), patience, ending)?;
        ended.unwrap_or(Ok(Watched::Quiet))
    }
}

fn range(directory: &str) -> Value {
    // `0` is the character after `/`.
    json!({ "key": encode(&format!("{directory}/")), "range_end": encode(&format!("{directory}0")) })
}

fn encode(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

fn decode(field: &Value) -> Result<Vec<u8>, Error> {
    let bytes = BASE64_STANDARD.decode(field.as_str().unwrap_or_default());
    bytes.map_err(|error| Error::Invalid(format!("etcd's reply cannot be read: {error}")))
}

/// The gateway writes a 64-bit number as a string, and leaves out a 0.
fn number(field: &Value) -> i64 {
    field.as_str().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

fn seconds(field: &Value) -> Duration {
    Duration::from_secs(number(field).try_into().unwrap_or(0))
}
