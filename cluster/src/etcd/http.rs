//! HTTP with or without TLS, on pooled connections.

use std::error::Error;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;

/// Far more than the largest map with all its nodes.
const MAX_REPLY_BYTES: usize = 64 << 20;
/// One for each task. A connection that has died in silence costs a call its whole time, so few are kept.
const IDLE_CONNECTIONS: usize = 3;
const IDLE_TIME: Duration = Duration::from_secs(15);

pub struct Http(Client<HttpsConnector<HttpConnector>, String>);

impl Http {
    pub fn new(tls: ClientConfig) -> Http {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let mut client = Client::builder(TokioExecutor::new());
        client
            .pool_max_idle_per_host(IDLE_CONNECTIONS)
            .pool_idle_timeout(IDLE_TIME)
            .pool_timer(TokioTimer::new());
        Http(client.build((tcp, tls).into()))
    }

    pub async fn send(&self, request: Request<String>) -> Result<(StatusCode, Body), String> {
        let (head, body) = self.0.request(request).await.map_err(|error| root_cause(&error))?.into_parts();
        Ok((head.status, Body { frames: Limited::new(body, MAX_REPLY_BYTES), unread: Vec::new() }))
    }
}

pub struct Body {
    frames: Limited<Incoming>,
    unread: Vec<u8>,
}

impl Body {
    /// Says whether there was more.
    async fn receive(&mut self) -> Result<bool, String> {
        let frame = self.frames.frame().await.transpose().map_err(|error| root_cause(&*error))?;
        Ok(frame.map(|frame| self.unread.extend_from_slice(&frame.into_data().unwrap_or_default())).is_some())
    }

    pub async fn rest(mut self) -> Result<Vec<u8>, String> {
        while self.receive().await? {}
        Ok(self.unread)
    }

    /// The last line need not be ended.
    pub async fn line(&mut self) -> Result<Option<Vec<u8>>, String> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                return Ok(Some(self.unread.drain(..=searched + end).collect()));
            }
            searched = self.unread.len();
            if !self.receive().await? {
                return Ok(Some(std::mem::take(&mut self.unread)).filter(|line| !line.is_empty()));
            }
        }
    }
}

/// hyper's own message says only at which step it failed.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
