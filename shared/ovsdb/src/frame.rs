//! Cutting a byte stream into messages, which are JSON objects with nothing to separate them.

use crate::Error;

/// Finds where objects end. It looks at each byte once, however the stream is split into reads.
pub struct Framer {
    limit: usize,
    buffer: Vec<u8>,
    /// Where the current message begins, and how far it has been read.
    start: usize,
    scanned: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Framer {
    /// One that refuses a message of more than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let buffer = Vec::new();
        Self { limit, buffer, start: 0, scanned: 0, depth: 0, in_string: false, escaped: false }
    }

    /// Takes in what was read.
    pub fn push(&mut self, bytes: &[u8]) {
        if self.start > 0 {
            self.buffer = self.buffer.split_off(self.start);
            self.scanned -= std::mem::take(&mut self.start);
        }
        self.buffer.extend_from_slice(bytes);
    }

    /// The next message, if all of it has arrived.
    pub fn pop(&mut self) -> Result<Option<&[u8]>, Error> {
        while let Some(&byte) = self.buffer.get(self.scanned) {
            self.scanned += 1;
            if self.scanned - self.start > self.limit {
                let problem = format!("a message is past the limit of {} bytes", self.limit);
                return Err(Error::Protocol(problem));
            }
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' if self.depth > 0 => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' => self.depth += 1,
                b'}' if self.depth == 1 => {
                    self.depth = 0;
                    let start = std::mem::replace(&mut self.start, self.scanned);
                    return Ok(Some(&self.buffer[start..self.scanned]));
                }
                b'}' if self.depth > 1 => self.depth -= 1,
                _ if self.depth > 0 => {}
                b' ' | b'\t' | b'\r' | b'\n' => self.start = self.scanned,
                _ => {
                    let problem = format!("a message starts with the byte {byte:#04x}, not '{{'");
                    return Err(Error::Protocol(problem));
                }
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use serde_json::{Value, json};

    use super::*;

    fn message() -> impl Strategy<Value = Value> {
        let text = r#"[{}\[\]"\\ a€\n]{0,8}"#;
        let value = text.prop_map(Value::from).prop_recursive(3, 12, 3, move |inner| {
            prop_oneof![
                vec(inner.clone(), 0..3).prop_map(Value::from),
                vec((text, inner), 0..3).prop_map(Value::from_iter),
            ]
        });
        value.prop_map(|params| json!({"params": params}))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn messages_survive_any_split_into_reads(
            sent in vec((message(), "[ \r\n\t]{0,2}"), 0..6),
            read in 1..80usize,
        ) {
            let stream: String = sent.iter().map(|(message, gap)| format!("{message}{gap}")).collect();
            let (mut framer, mut received) = (Framer::new(4096), Vec::new());
            for bytes in stream.as_bytes().chunks(read) {
                framer.push(bytes);
                while let Some(message) = framer.pop().unwrap() {
                    received.push(serde_json::from_slice::<Value>(message).unwrap());
                }
            }
            prop_assert_eq!(received, Vec::from_iter(sent.into_iter().map(|(message, _)| message)));
        }

        #[test]
        fn no_input_makes_it_hold_more_than_the_limit_and_a_read(reads in vec(r#"[{}"\\ a]{0,9}"#, 0..40)) {
            let mut framer = Framer::new(16);
            'stream: for read in reads {
                framer.push(read.as_bytes());
                prop_assert!(framer.buffer.len() <= 16 + read.len());
                loop {
                    match framer.pop() {
                        Ok(Some(message)) => prop_assert!(message.len() <= 16),
                        Ok(None) => break,
                        Err(_) => break 'stream,
                    }
                }
            }
        }
    }

    #[test]
    fn what_is_too_long_or_not_an_object_is_refused() {
        for (stream, problem) in
            [(r#"{"a":"long"#, "limit of 8 bytes"), ("HTTP/1.1", "0x48"), ("}", "0x7d")]
        {
            let mut framer = Framer::new(8);
            framer.push(stream.as_bytes());
            assert!(framer.pop().unwrap_err().to_string().contains(problem), "{stream}");
        }
    }
}
