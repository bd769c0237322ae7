//! A real etcd on loopback.

use std::path::PathBuf;
use std::process::Command;

use herdless_testkit::{Process, eventually, free_port, peer};
use tempfile::TempDir;

pub struct Etcd {
    pub port: u16,
    pub url: String,
    process: Option<Process>,
    /// `etcd` and `etcdctl`.
    programs: [PathBuf; 2],
    pub flags: Vec<String>,
    control_flags: Vec<String>,
    data: TempDir,
}

impl Etcd {
    /// One member with no TLS.
    pub fn start() -> Etcd {
        let [etcd] = Etcd::members("http", &[], &[]);
        etcd
    }

    /// The members of one etcd cluster. `control_flags` are for `etcdctl`.
    pub fn members<const COUNT: usize>(
        scheme: &str,
        flags: &[&str],
        control_flags: &[&str],
    ) -> [Etcd; COUNT] {
        let programs = ["etcd", "etcdctl"].map(peer);
        let peers: [String; COUNT] = std::array::from_fn(|_| format!("http://127.0.0.1:{}", free_port()));
        let all: Vec<String> =
            peers.iter().enumerate().map(|(index, url)| format!("m{index}={url}")).collect();
        // A lone member has nobody to wait for, at its start or later.
        let pace = if COUNT == 1 { " --heartbeat-interval 10 --election-timeout 50" } else { "" };
        let mut members: [Etcd; COUNT] = std::array::from_fn(|index| {
            let (port, peer_url) = (free_port(), &peers[index]);
            let url = format!("{scheme}://127.0.0.1:{port}");
            let own = format!(
                "--name m{index} --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer_url} \
                 --initial-advertise-peer-urls {peer_url} --initial-cluster {} --bcrypt-cost 4{pace}",
                all.join(",")
            );
            Etcd {
                flags: own.split(' ').chain(flags.iter().copied()).map(String::from).collect(),
                control_flags: control_flags.iter().copied().map(String::from).collect(),
                data: TempDir::new().unwrap(),
                programs: programs.clone(),
                process: None,
                port,
                url,
            }
        });
        members.iter_mut().for_each(Etcd::resume);
        members.iter().for_each(|member| eventually("etcd answers", || member.try_control("get a").is_ok()));
        members
    }

    pub fn data_dir(&self) -> PathBuf {
        self.data.path().join("data")
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn signal(&self, name: &str) {
        self.process.as_ref().unwrap().signal(name);
    }

    pub fn lose_data(&mut self) {
        self.data = TempDir::new().unwrap();
    }

    /// Puts a snapshot that `etcdctl snapshot save` made in place of its data.
    pub fn restore(&mut self, snapshot: &str) {
        self.lose_data();
        let (data, peer_url) = (self.data_dir(), self.flag("--listen-peer-urls"));
        self.control(&format!(
            "snapshot restore {snapshot} --data-dir {} --name m0 --initial-cluster m0={peer_url} \
             --initial-advertise-peer-urls {peer_url}",
            data.display()
        ));
    }

    fn flag(&self, name: &str) -> &str {
        self.flags.iter().skip_while(|flag| *flag != name).nth(1).unwrap()
    }

    /// Starts it on the data that it had.
    pub fn resume(&mut self) {
        let mut command = Command::new(&self.programs[0]);
        command.args(&self.flags).arg("--data-dir").arg(self.data_dir());
        self.process = Some(Process::spawn(&mut command, self.port));
    }

    pub fn try_control(&self, words: &str) -> Result<String, String> {
        let mut command = Command::new(&self.programs[1]);
        command.args(["--endpoints", &self.url]).args(&self.control_flags).args(words.split(' '));
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// Runs `etcdctl`.
    #[track_caller]
    pub fn control(&self, words: &str) -> String {
        self.try_control(words).unwrap()
    }

    /// Changes a key, and forgets all history before that.
    pub fn compact(&self) {
        let reply: serde_json::Value =
            serde_json::from_str(&self.control("put other value -w json")).unwrap();
        self.control(&format!("compact --physical {}", reply["header"]["revision"]));
    }
}
