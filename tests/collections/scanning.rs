use std::collections::BTreeSet;

use herdless_testkit::{Process, Reply};

use super::{TYPES, for_items};

#[test]
fn a_scan_finds_all_that_stays_while_the_rest_changes() {
    let server = Process::herdless(&[]);
    let client = &mut server.connect();
    for ((add, remove), command) in TYPES.into_iter().zip(["HSCAN", "SSCAN", "ZSCAN"]) {
        for grows in [true, false] {
            // Removing the oldest items moves the ones that stay.
            for_items(client, add, 0..3000);
            let (mut seen, mut cursor, mut pages) = (BTreeSet::new(), "0".to_owned(), 0);
            while pages == 0 || cursor != "0" {
                let page = client.run(&format!("{command} key {cursor} COUNT 100"));
                assert!(page.items()[1].items().len() <= 200);
                seen.extend(page.items()[1].items().iter().map(Reply::text));
                cursor = page.items()[0].text();
                let changed =
                    if grows { 3000 + pages * 200..3200 + pages * 200 } else { pages * 80..(pages + 1) * 80 };
                for_items(client, if grows { add } else { remove }, changed);
                pages += 1;
            }
            assert!(pages <= 30, "{command} took {pages} calls");
            let first_kept = if grows { 0 } else { pages * 80 };
            assert!((first_kept..3000).all(|id| seen.contains(&format!("m{id}"))), "{command} missed some");
            client.check("DEL key", "1");
        }
    }
}

#[test]
fn valkeys_shorter_forms_are_taken() {
    let server = crate::harness::Simulated::start("");
    crate::harness::transcript(
        &mut server.connect(),
        "ZADD z 1 a 2 b => 2
         ZSCAN z 0 NOSCORES => ['0' ['a' 'b']]
         SET s foobar => +OK
         BITCOUNT s 1 => 22
         BITCOUNT s -1 => 4
         BITCOUNT s 9 => 0",
    );
}
