//! What must hold for any bytes that a peer sends.

use std::{
    io::{BufRead, BufReader},
    sync::{Arc, Mutex, mpsc},
    time::Instant,
};

use axiowl_core::{Error, Result, peer::Inbound};

use super::{
    event::{Event, Transfer},
    reader::Reader,
};
use crate::frame::Frame;

const LIMIT: usize = 600;

/// What a session is given, in the order of each of its channels.
#[derive(Debug, PartialEq)]
struct Heard {
    events: Vec<Result<String>>,
    parcels: Vec<String>,
    chunks: Vec<Vec<u8>>,
    end: Result<()>,
}

fn spelled(frame: &Frame) -> Result<String> {
    Ok(String::from_utf8_lossy(&frame.line()?).into())
}

/// Runs a reader over `input`, which must have at most `lines` lines so that no channel fills up.
fn hear(input: impl BufRead, lines: usize) -> Result<Heard> {
    let (to_events, events) = mpsc::sync_channel(lines);
    let (to_parcels, parcels) = mpsc::sync_channel(lines);
    let mut reader = Reader { input, limit: LIMIT, last_heard: Arc::new(Mutex::new(Instant::now())) };
    let (to_transfers, transfers) = mpsc::sync_channel(lines);
    let end = reader.pass_on(&to_events, &to_parcels, &to_transfers);
    let chunks = transfers.try_iter().map(|(_, it)| if let Transfer::Chunk(bytes) = it { bytes } else { vec![] });
    let events = events.try_iter().filter_map(|event| match event {
        Event::Frame(frame) => Some(spelled(&frame)),
        Event::Bad(bad) => Some(Err(bad.error)),
        _ => None,
    });
    let parcels = parcels.try_iter().map(|inbound| match inbound {
        Inbound::Parcel(parcel) => spelled(&Frame::Deliver(parcel)),
        Inbound::Proposal(parcel) => spelled(&Frame::Propose(parcel)),
        Inbound::Cancel { id, retry } => spelled(&Frame::Cancel { id, retry }),
        Inbound::Inquiry { id, retry, revision } => spelled(&Frame::Inquire { id, retry, revision }),
        Inbound::Report(report) => spelled(&Frame::DeliverResult(report)),
        Inbound::Ack(ack) => spelled(&Frame::Ack(ack)),
        Inbound::Routes(nodes) => Ok(format!("{nodes:?}")),
    });
    Ok(Heard { events: events.collect(), parcels: parcels.collect::<Result<_>>()?, chunks: chunks.collect(), end })
}

/// The size of the reads changes nothing, and a frame that was read can be passed on as it is.
pub fn stream(bytes: &[u8]) -> Result<()> {
    let lines = bytes.split(|byte| *byte == b'\n');
    let in_pieces = BufReader::with_capacity(1 + bytes.len() % 64, bytes);
    assert_eq!(hear(in_pieces, lines.clone().count())?, hear(bytes, lines.clone().count())?);
    for frame in lines.filter_map(|line| Frame::parse(line).ok()) {
        let line = spelled(&frame)?;
        let again = Frame::parse(line.as_bytes()).map_err(|bad| Error::invalid(format!("{line}: {}", bad.error)))?;
        assert_eq!(spelled(&again)?, line);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read};

    use axiowl_core::{MessageId, Reason};
    use proptest::{collection::vec, prelude::*, sample::Index};
    use serde_json::json;

    use super::*;
    use crate::fuzz::seeded;

    fn cut<'a>(mut bytes: &'a [u8], cuts: &[Index]) -> impl BufRead + 'a {
        let mut pieces: Box<dyn BufRead> = Box::new(io::empty());
        for cut in cuts {
            pieces = Box::new(pieces.chain(bytes.split_off(..cut.index(bytes.len() + 1)).unwrap()));
        }
        pieces.chain(bytes)
    }

    fn delivery(body: &str) -> String {
        let parcel = json!({"id": MessageId::fresh(), "from": {"name": "me"}, "to": {"name": "会"}, "body": body});
        spelled(&Frame::Deliver(serde_json::from_value(parcel).unwrap())).unwrap()
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn frames_arrive_as_sent_under_any_chunking(
            bodies in vec("(?s).{0,20}|[\n\"\\\\]{0,300}", 0..6),
            cuts in vec(any::<Index>(), 0..12),
            most in 1..2000usize,
        ) {
            let hello = spelled(&Frame::parse(br#"{"type":"hello","protocol":1,"node":"gpu"}"#).unwrap())?;
            let lines: Vec<String> = bodies.iter().map(|body| delivery(body)).collect();
            let sent = hello.clone() + &lines.concat();
            let heard = hear(BufReader::with_capacity(most, cut(sent.as_bytes(), &cuts)), 7)?;
            let (fitting, oversized): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.trim_end().len() <= LIMIT);
            let events: Vec<_> = heard.events.into_iter().map(|event| event.map_err(|error| error.reason)).collect();
            prop_assert_eq!(events, [vec![Ok(hello)], vec![Err(Reason::TooLarge); oversized.len()]].concat());
            prop_assert_eq!((heard.parcels, heard.end), (fitting, Ok(())));
        }

        #[test]
        fn a_chunk_arrives_as_sent_whatever_it_holds(
            chunks in vec(vec(any::<u8>(), 0..2000), 0..5),
            cuts in vec(any::<Index>(), 0..12),
        ) {
            let mut sent = b"{\"type\":\"hello\",\"protocol\":1,\"node\":\"gpu\"}\n".to_vec();
            for chunk in &chunks {
                sent.extend(Frame::Chunk { id: MessageId::fresh(), length: chunk.len() }.line()?.iter().chain(chunk));
            }
            let heard = hear(cut(&sent, &cuts), 6)?;
            prop_assert_eq!((heard.chunks, heard.events.len(), heard.end), (chunks, 1, Ok(())));
        }

        #[test]
        fn noise_is_heard_alike_under_any_chunking(
            sent in r#"(\{"type":"hello","protocol":[12],"node":"gpu"\}|\{"type":"ping"\}|\r?\n|\n|.|x{550,900}){0,12}"#,
            cuts in vec(any::<Index>(), 0..12),
        ) {
            prop_assert_eq!(hear(cut(sent.as_bytes(), &cuts), 13)?, hear(sent.as_bytes(), 13)?);
            stream(sent.as_bytes())?;
        }
    }
}
