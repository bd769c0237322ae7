//! Which of etcd's endpoints to ask, and logging in.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use tokio::time::{Instant, timeout_at};

use super::channel::{Channel, NO_AUTHENTICATION};
use super::messages::{AuthenticateRequest, AuthenticateResponse};
use super::{Access, Error};
use crate::tls;

pub struct Endpoints {
    channels: Vec<Channel>,
    credentials: Option<AuthenticateRequest>,
    /// The channel to ask first. It stays until it fails.
    current: AtomicUsize,
    /// `None` before logging in, and empty if etcd wants no log-in.
    token: Mutex<Option<String>>,
}

impl Endpoints {
    pub fn new(access: Access) -> Result<Endpoints, Error> {
        let identity = access.identity_files.as_ref().map(|(certificate, key)| (&**certificate, &**key));
        let tls = tls::client_config(access.ca_file.as_deref(), identity).map_err(Error::Invalid)?;
        if access.endpoints.is_empty() {
            return Err(Error::Invalid("etcd has no endpoint".into()));
        }
        Ok(Endpoints {
            channels: access
                .endpoints
                .iter()
                .map(|url| Channel::new(url, tls.clone()))
                .collect::<Result<_, _>>()?,
            credentials: access.credentials.map(|(name, password)| AuthenticateRequest { name, password }),
            current: 0.into(),
            token: Mutex::default(),
        })
    }

    /// Asks each endpoint in turn, until one answers. The request must be safe to repeat.
    pub async fn call<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + Clone + 'static,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        let first = self.current.load(Relaxed);
        let mut index = first;
        loop {
            let reply = self.call_logged_in(&self.channels[index], method, request.clone(), timeout).await;
            let next = (index + 1) % self.channels.len();
            match reply {
                Err(Error::Unavailable { .. }) if next != first => index = next,
                reply => {
                    if index != first {
                        self.current.store(index, Relaxed);
                    }
                    return reply;
                }
            }
        }
    }

    async fn call_logged_in<Reply: Message + Default + 'static>(
        &self,
        channel: &Channel,
        method: &'static str,
        request: impl Message + Clone + 'static,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        let Some(credentials) = self.credentials.clone() else {
            return channel.call(method, request, "", timeout).await;
        };
        let known = self.token.lock().clone();
        if let Some(token) = known {
            let reply = channel.call(method, request.clone(), &token, timeout).await;
            // A token ends with time, with a restart of etcd and with any change to its users. An etcd that was
            // restored from a snapshot does not refuse it, but waits for its log to reach the token's place.
            self.token.lock().take_if(|current| reply.is_err() && *current == token);
            if !matches!(reply, Err(Error::Refused { .. })) {
                return reply;
            }
        }
        let token = match channel.call("/etcdserverpb.Auth/Authenticate", credentials, "", timeout).await {
            Ok(AuthenticateResponse { token }) => token,
            Err(Error::Refused { message, .. }) if message == NO_AUTHENTICATION => {
                tracing::warn!("etcd's authentication is off, so the user and password for it are ignored");
                String::new()
            }
            Err(error) => return Err(error),
        };
        *self.token.lock() = Some(token.clone());
        channel.call(method, request, &token, timeout).await
    }

    /// Reads a stream of replies from the endpoint that answered last, until `ending` gives something or
    /// `patience` is over.
    pub async fn stream<Reply: Message + Default + 'static, T>(
        &self,
        method: &'static str,
        request: impl Message + 'static,
        patience: Duration,
        ending: impl Fn(Reply) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let (channel, deadline) = (&self.channels[self.current.load(Relaxed)], Instant::now() + patience);
        let token = self.token.lock().clone().unwrap_or_default();
        let opened = timeout_at(deadline, channel.open(method, request, &token)).await;
        let mut replies = opened.map_err(|_| channel.silent(patience))??;
        while let Ok(reply) = timeout_at(deadline, channel.next(&mut replies)).await {
            if let Some(end) = ending(reply?) {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }
}
