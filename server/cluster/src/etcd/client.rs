//! Each call's request and reply.

use std::time::Duration;

use tonic::Code;

use super::endpoints::Endpoints;
use super::messages::*;
use super::{Access, Error, LeaseId, Revision};

pub struct Client {
    endpoints: Endpoints,
    timeout: Duration,
}

impl Client {
    /// Reads the files of `access`, and connects to nothing yet. A call gives each endpoint `timeout`.
    pub fn new(access: Access, timeout: Duration) -> Result<Client, Error> {
        Ok(Client { endpoints: Endpoints::new(access)?, timeout })
    }

    /// A new lease and its length, which etcd may have raised to its minimum.
    pub async fn grant(&self, length: Duration) -> Result<(LeaseId, Duration), Error> {
        let request = LeaseGrantRequest { ttl: length.as_secs().try_into().unwrap_or(i64::MAX) };
        let reply: LeaseResponse =
            self.endpoints.call("/etcdserverpb.Lease/LeaseGrant", request, self.timeout).await?;
        Ok((reply.id, seconds(reply.ttl)))
    }

    /// Restarts a lease and gives its length, unless it has ended.
    pub async fn keep_alive(&self, id: LeaseId, timeout: Duration) -> Result<Option<Duration>, Error> {
        let reply: LeaseResponse =
            self.endpoints.call("/etcdserverpb.Lease/LeaseKeepAlive", LeaseRequest { id }, timeout).await?;
        Ok(Some(seconds(reply.ttl)).filter(|length| !length.is_zero()))
    }

    /// Ends a lease, if it has not ended, and so deletes its keys.
    pub async fn revoke(&self, id: LeaseId) -> Result<(), Error> {
        match self.endpoints.call("/etcdserverpb.Lease/LeaseRevoke", LeaseRequest { id }, self.timeout).await
        {
            Ok(Ignored {}) | Err(Error::Refused { code: Code::NotFound, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Writes these keys, each with its value and its lease or 0, if the first was last `modified` at that revision,
    /// or is absent if that is 0. Says whether it did.
    pub async fn put_if_unchanged(
        &self,
        modified: Revision,
        puts: Vec<(String, String, LeaseId)>,
    ) -> Result<bool, Error> {
        let compare = vec![Compare { target: MODIFIED, key: puts[0].0.clone(), mod_revision: modified }];
        let put = |(key, value, lease)| RequestOp { request_put: PutRequest { key, value, lease } };
        let request = TxnRequest { compare, success: puts.into_iter().map(put).collect() };
        let reply: TxnResponse = self.endpoints.call("/etcdserverpb.KV/Txn", request, self.timeout).await?;
        Ok(reply.succeeded)
    }

    async fn range(&self, directory: &str, count_only: bool) -> Result<RangeResponse, Error> {
        let (key, range_end) = bounds(directory);
        let request = RangeRequest { key, range_end, count_only };
        self.endpoints.call("/etcdserverpb.KV/Range", request, self.timeout).await
    }

    /// All keys under `directory/` at one instant, no earlier than the call.
    pub async fn list(&self, directory: &str) -> Result<Vec<KeyValue>, Error> {
        Ok(self.range(directory, false).await?.kvs)
    }

    /// The current revision, for a user who may read `directory`.
    pub async fn revision(&self, directory: &str) -> Result<Revision, Error> {
        Ok(self.range(directory, true).await?.header.revision)
    }

    /// Waits, for at most `patience`, until a key under `directory/` may have changed since revision `seen`, and
    /// says whether one may have. After a compaction etcd no longer knows.
    pub async fn watch(&self, directory: &str, seen: Revision, patience: Duration) -> Result<bool, Error> {
        let (key, range_end) = bounds(directory);
        let request =
            WatchRequest { create_request: WatchCreateRequest { key, range_end, start_revision: seen + 1 } };
        let ending = |reply: WatchResponse| {
            if reply.canceled && reply.compact_revision == 0 {
                return Some(Err(Error::Invalid(format!("etcd ended a watch: {:?}", reply.cancel_reason))));
            }
            (reply.compact_revision != 0 || !reply.events.is_empty()).then_some(Ok(true))
        };
        let ended = self.endpoints.stream("/etcdserverpb.Watch/Watch", request, patience, ending).await?;
        ended.unwrap_or(Ok(false))
    }
}

/// `0` is the character after `/`.
fn bounds(directory: &str) -> (String, String) {
    (format!("{directory}/"), format!("{directory}0"))
}

fn seconds(ttl: i64) -> Duration {
    Duration::from_secs(ttl.try_into().unwrap_or(0))
}
