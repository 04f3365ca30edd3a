//! Property tests: both framings are read the same way, however the input is cut into chunks.

use std::{
    io::{self, BufRead, BufReader, Read},
    iter,
};

use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::json;

use super::codec::{self, Framing, Received};

const LIMIT: usize = 120;

fn read_all(mut input: impl BufRead) -> Vec<(Framing, Received)> {
    iter::from_fn(|| codec::read(&mut input, LIMIT).unwrap()).collect()
}

fn cut<'a>(mut bytes: &'a [u8], cuts: &[Index], most: usize) -> impl BufRead + 'a {
    let mut pieces: Box<dyn Read> = Box::new(io::empty());
    for cut in cuts {
        pieces = Box::new(pieces.chain(bytes.split_off(..cut.index(bytes.len() + 1)).unwrap()));
    }
    BufReader::with_capacity(most, pieces.chain(bytes))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_request_is_passed_on_or_refused_under_its_id(
        requests in vec((prop_oneof![Just(Framing::Lines), Just(Framing::Headers)], "(?s).{0,40}|x{80,90}"), 0..6),
        cuts in vec(any::<Index>(), 0..12),
        most in 1..400usize,
    ) {
        let mut sent = String::new();
        let mut expected = vec![];
        for (id, (framing, text)) in requests.into_iter().enumerate() {
            let message = json!({"id": id, "method": "m", "params": text});
            sent += &framing.frame(&message.to_string());
            expected.push((framing, if message.to_string().len() > LIMIT { Err(json!(id)) } else { Ok(message) }));
        }
        let read = read_all(cut(sent.as_bytes(), &cuts, most)).into_iter();
        let read: Vec<_> = read.map(|(framing, it)| (framing, it.map_err(|refusal| refusal["id"].clone()))).collect();
        prop_assert_eq!(read, expected);
    }

    #[test]
    fn noise_is_read_alike_under_any_chunking(
        sent in r#"(Content-Length: [0-9]{1,3}\r\n(\r\n)?|content-type: x\n|\{"id":1(,"method":"m")?\}|\r?\n|.|x{110,130}){0,12}"#,
        cuts in vec(any::<Index>(), 0..12),
        most in 1..400usize,
    ) {
        prop_assert_eq!(read_all(cut(sent.as_bytes(), &cuts, most)), read_all(sent.as_bytes()));
    }
}
