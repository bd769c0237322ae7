//! etcd's gateway: which endpoint to ask, logging in, and what its failures mean.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hyper::{Request, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time;

use super::Error;
use super::http::{Body, Http};

const MAX_ERROR_BYTES: usize = 1024;
/// The gRPC statuses of an etcd that is in trouble itself: cancelled, unknown, late, internal and unavailable.
const PASSING_CODES: [i64; 5] = [1, 2, 4, 13, 14];
/// gRPC's status for a log-in while authentication is off.
const FAILED_PRECONDITION: i64 = 9;
/// gRPC's status for a refusal that names no other.
const INVALID_ARGUMENT: i64 = 3;

/// How to reach etcd.
#[derive(Clone, Default)]
pub struct Access {
    /// From [`parse_endpoint`]; at least one.
    pub endpoints: Vec<String>,
    /// A user and its password.
    pub credentials: Option<(String, String)>,
    /// The authorities that `https` endpoints are checked against.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity_files: Option<(PathBuf, PathBuf)>,
}

/// Checks a URL such as `https://etcd:2379`. With no scheme it is `http`.
pub fn parse_endpoint(text: &str) -> Result<String, String> {
    if text.contains('@') {
        return Err("a user and password do not go in the URL: they have settings of their own".into());
    }
    let text = text.to_ascii_lowercase();
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", &text));
    let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
    let is_bare = |uri: Uri| uri.port().is_some() && uri.path() == "/" && uri.query().is_none();
    if matches!(scheme, "http" | "https") && url.parse().is_ok_and(is_bare) {
        Ok(url)
    } else {
        Err(format!("{text:?} is not http://host:port or https://host:port"))
    }
}

pub struct Gateway {
    http: Http,
    access: Access,
    /// The endpoint to ask first. It stays until it fails.
    current: AtomicUsize,
    /// `None` before logging in, and empty if etcd wants no log-in.
    token: Mutex<Option<String>>,
}

impl Gateway {
    pub fn new(access: Access) -> Result<Gateway, Error> {
        let http = Http::new(super::tls::config(&access).map_err(Error::Invalid)?);
        Ok(Gateway { http, access, current: 0.into(), token: Mutex::default() })
    }

    /// Asks each endpoint in turn, until one answers. The request must be safe to repeat.
    pub async fn call(&self, method: &str, request: &Value, timeout: Duration) -> Result<Value, Error> {
        let (count, first) = (self.access.endpoints.len(), self.current.load(Relaxed));
        let mut reply = Err(Error::Invalid("etcd has no endpoint".into()));
        for index in (first..count).chain(0..first) {
            reply = self.call_logged_in(&self.access.endpoints[index], method, request, timeout).await;
            if !matches!(reply, Err(Error::Unavailable { .. })) {
                if index != first {
                    self.current.store(index, Relaxed);
                }
                break;
            }
        }
        reply
    }

    async fn call_logged_in(
        &self,
        endpoint: &str,
        method: &str,
        request: &Value,
        timeout: Duration,
    ) -> Result<Value, Error> {
        let Some((user, password)) = &self.access.credentials else {
            return self.call_once(endpoint, method, request, "", timeout).await;
        };
        let known = self.token.lock().clone();
        if let Some(token) = known {
            match self.call_once(endpoint, method, request, &token, timeout).await {
                // A token ends with time, with a restart of etcd and with any change to its users.
                Err(Error::Refused { .. }) => {}
                reply => return reply,
            }
        }
        let credentials = json!({ "name": user, "password": password });
        let token = match self.call_once(endpoint, "auth/authenticate", &credentials, "", timeout).await {
            Err(Error::Refused { code: FAILED_PRECONDITION, .. }) => {
                tracing::warn!("etcd's authentication is off, so the user and password for it are ignored");
                String::new()
            }
            reply => reply?["token"].as_str().unwrap_or_default().to_owned(),
        };
        *self.token.lock() = Some(token.clone());
        self.call_once(endpoint, method, request, &token, timeout).await
    }

    async fn call_once(
        &self,
        endpoint: &str,
        method: &str,
        request: &Value,
        token: &str,
        timeout: Duration,
    ) -> Result<Value, Error> {
        // Reading to the end leaves the connection fit for the next call.
        let exchange = async {
            let body = self.post(endpoint, method, request, token).await?;
            body.rest().await.map_err(|cause| unavailable(endpoint, cause))
        };
        let body = time::timeout(timeout, exchange).await;
        let body = body.map_err(|_| unavailable(endpoint, format!("no answer in {timeout:?}")))??;
        parse_reply(endpoint, &body)
    }

    /// Reads a stream of replies from the endpoint that answered last, until `ending` gives something or
    /// `patience` is over.
    pub async fn stream<T>(
        &self,
        method: &str,
        request: &Value,
        patience: Duration,
        ending: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let (endpoint, started) = (&self.access.endpoints[self.current.load(Relaxed)], Instant::now());
        let token = self.token.lock().clone().unwrap_or_default();
        let body = time::timeout(patience, self.post(endpoint, method, request, &token)).await;
        let mut body = body.map_err(|_| unavailable(endpoint, format!("no answer in {patience:?}")))??;
        while let Ok(line) = time::timeout(patience.saturating_sub(started.elapsed()), body.line()).await {
            let line = line.map_err(|cause| unavailable(endpoint, cause))?;
            let line = line.ok_or_else(|| unavailable(endpoint, "it closed the stream"))?;
            if let Some(end) = ending(&parse_reply(endpoint, &line)?) {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    /// The body of a successful response.
    async fn post(&self, endpoint: &str, method: &str, request: &Value, token: &str) -> Result<Body, Error> {
        // A member that has lost its leader is to say so, and not to leave the request hanging.
        let mut post =
            Request::post(format!("{endpoint}/v3/{method}")).header("Grpc-Metadata-Hasleader", "true");
        if !token.is_empty() {
            post = post.header("Authorization", token);
        }
        let post = post.body(request.to_string()).map_err(|error| unavailable(endpoint, error))?;
        let (status, body) = self.http.send(post).await.map_err(|cause| unavailable(endpoint, cause))?;
        if status.is_success() {
            return Ok(body);
        }
        let body = body.rest().await.map_err(|cause| unavailable(endpoint, cause))?;
        let text = String::from_utf8_lossy(&body[..body.len().min(MAX_ERROR_BYTES)]);
        let plain = format!("{status}: {}", text.trim().escape_debug());
        Err(match serde_json::from_str(&text) {
            Ok(reply) => failure(endpoint, &reply),
            Err(_) if status.is_client_error() => Error::Refused { code: INVALID_ARGUMENT, message: plain },
            Err(_) => unavailable(endpoint, plain),
        })
    }
}

fn unavailable(endpoint: &str, cause: impl ToString) -> Error {
    Error::Unavailable { endpoint: endpoint.into(), cause: cause.to_string() }
}

/// A streaming method wraps each reply in `result`, and a failure in `error`.
fn parse_reply(endpoint: &str, json: &[u8]) -> Result<Value, Error> {
    let mut reply: Value = serde_json::from_slice(json).map_err(|error| unavailable(endpoint, error))?;
    let reply = reply.get_mut("result").map(Value::take).unwrap_or(reply);
    if reply.get("header").is_some() { Ok(reply) } else { Err(failure(endpoint, &reply)) }
}

fn failure(endpoint: &str, reply: &Value) -> Error {
    let status = reply.get("error").filter(|error| error.is_object()).unwrap_or(reply);
    let message = status["message"].as_str().unwrap_or("its reply is not etcd's").escape_debug().to_string();
    match status["code"].as_i64().or(status["grpc_code"].as_i64()) {
        Some(code) if !PASSING_CODES.contains(&code) => Error::Refused { code, message },
        _ => unavailable(endpoint, message),
    }
}
