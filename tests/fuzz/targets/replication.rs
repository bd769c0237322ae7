//! Any bytes as a primary's journal or as Redis's stream, whole and in pieces. Nothing panics, and both ways agree.
#![no_main]

use std::cell::RefCell;

use herdless::offline::Offline;
use libfuzzer_sys::fuzz_target;

const FLAGS: &str = "herdless --maxmemory 4mb --proto-max-bulk-len 1mb";

thread_local! {
    static SERVER: RefCell<Offline> = {
        let settings = herdless::settings::from_flags(FLAGS.split(' ')).expect("valid flags");
        RefCell::new(Offline::new(settings).expect("a server"))
    };
}

fuzz_target!(|input: &[u8]| {
    let lower = input.to_ascii_lowercase();
    // A primary's script may run for ever.
    if lower.windows(4).any(|word| word == b"eval") {
        return;
    }
    SERVER.with_borrow_mut(|server| {
        let outcomes = [input.len().max(1), 7].map(|piece_bytes| {
            let outcome =
                server.follow(&input.chunks(piece_bytes).collect::<Vec<_>>(), !input.starts_with(b"*"));
            server.advance(1);
            server.reset();
            outcome
        });
        if let [Ok(whole), Ok(in_pieces)] = outcomes {
            assert_eq!(whole, in_pieces);
        }
    });
});
