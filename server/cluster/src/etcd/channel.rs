//! gRPC to one endpoint, and what its failures mean.

use std::time::Duration;

use hyper::Uri;
use hyper::http::uri::PathAndQuery;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use prost::Message;
use rustls::ClientConfig;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::metadata::MetadataValue;
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::Error;
use crate::tls;

/// Far more than the largest map with all its nodes.
const MAX_REPLY_BYTES: usize = 64 << 20;
/// All that tells this refusal from a learner's, which has the same code.
pub const NO_AUTHENTICATION: &str = "etcdserver: authentication is not enabled";

type Connector = HttpsConnector<HttpConnector>;

pub struct Channel {
    url: String,
    origin: Uri,
    connector: Connector,
    /// It has one connection, which all calls share.
    client: Mutex<Option<Client<Connector, Body>>>,
}

impl Channel {
    pub fn new(url: &str, tls: ClientConfig) -> Result<Channel, Error> {
        let origin = url.parse().map_err(|_| Error::Invalid(format!("{url:?} is not a URL")))?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http2()
            .wrap_connector(tcp);
        Ok(Channel { url: url.into(), origin, connector, client: Mutex::default() })
    }

    /// Sends one message, and gives the replies.
    pub async fn open<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        message: impl Message + 'static,
        token: &str,
    ) -> Result<Streaming<Reply>, Error> {
        let mut request = Request::new(message);
        // A member that has lost its leader is to say so, and not to leave the request hanging.
        request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
        if !token.is_empty() {
            let token = token.parse().map_err(|_| self.unavailable("its token is not text"))?;
            request.metadata_mut().insert("token", token);
        }
        let connect = || Client::builder(TokioExecutor::new()).http2_only(true).build(self.connector.clone());
        let client = self.client.lock().get_or_insert_with(connect).clone();
        let mut grpc =
            Grpc::with_origin(client, self.origin.clone()).max_decoding_message_size(MAX_REPLY_BYTES);
        let response =
            grpc.server_streaming(request, PathAndQuery::from_static(method), ProstCodec::default());
        Ok(response.await.map_err(|status| self.failure(&status))?.into_inner())
    }

    pub async fn next<Reply>(&self, replies: &mut Streaming<Reply>) -> Result<Reply, Error> {
        let reply = replies.message().await.map_err(|status| self.failure(&status))?;
        reply.ok_or_else(|| self.unavailable("it closed the stream"))
    }

    pub async fn call<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        message: impl Message + 'static,
        token: &str,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        let exchange = async {
            let mut replies = self.open(method, message, token).await?;
            let reply = self.next(&mut replies).await?;
            // A stream that is dropped before its end is reset, which etcd logs.
            let _ = replies.trailers().await;
            Ok(reply)
        };
        tokio::time::timeout(timeout, exchange).await.map_err(|_| self.silent(timeout))?
    }

    /// The connection may have died without a word, so the next call makes another.
    pub fn silent(&self, waited: Duration) -> Error {
        *self.client.lock() = None;
        self.unavailable(format!("no answer in {waited:?}"))
    }

    fn unavailable(&self, cause: impl Into<String>) -> Error {
        Error::Unavailable { endpoint: self.url.clone(), cause: cause.into() }
    }

    /// A refusal is what every other member would say too.
    fn failure(&self, status: &Status) -> Error {
        let message = status.message().escape_debug().to_string();
        if let Some(cause) = std::error::Error::source(status) {
            return self.unavailable(tls::explain(cause));
        }
        match status.code() {
            Code::FailedPrecondition if message != NO_AUTHENTICATION => self.unavailable(message),
            Code::ResourceExhausted if message.contains("too many requests") => self.unavailable(message),
            Code::Cancelled
            | Code::Unknown
            | Code::DeadlineExceeded
            | Code::Unimplemented
            | Code::Internal
            | Code::Unavailable
            | Code::DataLoss => self.unavailable(message),
            code => Error::Refused { code, message },
        }
    }
}
