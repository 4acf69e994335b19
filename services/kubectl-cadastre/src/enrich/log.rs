//! Reading a log: telling its form, and cutting it into rows as they come.

use std::{
    io::{self, Cursor, Read},
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::{anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use tokio::sync::{mpsc, oneshot};

use super::{
    delimited::Delimited,
    form::{Columns, Form},
    json::JsonLines,
};

const PIECE_BYTES: usize = 256 << 10;
/// The header, or a JSON line with each path, must come within this.
const HEAD_BYTES: usize = 1 << 20;
const ROW_BYTES: usize = 16 << 20;

/// Some whole rows.
pub struct Piece {
    pub form: Arc<dyn Form>,
    pub bytes: Vec<u8>,
    /// Where each ends, with its line break.
    pub ends: Vec<usize>,
}

/// A log that a thread is reading.
pub struct Log {
    /// What stands above the header.
    pub head: Vec<u8>,
    pub pieces: mpsc::Receiver<Piece>,
    reader: JoinHandle<anyhow::Result<()>>,
}

impl Log {
    /// `None` if it is empty.
    pub async fn start<R: Read + 'static>(
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
        columns: Columns,
    ) -> anyhow::Result<Option<Self>> {
        let ((tell, told), (send, pieces)) = (oneshot::channel(), mpsc::channel(16));
        // Not one of Tokio's, which would keep the process alive while standard input is open.
        let reader = thread::spawn(move || {
            let mut input = Input::new(open()?)?;
            let Some((mut form, head)) = input.form(&columns)? else { return Ok(()) };
            let _ = tell.send(head);
            while let Some(piece) = input.piece(&mut form)? {
                send.blocking_send(piece).map_err(|_| anyhow!("nobody takes its rows"))?;
            }
            Ok(())
        });
        match told.await {
            Ok(head) => Ok(Some(Self { head, pieces, reader })),
            Err(_) => outcome(reader).map(|()| None),
        }
    }

    /// Once the pieces have ended, says whether the log did.
    pub fn finish(self) -> anyhow::Result<()> {
        outcome(self.reader)
    }
}

fn outcome(reader: JoinHandle<anyhow::Result<()>>) -> anyhow::Result<()> {
    reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A log's first form, and what stands above its header.
type Start = (Arc<dyn Form>, Vec<u8>);

struct Input {
    text: Box<dyn Read>,
    /// What has been read and is in no piece yet.
    rest: Vec<u8>,
    is_all: bool,
}

impl Input {
    fn new(mut file: impl Read + 'static) -> io::Result<Self> {
        let mut magic = Vec::new();
        file.by_ref().take(2).read_to_end(&mut magic)?;
        let (is_gzip, file) = (magic == [0x1f, 0x8b], Cursor::new(magic).chain(file));
        let bytes: Box<dyn Read> =
            if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let text = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes));
        Ok(Self { text, rest: Vec::new(), is_all: false })
    }

    /// Waits only for the first byte, so that a log that is still being written flows through.
    fn read_more(&mut self) -> io::Result<()> {
        let had = self.rest.len();
        self.rest.resize(had + PIECE_BYTES, 0);
        let read = self.text.read(&mut self.rest[had..])?;
        self.rest.truncate(had + read);
        self.is_all = read == 0;
        Ok(())
    }

    fn form(&mut self, columns: &Columns) -> anyhow::Result<Option<Start>> {
        loop {
            self.read_more()?;
            let head = &self.rest[..self.rest.len().min(HEAD_BYTES)];
            let (is_all, is_last_try) = (self.is_all, self.is_all || head.len() == HEAD_BYTES);
            let is_lone_return = |pair: &[u8]| pair[0] == b'\r' && !b"\r\n".contains(&pair[1]);
            let has_returns = !head.contains(&b'\n') && head.windows(2).any(is_lone_return);
            let line_break = if has_returns { b'\r' } else { b'\n' };
            if let Some(form) = JsonLines::find(head, line_break, is_all, columns)? {
                return Ok(Some((Arc::new(form), Vec::new())));
            }
            // The words of a JSON line could pass for a header.
            let as_json = JsonLines::complaint(head, line_break, columns);
            if as_json.is_none()
                && let Some((form, start)) = Delimited::find(head, line_break, is_all, columns)?
            {
                return Ok(Some((Arc::new(form), self.rest.drain(..start).collect())));
            }
            match as_json {
                _ if !is_last_try => {}
                _ if head.trim_ascii().is_empty() && is_all => return Ok(None),
                _ if head.contains(&0) => {
                    bail!("it is not text; save it as CSV in UTF-8, plain or gzipped")
                }
                Some(complaint) => bail!(complaint),
                None => bail!(Delimited::complaint(head, line_break, columns)),
            }
        }
    }

    fn piece(&mut self, form: &mut Arc<dyn Form>) -> anyhow::Result<Option<Piece>> {
        loop {
            let (mut ends, mut end) = (Vec::new(), 0);
            while let Some(len) = form.row_len(&self.rest[end..], self.is_all) {
                end += len;
                ends.push(end);
            }
            // Logs that were joined may have other columns.
            if let Some((row, next)) = form.other_header(&self.rest[..end], &ends)? {
                ends.truncate(row);
                let Some(last) = ends.last() else {
                    *form = next;
                    continue;
                };
                end = *last;
            }
            if end > 0 {
                let rest = self.rest.split_off(end);
                return Ok(Some(Piece {
                    form: form.clone(),
                    bytes: std::mem::replace(&mut self.rest, rest),
                    ends,
                }));
            } else if self.is_all {
                return Ok(None);
            }
            ensure!(self.rest.len() <= ROW_BYTES, "a row is past the limit of 16 MiB");
            self.read_more()?;
        }
    }
}
