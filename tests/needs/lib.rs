//! Rust's test runner cannot skip a test once it runs, so this decides while the tests are built.

use std::env;
use std::process::Command;

use proc_macro::{TokenStream, TokenTree};

fn is_there(need: &str) -> bool {
    if need == "root" {
        return Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n");
    }
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(need).is_file())
}

/// `#[needs("etcd", "etcdctl")]`, above `#[test]`, ignores the test if one of the programs is not on PATH.
/// `"root"` asks for that user. Where `CI` is set nothing is ignored, so the test fails instead.
#[proc_macro_attribute]
pub fn needs(needs: TokenStream, test: TokenStream) -> TokenStream {
    let is_test_attribute =
        |token: TokenTree| matches!(token, TokenTree::Group(group) if group.to_string().ends_with("test]"));
    assert!(test.clone().into_iter().any(is_test_attribute), "#[needs] goes above #[test]");
    // Reading the variables makes cargo build the tests anew when they change.
    let mut before =
        String::from(r#"const _: [Option<&str>; 2] = [option_env!("PATH"), option_env!("CI")];"#);
    let needs = needs.to_string();
    let missing = needs.split(',').map(|need| need.trim().trim_matches('"')).find(|need| !is_there(need));
    if let (Some(need), None) = (missing, env::var_os("CI")) {
        before += &format!(r#"#[ignore = "needs {need}, which was missing when the tests were built"]"#);
    }
    let mut output: TokenStream = before.parse().expect("valid Rust");
    output.extend(test);
    output
}
