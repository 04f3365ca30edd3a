//! JSON-RPC messages in a byte stream, in either framing. tests/fuzz compiles this file by itself.

use std::io::{self, BufRead, Read};

use serde_json::{Value, json};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
/// Limits the memory that one frame takes, since a parsed value can be a hundred times the size of its text.
/// No call of our tools has more than a few values.
const MOST_VALUES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framing {
    Lines,
    Headers,
}

impl Framing {
    pub(super) fn frame(self, message: &str) -> String {
        match self {
            Self::Lines => format!("{message}\n"),
            Self::Headers => format!("Content-Length: {}\r\n\r\n{message}", message.len()),
        }
    }
}

/// A message or, for a frame that holds no valid one, the error response to send.
pub(super) type Received = Result<Value, Value>;

pub(super) fn read(input: &mut impl BufRead, limit: usize) -> io::Result<Option<(Framing, Received)>> {
    Ok(next_frame(input, limit)?.map(|(framing, frame)| (framing, parse(&frame, limit))))
}

fn parse(frame: &[u8], limit: usize) -> Received {
    let refusal = |id: Value, code: i32, message: String| json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
    if frame.len() > limit {
        let cause = format!("the frame is larger than {limit} bytes; send a shorter body");
        return Err(refusal(id_in(frame), INVALID_REQUEST, cause));
    }
    if count_values(frame) > MOST_VALUES {
        return Err(refusal(
            id_in(frame),
            INVALID_REQUEST,
            format!("the frame has more than {MOST_VALUES} JSON values"),
        ));
    }
    let message: Value = serde_json::from_slice(frame)
        .map_err(|error| refusal(id_in(frame), PARSE_ERROR, format!("the frame is not JSON: {error}")))?;
    if message["method"].is_string() || message.get("result").or(message.get("error")).is_some() {
        return Ok(message);
    }
    let cause = "the frame is not a JSON-RPC message; it needs a `method`";
    Err(refusal(message["id"].clone(), INVALID_REQUEST, cause.into()))
}

/// Estimates the number of values without parsing, by counting the commas and opening brackets outside strings.
fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' => count += usize::from(!is_in_string),
            _ => {}
        }
    }
    count
}

/// The next frame. A frame that is too large is cut to one byte over the limit, and the rest of it is skipped.
fn next_frame(input: &mut impl BufRead, limit: usize) -> io::Result<Option<(Framing, Vec<u8>)>> {
    let most = (limit as u64).saturating_add(1);
    let mut announced = None;
    loop {
        let mut line = vec![];
        if input.take(most).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.len() > limit && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            return Ok(Some((Framing::Lines, line)));
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let header = str::from_utf8(line).ok().and_then(|line| line.split_once(':'));
        match (header.map(|(name, value)| (name.to_ascii_lowercase(), value.trim().parse::<u64>())), announced) {
            (Some((name, Ok(length))), _) if name == "content-length" => announced = Some(length),
            (Some((name, _)), _) if name == "content-type" => {}
            (_, Some(length)) if line.is_empty() => {
                let mut frame = vec![];
                input.take(length.min(most)).read_to_end(&mut frame)?;
                io::copy(&mut input.take(length.saturating_sub(most)), &mut io::sink())?;
                return Ok(Some((Framing::Headers, frame)));
            }
            _ if line.is_empty() => {}
            _ => return Ok(Some((Framing::Lines, line.into()))),
        }
    }
}

/// The id of a request that cannot be parsed, if it comes before the parameters. Otherwise null.
fn id_in(frame: &[u8]) -> Value {
    let start = String::from_utf8_lossy(frame.get(..256).unwrap_or(frame));
    let after_key =
        start.split("\"params\"").next().and_then(|head| head.split_once("\"id\"")?.1.trim_start().strip_prefix(':'));
    let id = after_key.and_then(|rest| serde_json::from_str::<Value>(rest.split([',', '}']).next()?).ok());
    id.filter(|id| id.is_number() || id.is_string()).unwrap_or_default()
}
