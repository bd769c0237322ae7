//! Each call's request and reply.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::gateway::Gateway;
use super::{Access, Error, LeaseId, Pair, Revision, Watched};

/// gRPC's status for a lease that has ended.
const NOT_FOUND: i64 = 5;

/// Its calls are those of [`super::Etcd`], which describes them.
pub struct Client {
    gateway: Gateway,
    timeout: Duration,
}

impl Client {
    pub fn new(access: Access, timeout: Duration) -> Result<Client, Error> {
        Ok(Client { gateway: Gateway::new(access)?, timeout })
    }

    async fn call(&self, method: &str, request: &Value) -> Result<Value, Error> {
        self.gateway.call(method, request, self.timeout).await
    }

    pub async fn grant(&self, length: Duration) -> Result<(LeaseId, Duration), Error> {
        let reply = self.call("lease/grant", &json!({ "TTL": length.as_secs() })).await?;
        Ok((number(&reply["ID"]), seconds(&reply["TTL"])))
    }

    pub async fn keep_alive(&self, lease: LeaseId, timeout: Duration) -> Result<Option<Duration>, Error> {
        let reply =
            self.gateway.call("lease/keepalive", &json!({ "ID": lease.to_string() }), timeout).await?;
        Ok(Some(seconds(&reply["TTL"])).filter(|length| !length.is_zero()))
    }

    pub async fn revoke(&self, lease: LeaseId) -> Result<(), Error> {
        match self.call("lease/revoke", &json!({ "ID": lease.to_string() })).await {
            Ok(_) | Err(Error::Refused { code: NOT_FOUND, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn put(&self, key: &str, value: &str, lease: LeaseId) -> Result<(), Error> {
        self.call(
            "kv/put",
            &json!({ "key": encode(key), "value": encode(value), "lease": lease.to_string() }),
        )
        .await
        .map(drop)
    }

    pub async fn put_if_unchanged(&self, key: &str, value: &str, modified: Revision) -> Result<bool, Error> {
        let request = json!({
            "compare": [{ "key": encode(key), "target": "MOD", "mod_revision": modified.to_string() }],
            "success": [{ "request_put": { "key": encode(key), "value": encode(value) } }],
        });
        Ok(self.call("kv/txn", &request).await?["succeeded"] == true)
    }

    pub async fn list(&self, directory: &str) -> Result<Vec<Pair>, Error> {
        let pair = |pair: &Value| {
            let (key, value) = (decode(&pair["key"])?, decode(&pair["value"])?);
            Ok(Pair { key, value, modified: number(&pair["mod_revision"]) })
        };
        self.call("kv/range", &range(directory)).await?["kvs"]
            .as_array()
            .into_iter()
            .flatten()
            .map(pair)
            .collect()
    }

    pub async fn revision(&self, directory: &str) -> Result<Revision, Error> {
        let mut request = range(directory);
        request["count_only"] = true.into();
        Ok(number(&self.call("kv/range", &request).await?["header"]["revision"]))
    }

    pub async fn watch(&self, directory: &str, seen: Revision, patience: Duration) -> Result<Watched, Error> {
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
        let request = json!({ "create_request": request });
        self.gateway.stream("watch", &request, patience, ending).await?.unwrap_or(Ok(Watched::Quiet))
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
