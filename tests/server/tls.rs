//! TLS, with redis-cli as the client.

use std::fs;
use std::process::Command;

use herdless_testkit::{Process, free_port, herdless_binary, peer};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::binary::refusal;
use super::watch::Watch;

/// `ca.crt` with `server` and `client` signed by it, and a `stranger` signed by another.
fn certificates() -> TempDir {
    let dir = TempDir::new().unwrap();
    let authority = |name: &str| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    };
    let (ours, other) = (authority("ours"), authority("other"));
    fs::write(dir.path().join("ca.crt"), ours.pem()).unwrap();
    for (name, issuer) in [("server", &ours), ("client", &ours), ("stranger", &other)] {
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, issuer).unwrap();
        fs::write(dir.path().join(format!("{name}.crt")), certificate.pem()).unwrap();
        fs::write(dir.path().join(format!("{name}.key")), key.serialize_pem()).unwrap();
    }
    dir
}

#[needs("redis-cli")]
#[test]
fn redis_cli_connects_with_tls_and_a_user_if_its_certificate_will_do() {
    let cli = peer("redis-cli");
    let dir = certificates();
    let file = |name: &str| dir.path().join(name).to_str().unwrap().to_owned();
    for (mode, accepted) in
        [("yes", [true, false, false]), ("optional", [true, false, true]), ("no", [true; 3])]
    {
        let port = free_port().to_string();
        let server = Process::herdless(&[
            "--tls-port",
            &port,
            "--tls-cert-file",
            &file("server.crt"),
            "--tls-key-file",
            &file("server.key"),
            "--tls-ca-cert-file",
            &file("ca.crt"),
            "--tls-auth-clients",
            mode,
            "--user",
            "app on >secret ~* +get",
        ]);
        server.connect().check("SETRANGE big 2999999 x", "3000000");
        for (identity, accepted) in [Some("client"), Some("stranger"), None].into_iter().zip(accepted) {
            let mut command = Command::new(&cli);
            command
                .args(["--tls", "--cacert", &file("ca.crt"), "-p", &port, "--user", "app"])
                .env("REDISCLI_AUTH", "secret");
            identity.map(|name| {
                command.args([
                    "--cert",
                    &file(&format!("{name}.crt")),
                    "--key",
                    &file(&format!("{name}.key")),
                ])
            });
            let long_key = "k".repeat(100_000);
            let printed = command.args(["-r", "2", "GET", "big"]).output().unwrap().stdout;
            assert_eq!(printed.len() == 2 * 3_000_001, accepted, "{mode} {identity:?}");
            assert_eq!(
                command.arg(long_key).output().unwrap().stdout.starts_with(b"ERR wrong number"),
                accepted
            );
        }
    }
}

#[test]
fn missing_or_unusable_files_are_named() {
    let dir = certificates();
    let file = |name: &str| dir.path().join(name).to_str().unwrap().to_owned();
    let refusal = |key: &str, more: &[&str]| {
        refusal(
            &[
                &["--tls-port", "1", "--tls-cert-file", &file("server.crt"), "--tls-key-file", &file(key)],
                more,
            ]
            .concat(),
        )
    };
    assert!(refusal("absent.key", &[]).starts_with("cannot use tls-key-file"));
    assert_eq!(refusal("server.key", &[]), "tls-port needs tls-ca-cert-file, or tls-auth-clients no");
    assert!(
        refusal("client.key", &["--tls-auth-clients", "no"])
            .starts_with("cannot use tls-cert-file with tls-key-file")
    );
}

#[needs("openssl")]
#[test]
fn resumption_and_the_choice_of_cipher_follow_their_settings() {
    let dir = certificates();
    let file = |name: &str| dir.path().join(name).to_str().unwrap().to_owned();
    for (choice, cipher) in [("no", "CHACHA20"), ("yes", "AES256")] {
        let port = free_port().to_string();
        let (certificate, key) = (file("server.crt"), file("server.key"));
        let files = ["--tls-port", &port, "--tls-cert-file", &certificate, "--tls-key-file", &key];
        let choices = [
            "--tls-auth-clients",
            "no",
            "--tls-session-caching",
            choice,
            "--tls-prefer-server-ciphers",
            choice,
        ];
        let server = Process::herdless(&[files, choices].concat());
        server.connect().check("PING", "+PONG");
        let mut command = Command::new(peer("openssl"));
        command.args([
            "s_client",
            "-tls1_2",
            "-reconnect",
            "-connect",
            &format!("127.0.0.1:{port}"),
            "-cipher",
        ]);
        let output =
            command.arg("ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-ECDSA-AES256-GCM-SHA384").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains(&format!("Cipher is ECDHE-ECDSA-{cipher}")), "{said}");
        assert_eq!(said.contains("Reused"), choice == "yes", "{said}");
    }
}

#[test]
fn health_and_watch_reach_a_server_with_only_tls() {
    let (dir, port) = (certificates(), free_port());
    let mut command = Command::new(herdless_binary());
    command.args(["--port", "0", "--tls-port", &port.to_string(), "--tls-auth-clients", "no"]);
    command.arg("--tls-cert-file").arg(dir.path().join("server.crt"));
    let server = Process::spawn(command.arg("--tls-key-file").arg(dir.path().join("server.key")), port);
    assert!(
        Command::new(herdless_binary()).args(["health", "-p", &port.to_string()]).status().unwrap().success()
    );
    assert!(!server.log().contains("TLS"), "{}", server.log());
    let watch = Watch::of(port, &format!("--tls --cacert {}", dir.path().join("ca.crt").display()));
    watch.state(|state| state["hasRead"] == true && state["failure"].is_null());
}
