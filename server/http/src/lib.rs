//! HTTP for the metrics port and for `herdless watch`: one `GET` or `HEAD` per connection, within fixed bounds.

use std::collections::VecDeque;
use std::time::Duration;

pub use hyper::StatusCode;
use hyper::header::{ALLOW, CONTENT_TYPE, HOST};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// One more closes the oldest, so callers that stall cannot keep a scraper out.
pub const MAX_CALLERS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 * 1024;
/// How long a caller may stay.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long to rest after an error that would otherwise repeat at once.
const ERROR_PAUSE: Duration = Duration::from_millis(50);

pub struct Call {
    pub path: String,
    /// Empty if none was given.
    pub host: String,
}

pub struct Answer {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Answer {
    pub fn text(status: StatusCode, body: impl Into<String>) -> Answer {
        Answer { status, content_type: "text/plain; charset=utf-8", headers: Vec::new(), body: body.into() }
    }
}

/// Answers callers until it is cancelled. `respond` may block.
pub async fn serve(listener: TcpListener, respond: impl Fn(&Call) -> Answer + Clone + Send + Sync + 'static) {
    let mut callers: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                callers.retain(|caller| !caller.is_finished());
                if callers.len() == MAX_CALLERS
                    && let Some(oldest) = callers.pop_front()
                {
                    oldest.abort();
                    // Its socket is closed once this returns.
                    let _ = oldest.await;
                }
                callers.push_back(tokio::spawn(tokio::time::timeout(
                    PATIENCE,
                    converse(stream, respond.clone()),
                )));
            }
            Err(error) => {
                tracing::debug!(%error, "cannot take an HTTP call");
                tokio::time::sleep(ERROR_PAUSE).await;
            }
        }
    }
}

async fn converse(mut stream: TcpStream, respond: impl Fn(&Call) -> Answer + Clone + Send + 'static) {
    let service = service_fn(move |request| answer(request, respond.clone()));
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).title_case_headers(true).max_buf_size(MAX_REQUEST_BYTES);
    if let Err(error) = http.serve_connection(TokioIo::new(&mut stream), service).await {
        tracing::debug!(%error, "an HTTP call failed");
    }
    // Closing with input unread would reset the connection, and might lose the answer.
    let _ = stream.shutdown().await;
    let _ = tokio::io::copy(&mut stream.take(MAX_REQUEST_BYTES as u64), &mut tokio::io::sink()).await;
}

async fn answer<B>(
    request: Request<B>,
    respond: impl Fn(&Call) -> Answer + Send + 'static,
) -> Result<Response<String>, Box<dyn std::error::Error + Send + Sync>> {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let call = Call { path: request.uri().path().into(), host: host.into() };
    let page = match *request.method() {
        Method::GET | Method::HEAD => tokio::task::spawn_blocking(move || respond(&call)).await?,
        _ => Answer::text(StatusCode::METHOD_NOT_ALLOWED, "use GET\n"),
    };
    let head = Response::builder().status(page.status).header(CONTENT_TYPE, page.content_type);
    let head = page.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
    Ok(head.header(ALLOW, "GET, HEAD").body(page.body)?)
}
