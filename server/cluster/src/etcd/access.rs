//! The user's settings for etcd.

use std::path::PathBuf;

use hyper::Uri;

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
