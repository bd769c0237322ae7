//! The handshake, up to the primary's word on how the sync will go.

use herdless_store::Token;

use crate::config::Settings;
use crate::config::cluster::peer_login;
use crate::platform::peer_connection::{PeerConnection, Reply};
use crate::replication::journal::FORMAT;
use crate::replication::link::Fault;
use crate::replication::role::Credentials;

/// Valkey sends a dump with field expiries only to a replica that claims this version.
const VALKEY_VERSION: &str = "9.0.0";

#[derive(Debug, PartialEq, Eq)]
pub enum Offer {
    /// A dump, and what follows `offset`. Only herdless names its last token.
    Full { id: String, offset: u64, last_token: Option<Token> },
    /// What follows the position that was asked for, in a history that may have another id by now.
    Partial { id: Option<String>, is_herdless: bool },
}

impl Offer {
    pub fn parse(reply: Reply) -> Result<Offer, Fault> {
        let line = &reply.map_err(|error| refusal("PSYNC", &error))?;
        let id = |text: &str| {
            (text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.to_owned())
        };
        let number = |text: &str| text.parse().ok().filter(|number| *number < 1 << 62);
        let read = || match line.split(' ').collect::<Vec<_>>()[..] {
            ["FULLRESYNC", name, offset] => {
                Some(Offer::Full { id: id(name)?, offset: number(offset)?, last_token: None })
            }
            ["FULLRESYNC", name, offset, FORMAT, token] => {
                Some(Offer::Full { id: id(name)?, offset: number(offset)?, last_token: Some(number(token)?) })
            }
            ["CONTINUE"] => Some(Offer::Partial { id: None, is_herdless: false }),
            ["CONTINUE", name] => Some(Offer::Partial { id: Some(id(name)?), is_herdless: false }),
            ["CONTINUE", name, FORMAT] => Some(Offer::Partial { id: Some(id(name)?), is_herdless: true }),
            _ => None,
        };
        read().ok_or_else(|| refusal("PSYNC", line))
    }
}

fn refusal(command: &str, line: &str) -> Fault {
    let advice = match line.split(' ').next() {
        Some("NOAUTH" | "WRONGPASS") => {
            "; check masterauth and masteruser, or in a cluster cluster-peer-password"
        }
        Some("NOPERM") => "; the user needs +psync +replconf +ping",
        _ => "",
    };
    Fault::Broken(format!("it answers {command} with '{line}'{advice}"))
}

fn expect_ok(link: &mut PeerConnection, words: &[&str]) -> Result<(), Fault> {
    link.ask(words)?.map(drop).map_err(|error| refusal(words[0], &error))
}

/// Logs in, and asks for what follows `position`; with `hands_over`, also that the other side become the primary.
pub fn greet(
    link: &mut PeerConnection,
    settings: &Settings,
    credentials: Option<&Credentials>,
    position: Option<(String, u64)>,
    hands_over: bool,
) -> Result<Offer, Fault> {
    let options = &settings.replication;
    let [user, password] = match credentials {
        Some(_) => peer_login(settings).unwrap_or_default(),
        None => [options.user.clone(), options.password.clone()],
    };
    match (&*user, &*password) {
        ("", "") => {}
        ("", password) => expect_ok(link, &["AUTH", password])?,
        (user, password) => expect_ok(link, &["AUTH", user, password])?,
    }
    let port = credentials.map_or_else(|| options.announced_port(settings), |own| own.port);
    expect_ok(link, &["REPLCONF", "listening-port", &port.to_string()])?;
    if let Some(Credentials { own_name, primary_name, .. }) = credentials {
        expect_ok(link, &["REPLCONF", "node-id", own_name, "primary-id", primary_name])?;
    }
    if !options.announced_host.is_empty() {
        expect_ok(link, &["REPLCONF", "ip-address", &options.announced_host])?;
    }
    expect_ok(link, &["REPLCONF", "capa", "eof", "capa", "psync2", "capa", FORMAT])?;
    // Redis does not know this option, and does not mind.
    let _ = link.ask(&["REPLCONF", "version", VALKEY_VERSION])?;
    let (id, next) =
        position.map_or(("?".into(), "-1".into()), |(id, offset)| (id, (offset + 1).to_string()));
    Offer::parse(link.ask(&["PSYNC", &id, &next, "FAILOVER"][..3 + usize::from(hands_over)])?)
}
