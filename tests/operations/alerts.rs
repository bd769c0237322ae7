use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use herdless_testkit::peer;

use super::scrape::{full_page, project_file};

fn read(path: &str) -> String {
    fs::read_to_string(project_file(path)).unwrap()
}

#[needs("promtool")]
#[test]
fn promtool_accepts_the_rules_and_their_tests_pass() {
    let promtool = peer("promtool");
    for (verb, file) in
        [("check", "docs/operate/deploy/alerts.yml"), ("test", "docs/operate/deploy/alerts.test.yml")]
    {
        let output = Command::new(&promtool).args([verb, "rules"]).arg(project_file(file)).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
fn every_alert_has_a_test() {
    let (rules, tests) =
        (read("docs/operate/deploy/alerts.yml"), read("docs/operate/deploy/alerts.test.yml"));
    let named = |text: &str, key: &str| -> BTreeSet<String> {
        text.lines().filter_map(|line| Some(line.split_once(key)?.1.to_owned())).collect()
    };
    assert_eq!(named(&rules, "- alert: "), named(&tests, "- alertname: "));
}

#[test]
fn every_metric_and_label_that_an_alert_selects_is_served() {
    let (page, rules) = (full_page(), read("docs/operate/deploy/alerts.yml"));
    let selectors: Vec<&str> =
        rules.split([' ', '\n', '(', ')', '[']).filter(|word| word.starts_with("herdless_")).collect();
    assert!(selectors.len() > 10);
    for selector in selectors {
        // Such as `name`, `name{label="a"}` or `name{label=~"a|b"}`.
        let wanted: Vec<String> = match selector.split('"').collect::<Vec<_>>()[..] {
            [start, values, _] => values
                .split('|')
                .map(|value| format!("{}\"{value}\"}}", start.trim_end_matches('~')))
                .collect(),
            _ => vec![selector.into()],
        };
        for wanted in wanted {
            let matches = |series: &str| series == wanted || series.split('{').next() == Some(&wanted);
            assert!(page.samples().any(|(series, _)| matches(series)), "{wanted} is not served");
        }
    }
}
