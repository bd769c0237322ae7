//! A dump of compressed values.

use herdless_testkit::{Client, eventually};

use super::Dir;

fn document(number: usize) -> String {
    format!("<p>{number}</p>").repeat(400)
}

fn number(c: &mut Client, field: &str) -> usize {
    c.info(field).parse().unwrap()
}

#[test]
fn it_holds_plain_values_and_fits_again_where_they_would_not() {
    const KEYS: usize = 3000;
    let dir = Dir::new();
    let server = dir.simulated("");
    let mut c = server.connect();
    c.check("XRULE SET * COMPRESS", "+OK");
    (0..KEYS).for_each(|key| c.prepare(&format!("SET {key} {}", document(key))));
    assert!(number(&mut c, "used_memory") > 12 << 20);
    eventually("the values are compressed", || {
        server.advance(1000);
        number(&mut c, "used_memory") < 2 << 20
    });
    c.check("SAVE", "+OK");
    drop(server);
    assert!(dir.read().windows(document(7).len()).any(|bytes| bytes == document(7).as_bytes()));
    let server = dir.simulated("--maxmemory 4mb");
    let mut c = server.connect();
    assert!(number(&mut c, "used_memory") < 2 << 20);
    assert!((0..KEYS).all(|key| c.run(&format!("GET {key}")).text() == document(key)));
}
