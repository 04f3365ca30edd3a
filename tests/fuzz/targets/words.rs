#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| assert_eq!(axiowl_core::fuzz::words(bytes).err(), None));
