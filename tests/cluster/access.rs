//! Reaching etcd: TLS, users, several endpoints and lost history.

use std::process::Command;
use std::time::Duration;

use herdless_cluster::etcd::{Access, Client};
use herdless_testkit::{Cable, PATIENCE, eventually, free_port, peer};
use hyper::Response;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::etcd::Etcd;
use super::nodes::{await_cluster, cluster_count, joining, moved, refusal, stop};

const PASSWORD: &str = "kept-secret";
const USER: [&str; 4] = ["--cluster-etcd-user", "cache", "--cluster-etcd-password", PASSWORD];

/// An authority in `ca.crt`, and from it `plain.crt` with no common name and `named.crt` with one, and their keys.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Certificates {
        let (made, mut authority) = (Certificates(TempDir::new().unwrap()), CertificateParams::default());
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        std::fs::write(made.path("ca.crt"), authority.pem()).unwrap();
        for (name, field) in [("plain", DnType::OrganizationName), ("named", DnType::CommonName)] {
            let (mut params, key) =
                (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
            params.distinguished_name = DistinguishedName::new();
            params.distinguished_name.push(field, "cache");
            std::fs::write(
                made.path(&format!("{name}.crt")),
                params.signed_by(&key, &authority).unwrap().pem(),
            )
            .unwrap();
            std::fs::write(made.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
        }
        made
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Each of `flags` followed by the authority, a certificate and a key.
    pub fn flags(&self, flags: [&str; 3], certificate: &str, key: &str) -> Vec<String> {
        flags
            .iter()
            .zip(["ca.crt", certificate, key])
            .flat_map(|(flag, file)| [flag.to_string(), self.path(file)])
            .collect()
    }

    fn for_node(&self, certificate: &str, key: &str) -> Vec<String> {
        self.flags(
            ["--cluster-etcd-ca-cert-file", "--cluster-etcd-cert-file", "--cluster-etcd-key-file"],
            certificate,
            key,
        )
    }
}

pub fn words(flags: &[String]) -> Vec<&str> {
    flags.iter().map(String::as_str).collect()
}

/// Turns authentication on, with a user who may use the cluster's keys and nothing else.
fn require_users(etcd: &Etcd) {
    let setup = format!(
        "user add root:root,user grant-role root root,user add cache:{PASSWORD},role add cache,\
         role grant-permission cache --prefix readwrite /herdless/,user grant-role cache cache,auth enable"
    );
    setup.split(',').for_each(|command| drop(etcd.control(command)));
}

#[track_caller]
fn assert_refused(etcd: &Etcd, flags: &[&str], reason: &str) {
    let said =
        refusal(free_port(), &[&["--cluster-etcd", &etcd.url, "--cluster-etcd-lease", "2"], flags].concat());
    assert!(said.contains(reason) && !said.contains(PASSWORD), "{said}");
}

#[needs("etcd", "etcdctl")]
#[test]
fn tls_checks_both_sides_and_works_with_users() {
    let files = Certificates::new();
    let server = files.flags(["--trusted-ca-file", "--cert-file", "--key-file"], "plain.crt", "plain.key");
    let control = files.flags(["--cacert", "--cert", "--key"], "plain.crt", "plain.key");
    let server = [words(&server), vec!["--client-cert-auth"]].concat();
    let [etcd] = Etcd::members("https", &server, &words(&control));
    let (plain, named) = (files.for_node("plain.crt", "plain.key"), files.for_node("named.crt", "named.key"));
    let mut first = joining(&etcd.url, 600, &words(&named));
    await_cluster([&first]);
    first.signal("TERM");
    first.wait();
    assert_refused(
        &etcd,
        &words(&Certificates::new().for_node("plain.crt", "plain.key")),
        "from no authority in the ca-cert-file",
    );
    assert_refused(&etcd, &words(&plain)[..2], "cannot join the cluster");
    assert_refused(&etcd, &words(&files.for_node("plain.crt", "named.key")), "named.key");
    assert_refused(&etcd, &words(&files.for_node("plain.key", "plain.key")), "holds no PEM certificate");

    require_users(&etcd);
    let by_password =
        [&plain, &named].map(|files| joining(&etcd.url, 600, &[&words(files)[..], &USER].concat()));
    let by_common_name = joining(&etcd.url, 600, &words(&named));
    await_cluster(by_password.iter().chain([&by_common_name]));
}

#[needs("etcd", "etcdctl", "openssl")]
#[test]
fn certificates_from_openssl_work() {
    let (openssl, files) = (peer("openssl"), Certificates::new());
    for command in [
        "req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=etcd -addext subjectAltName=IP:127.0.0.1",
        "req -newkey rsa:2048 -nodes -keyout old.key -out old.csr -subj /CN=cache",
        // With no extensions, OpenSSL before 3.2 makes this version 1.
        "x509 -req -in old.csr -CA ca.crt -CAkey ca.key -out old.crt",
    ] {
        let made = Command::new(&openssl).current_dir(&files.0).args(command.split(' ')).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }
    let server = files.flags(["--trusted-ca-file", "--cert-file", "--key-file"], "ca.crt", "ca.key");
    let control = files.flags(["--cacert", "--cert", "--key"], "old.crt", "old.key");
    let server = [words(&server), vec!["--client-cert-auth"]].concat();
    let [etcd] = Etcd::members("https", &server, &words(&control));
    await_cluster([&joining(&etcd.url, 600, &words(&files.for_node("old.crt", "old.key")))]);
    let strangers = Certificates::new();
    let ca_file = Some(strangers.path("ca.crt").into());
    let refused = Access { endpoints: vec![etcd.url.clone()], ca_file, ..Access::default() };
    assert!(failure(refused).contains("the certificate itself if it is self-signed"));
}

fn failure(access: Access) -> String {
    Runtime::new()
        .unwrap()
        .block_on(Client::new(access, PATIENCE).unwrap().revision("/a"))
        .unwrap_err()
        .to_string()
}

#[needs("etcd", "etcdctl")]
#[test]
fn the_key_of_auto_tls_is_named_with_its_cure() {
    let control = ["--insecure-skip-tls-verify", "--insecure-transport=false"];
    let [etcd] = Etcd::members("https", &["--auto-tls"], &control);
    let ca_file = Some(etcd.data_dir().join("fixtures/client/cert.pem"));
    let said = failure(Access { endpoints: vec![etcd.url.clone()], ca_file, ..Access::default() });
    assert!(said.contains("--auto-tls: give it a certificate with"), "{said}");
}

#[needs("etcd", "etcdctl")]
#[test]
fn the_json_gateway_is_not_needed() {
    let [etcd] = Etcd::members("http", &["--enable-grpc-gateway=false"], &[]);
    await_cluster([&joining(&etcd.url, 600, &[])]);
}

/// An endpoint that answers every call as a learner of etcd 3.6 does.
fn learner(runtime: &Runtime) -> String {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let refuse = service_fn(|_| async {
        let status =
            Response::builder().header("content-type", "application/grpc").header("grpc-status", "9");
        status.header("grpc-message", "etcdserver: rpc not supported for learner").body(String::new())
    });
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), refuse),
            );
        }
    });
    url
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_learner_is_passed_over() {
    let (etcd, runtime) = (Etcd::start(), Runtime::new().unwrap());
    let learner = learner(&runtime);
    assert!(
        failure(Access { endpoints: vec![learner.clone()], ..Access::default() }).contains("for learner")
    );
    require_users(&etcd);
    await_cluster([&joining(&format!("{learner},{}", etcd.url), 600, &USER)]);
}

#[needs("etcd", "etcdctl")]
#[test]
fn the_cluster_forms_again_after_a_restore_with_authentication_on() {
    let (mut etcd, dir) = (Etcd::start(), TempDir::new().unwrap());
    require_users(&etcd);
    let (first, snapshot) = (joining(&etcd.url, 2, &USER), dir.path().join("snapshot").display().to_string());
    etcd.control(&format!("--user root:root snapshot save {snapshot}"));
    // The next token is from further on in etcd's log than the restored one will come by itself.
    (0..20).for_each(|_| drop(etcd.control("--user root:root put other value")));
    let second = joining(&etcd.url, 2, &USER);
    await_cluster([&first, &second]);
    let id = second.connect().run("CLUSTER MYID");
    etcd.kill();
    etcd.restore(&snapshot);
    etcd.resume();
    eventually("the second joins anew", || second.connect().run("CLUSTER MYID") != id);
    await_cluster([&first, &second]);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_node_logs_in_again_when_its_token_has_ended() {
    let mut etcd = Etcd::start();
    let first = joining(&etcd.url, 600, &USER);
    assert!(first.log().contains("authentication is off"));
    require_users(&etcd);
    let second = joining(&etcd.url, 600, &USER);
    await_cluster([&first, &second]);
    assert_refused(&etcd, &[], "etcd refuses");
    assert_refused(
        &etcd,
        &["--cluster-etcd-user", "root", "--cluster-etcd-password", PASSWORD],
        "authentication failed",
    );
    assert_refused(&etcd, &[&USER[..], &["--cluster-etcd-prefix", "/other"]].concat(), "permission denied");

    etcd.kill();
    etcd.resume();
    await_cluster([&first, &second, &joining(&etcd.url, 600, &USER)]);
    assert!(!first.log().contains(PASSWORD));
    first.connect().check("CONFIG GET cluster-etcd-password", "['cluster-etcd-password' '(redacted)']");
}

#[needs("etcd", "etcdctl")]
#[test]
fn nodes_outlive_an_etcd_member_and_a_silent_endpoint() {
    let mut members = Etcd::members::<3>("http", &[], &[]);
    members.sort_by_cached_key(|member| !member.control("endpoint status").contains(", true, "));
    let cable = Cable::to(members[1].port);
    let endpoints = [&members[0].url, &cable.url(), &members[2].url].map(String::as_str).join(",");
    let nodes = [(); 2].map(|()| joining(&endpoints, 4, &[]));
    await_cluster(&nodes);
    let ids = || nodes.each_ref().map(|node| node.connect().run("CLUSTER MYID"));
    let before = ids();
    cable.set_lossy(true);
    members[0].kill();
    let third = joining(&endpoints, 4, &[]);
    await_cluster([&nodes[0], &nodes[1], &third]);
    // Its lease is younger than any that the first two had from the old leader.
    drop(third);
    await_cluster(&nodes);
    assert_eq!(ids(), before);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_watch_ends_on_a_change_on_compaction_or_in_time() {
    let server = Etcd::start();
    let (runtime, access) =
        (Runtime::new().unwrap(), Access { endpoints: vec![server.url.clone()], ..Access::default() });
    let client = Client::new(access, PATIENCE).unwrap();
    let seen = runtime.block_on(client.revision("/a")).unwrap();
    let ends_early = |patience| runtime.block_on(client.watch("/a", seen, patience)).unwrap();
    server.control("put /ab beside");
    assert!(!ends_early(Duration::from_millis(500)));
    server.control("put /a/key inside");
    assert!(ends_early(PATIENCE));
    server.control("del /a/key");
    server.compact();
    assert!(ends_early(PATIENCE));
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_node_catches_up_with_changes_that_were_compacted() {
    let etcd = Etcd::start();
    let cable = Cable::to(etcd.port);
    let first = joining(&cable.url(), 2, &[]);
    first.connect().check("SET bar kept", "+OK");
    cable.set_lossy(true);
    let second = joining(&etcd.url, 2, &[]);
    second.connect().check("GET foo", &moved("foo", &first));
    etcd.compact();
    cable.set_lossy(false);
    await_cluster([&first, &second]);
    first.connect().check("GET bar", "'kept'");
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_map_that_cannot_be_read_is_named_and_left_alone() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, 600, &[]);
    etcd.control("put /herdless/map nonsense");
    assert_refused(&etcd, &[], "\"/herdless/map\" cannot be read");
    eventually("the running node says so", || first.log().contains("cannot be read"));
    first.connect().check("GET foo", "nil");
    assert_eq!(etcd.control("get --print-value-only /herdless/map"), "nonsense\n");
    assert_eq!(etcd.control("get --prefix --print-value-only /herdless/nodes/").lines().count(), 1);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_stored_map_of_either_format_is_taken_up_and_a_node_without_a_profile_is_named() {
    let etcd = Etcd::start();
    let samples = [
        include_str!("../../server/cluster/tests/layout/maps/first.json"),
        include_str!("../../server/cluster/tests/layout/maps/second.json"),
    ];
    for sample in samples {
        // Its nodes are given addresses at which nothing listens.
        let closed = |map: String, port| map.replace(&format!("1:{port}"), &format!("1:{}", free_port()));
        let map = [7001, 7002].into_iter().chain(7401..=7405).fold(sample.trim().into(), closed);
        etcd.control(&format!("put /herdless/map {map}"));
        let mut node = joining(&etcd.url, 600, &[]);
        await_cluster([&node]);
        assert!(cluster_count(&mut node.connect(), "current_epoch") > 2);
        stop(&mut node);
    }
    etcd.control(&format!("put /herdless/nodes/{} 127.0.0.1:{}", "f".repeat(40), free_port()));
    assert_refused(&etcd, &[], "stop that node first");
}
