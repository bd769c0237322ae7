//! Any bytes, as a settings file, give settings or an error of one line.
#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &[u8]| {
    if let Err(error) = herdless::settings::from_text(text) {
        assert_eq!(error.to_string().lines().count(), 1, "{:?}", error.to_string());
    }
});
