#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| bevy_replicon_actors::fuzz::recordings(bytes));
