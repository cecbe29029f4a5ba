//! Decodes a file to valid UTF-8 with `\n` line ends, so that the parsers need not know about
//! encodings. It reads in chunks, lets the caller look ahead, and counts lines.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::error::Result;

/// The byte order mark, in UTF-8.
pub const BOM: &[u8] = "\u{feff}".as_bytes();
const CHUNK_BYTES: u64 = 128 * 1024;
const NOT_TEXT: &str = "the file holds NUL bytes, so it is compressed, binary, UTF-32, or UTF-16 \
                        without a byte order mark; unpack it, or save it as UTF-8";

/// A position in a decoded file. `peek` shows what comes next, and `consume` moves past it.
pub struct Text<'a> {
    decoded: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    /// How many bytes of `buffer` have been consumed.
    position: usize,
    /// Whether the last byte read was `\r`. The `\n` of a `\r\n` may be in the next chunk.
    after_carriage_return: bool,
    at_end: bool,
    line: usize,
    offset: usize,
}

impl<'a> Text<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        Self::decode(File::open(path)?)
    }

    /// Decodes as kubectl does: as UTF-8, unless a byte order mark says UTF-16.
    pub fn decode(bytes: impl Read + 'a) -> Result<Self> {
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(UTF_8))
            .bom_override(true)
            .build(bytes);
        let mut text = Self {
            // Given fewer than 4 bytes of room, the decoder cuts the file's last character short.
            decoded: Box::new(BufReader::new(decoded)),
            buffer: Vec::new(),
            position: 0,
            after_carriage_return: false,
            at_end: false,
            line: 1,
            offset: 0,
        };
        // Only the first line is checked. A later NUL may be part of a log in a dump, and otherwise
        // the parser reports it with its line.
        let start = text.peek(1)?.trim_ascii_start();
        let mut first_line = start.iter().take_while(|&&byte| byte != b'\n');
        if first_line.any(|&byte| byte == 0) {
            return Err(io::Error::other(NOT_TEXT).into());
        }
        Ok(text)
    }

    /// The line of the next byte.
    pub fn line(&self) -> usize {
        self.line
    }

    /// How many bytes have been consumed.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// What lies ahead: at least `wanted` bytes, unless the file ends sooner.
    pub fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.buffer.len() - self.position < wanted && !self.at_end {
            self.fill()?;
        }
        Ok(&self.buffer[self.position..])
    }

    /// Moves past `count` of the bytes that `peek` has shown.
    pub fn consume(&mut self, count: usize) {
        self.line += self.buffer[self.position..][..count]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count();
        self.position += count;
        self.offset += count;
    }

    /// Consumes bytes while they match, and returns the first that does not.
    pub fn skip_while(&mut self, matches: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
        loop {
            let ahead = self.peek(1)?;
            let count = ahead
                .iter()
                .position(|&byte| !matches(byte))
                .unwrap_or(ahead.len());
            let next = ahead.get(count).copied();
            self.consume(count);
            if next.is_some() || count == 0 {
                return Ok(next);
            }
        }
    }

    /// The rest of this line, or at least `limit` bytes of it.
    pub fn peek_line(&mut self, limit: usize) -> io::Result<&[u8]> {
        let mut searched = 0;
        let end = loop {
            let ahead = self.peek(searched + 1)?;
            match ahead[searched..].iter().position(|&byte| byte == b'\n') {
                Some(count) => break searched + count,
                None if ahead.len() == searched || ahead.len() >= limit => break ahead.len(),
                None => searched = ahead.len(),
            }
        };
        Ok(&self.peek(end)?[..end])
    }

    pub fn skip_line(&mut self) -> io::Result<()> {
        if self.skip_while(|byte| byte != b'\n')?.is_some() {
            self.consume(1);
        }
        Ok(())
    }

    /// Reads one more chunk into the buffer, and turns `\r\n` and `\r` into `\n`.
    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.position);
        self.position = 0;
        let kept = self.buffer.len();
        let mut chunk = self.decoded.by_ref().take(CHUNK_BYTES);
        self.at_end = chunk.read_to_end(&mut self.buffer)? == 0;
        if self.after_carriage_return || self.buffer[kept..].contains(&b'\r') {
            for byte in self.buffer.split_off(kept) {
                match byte {
                    b'\n' if self.after_carriage_return => {}
                    b'\r' => self.buffer.push(b'\n'),
                    _ => self.buffer.push(byte),
                }
                self.after_carriage_return = byte == b'\r';
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_ends_inside_a_character_decodes_to_whole_characters() {
        let found_by_fuzzing = [b"1\xff\xff\xcd".to_vec(), b"n~a \xa2\xf0".to_vec()];
        let of_each_length = (0..300).map(|length| [vec![b'a'; length], vec![0xcd]].concat());
        for bytes in found_by_fuzzing.into_iter().chain(of_each_length) {
            let mut text = Text::decode(bytes.as_slice()).ok().unwrap();
            let expected = String::from_utf8_lossy(&bytes);
            assert_eq!(text.peek(1000).unwrap(), expected.as_bytes());
        }
    }
}
