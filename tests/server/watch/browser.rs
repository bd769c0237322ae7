//! Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use herdless_testkit::{PATIENCE, peer};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    last_id: u64,
    /// Exceptions, and what the page's policy has blocked.
    pub complaints: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Browser {
        let (profile, mut command) = (TempDir::new().unwrap(), Command::new("sh"));
        // It takes commands on descriptor 3 and replies on 4. `timeout` ends a read that would hang.
        command
            .args(["-c", r#"exec timeout 300 "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh"])
            .arg(peer("chromium"));
        command.args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--remote-debugging-pipe",
            "--no-first-run",
        ]);
        command.args(["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]);
        command.args(["--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
        command.arg(format!("--user-data-dir={}", profile.path().display())).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Browser { child, replies, session: None, last_id: 0, complaints: Vec::new(), _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({ "targetId": tab, "flatten": true }));
        browser.session = Some(attached["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser
    }

    /// Gives null if it fails, as it may while a page is replaced.
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": parameters });
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        self.child.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.last_id {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.complaints.push(message);
            }
        }
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }))["result"]["value"].take()
    }

    /// Waits until the element shows `wanted`, whatever the white space.
    #[track_caller]
    pub fn await_text(&mut self, selector: &str, wanted: &str) {
        let script = format!(
            "(node => node.checkVisibility() && node.innerText)(document.querySelector('{selector}'))"
        );
        let deadline = Instant::now() + PATIENCE;
        loop {
            let text =
                Vec::from_iter(self.evaluate(&script).as_str().unwrap_or("").split_whitespace()).join(" ");
            if text.contains(wanted) {
                return;
            }
            assert!(
                Instant::now() < deadline,
                "{selector} shows {text:?}, not {wanted:?}; {:?}",
                self.complaints
            );
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn press(&mut self, key: &str, code: u8) {
        for kind in ["rawKeyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code }),
            );
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
