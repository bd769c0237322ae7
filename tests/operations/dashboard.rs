//! The Grafana dashboard's queries, in a real Prometheus that scrapes a real server.

use std::fs;
use std::process::Command;

use herdless_testkit::{Process, eventually, free_port, peer};
use serde_json::Value;
use tempfile::TempDir;

use super::scrape::{Scrape, full_page, get, monitored, project_file};

fn dashboard() -> Value {
    serde_json::from_slice(&fs::read(project_file("docs/operate/deploy/dashboard.json")).unwrap()).unwrap()
}

/// With the variables filled in as Grafana would.
fn queries() -> Vec<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let targets = list(&dashboard()["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    let filled = |query: &str| query.replace("$instance", ".+").replace("$__rate_interval", "1m");
    let queries: Vec<String> = targets.map(|target| filled(target["expr"].as_str().unwrap())).collect();
    assert!(queries.len() > 20);
    queries
}

fn serves(page: &Scrape, metric: &str) -> bool {
    page.samples().any(|(series, _)| series.split('{').next() == Some(metric))
}

#[test]
fn it_names_only_metrics_that_are_served() {
    let (page, text) = (full_page(), dashboard().to_string());
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let metrics: Vec<&str> =
        words.filter(|word| word.starts_with("herdless_") || word.starts_with("process_")).collect();
    assert!(metrics.len() > queries().len());
    assert_eq!(Vec::from_iter(metrics.into_iter().filter(|metric| !serves(&page, metric))), [""; 0]);
}

#[needs("prometheus")]
#[test]
fn every_query_runs_and_finds_series() {
    let program = peer("prometheus");
    let (server, metrics_port) = monitored("--rule page:* budget 1 protect 1000 wait 2000");
    server.connect().check("SET k v", "+OK");
    let (directory, port) = (TempDir::new().unwrap(), free_port());
    let job = format!(
        "{{job_name: herdless, scrape_interval: 200ms, static_configs: [targets: ['127.0.0.1:{metrics_port}']]}}"
    );
    fs::write(directory.path().join("prometheus.yml"), format!("scrape_configs: [{job}]")).unwrap();
    let mut command = Command::new(program);
    command.arg("--config.file").arg(directory.path().join("prometheus.yml"));
    command.arg("--storage.tsdb.path").arg(directory.path().join("data"));
    let _prometheus = Process::spawn(command.arg(format!("--web.listen-address=127.0.0.1:{port}")), port);
    let ask = |query: &str| {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        get(port, &format!("/api/v1/query?query={encoded}"))
    };
    eventually("it has scraped twice", || ask("rate(herdless_keys[1m])").1.contains("\"value\""));
    for query in queries() {
        let (status, reply) = ask(&query);
        assert!(status == 200 && reply.contains("\"value\""), "{query} gave {reply}");
    }
}
