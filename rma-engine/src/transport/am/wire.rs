//! The format of a message: a word with its number and whether it wants a reply, and then requests. Each is a
//! header, the offsets of its planes, and any data.
//!
//! It is private to one job, whose ranks all have one byte order and one build of the engine.

#![forbid(unsafe_code)]

use crate::heap::HeapOffset;
use crate::shape::Plane;
use crate::transport::fragment::{DIRECT_BYTES, Fragment, PACKED_BYTES};
use crate::types::Update;
use crate::{Op, Rank, Scale};
use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Transfer(Op),
    /// A put of one row, whose data follow in a message of their own. It is the last of its
    /// message, and no request before it there has an answer.
    DirectPut,
    Update(Update),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request<'a> {
    pub action: Action,
    pub target: Rank,
    /// With the data, which are packed, as its local side.
    pub plane: Plane,
    pub offsets: &'a [HeapOffset],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    opcode: u32,
    target: u32,
    row: u32,
    rows: u32,
    planes: u64,
    stride: i64,
    operand: [u8; 16],
}

const HEADER_WORDS: usize = size_of::<Header>() / 8;

/// The word at which a message's requests start.
pub const FIRST_REQUEST: usize = 1;

/// No message is longer.
pub const LONGEST: usize = (FIRST_REQUEST + HEADER_WORDS + 1) * 8 + PACKED_BYTES;

/// What a message's first word says.
pub struct Envelope {
    /// Counts the messages from this origin to this server, from 1.
    pub number: u64,
    pub wants_reply: bool,
}

/// Writes a message's first word.
pub fn seal(message: &mut [u64], number: u64, wants_reply: bool) {
    message[0] = number << 1 | u64::from(wants_reply);
}

/// The envelope and the requests of a message of `len` bytes.
pub fn open(message: &[u64], len: usize) -> Result<(Envelope, &[u64]), String> {
    match message.get(..len / 8) {
        Some(&[word, ref requests @ ..]) if len.is_multiple_of(8) => Ok((
            Envelope {
                number: word >> 1,
                wants_reply: word & 1 == 1,
            },
            requests,
        )),
        _ => Err(format!("its {len} bytes are not whole words")),
    }
}

impl Action {
    fn encode(self) -> (u32, [u8; 16]) {
        fn padded(value: impl Pod) -> [u8; 16] {
            let mut bytes = [0; 16];
            bytes[..size_of_val(&value)].copy_from_slice(bytes_of(&value));
            bytes
        }
        match self {
            Action::Transfer(Op::Put) => (2, [0; 16]),
            Action::Transfer(Op::Get) => (3, [0; 16]),
            Action::DirectPut => (4, [0; 16]),
            Action::Update(update) => (5 + u32::from(update.swap), padded(update.operand)),
            Action::Transfer(Op::Accumulate(scale)) => match scale {
                Scale::I32(a) => (7, padded(a)),
                Scale::I64(a) => (8, padded(a)),
                Scale::F32(a) => (9, padded(a)),
                Scale::F64(a) => (10, padded(a)),
                Scale::C32(a) => (11, padded(a)),
                Scale::C64(a) => (12, padded(a)),
            },
        }
    }

    fn decode(header: &Header) -> Option<Action> {
        fn operand<T: Pod>(header: &Header) -> T {
            pod_read_unaligned(&header.operand[..size_of::<T>()])
        }
        let add = |scale| Action::Transfer(Op::Accumulate(scale));
        Some(match header.opcode {
            2 => Action::Transfer(Op::Put),
            3 => Action::Transfer(Op::Get),
            4 => Action::DirectPut,
            5 | 6 => Action::Update(Update {
                swap: header.opcode == 6,
                bytes: header.row as usize,
                operand: operand(header),
            }),
            7 => add(Scale::I32(operand(header))),
            8 => add(Scale::I64(operand(header))),
            9 => add(Scale::F32(operand(header))),
            10 => add(Scale::F64(operand(header))),
            11 => add(Scale::C32(operand(header))),
            12 => add(Scale::C64(operand(header))),
            _ => return None,
        })
    }
}

impl<'a> Request<'a> {
    pub fn of(fragment: &Fragment<'a>) -> Request<'a> {
        let action = match (fragment.update, fragment.op) {
            (Some(update), _) => Action::Update(update),
            (_, Op::Put) if fragment.bytes() > PACKED_BYTES => Action::DirectPut,
            (_, op) => Action::Transfer(op),
        };
        Request {
            action,
            target: fragment.to.target,
            plane: fragment.plane,
            offsets: fragment.offsets,
        }
    }

    /// The bytes that the operation moves.
    pub fn bytes(&self) -> usize {
        self.plane
            .row
            .saturating_mul(self.plane.rows)
            .saturating_mul(self.offsets.len())
    }

    /// The bytes that it adds to its message's reply.
    pub fn answer_bytes(&self) -> usize {
        match self.action {
            Action::Transfer(Op::Get) => self.bytes(),
            Action::Update(_) => size_of::<i64>(),
            _ => 0,
        }
    }

    fn data_words(&self) -> usize {
        match self.action {
            Action::Transfer(Op::Put | Op::Accumulate(_)) => self.bytes().div_ceil(8),
            _ => 0,
        }
    }

    /// Its length in a message.
    pub fn words(&self) -> usize {
        HEADER_WORDS + self.offsets.len() + self.data_words()
    }

    /// Writes all but the data into its [`words`](Self::words), and returns the room for those.
    pub fn encode<'m>(&self, words: &'m mut [u64]) -> &'m mut [u64] {
        let (opcode, operand) = self.action.encode();
        let header = Header {
            opcode,
            target: self.target.0,
            row: self.plane.row as u32,
            rows: self.plane.rows as u32,
            planes: self.offsets.len() as u64,
            stride: self.plane.remote as i64,
            operand,
        };
        let (front, data) = words.split_at_mut(HEADER_WORDS + self.offsets.len());
        cast_slice_mut(&mut front[..HEADER_WORDS]).copy_from_slice(bytes_of(&header));
        front[HEADER_WORDS..].copy_from_slice(self.offsets);
        data
    }

    /// Takes a request and its data off `words`, and checks all that can be checked without the
    /// target's memory.
    pub fn decode(words: &mut &'a [u64]) -> Result<(Request<'a>, &'a [u64]), String> {
        let mut take = |count: usize, what: &str| {
            let left = words.len();
            (words.split_off(..count)).ok_or_else(|| format!("{left} words are too few for {what}"))
        };
        let header: Header = pod_read_unaligned(cast_slice(take(HEADER_WORDS, "a header")?));
        let Header {
            opcode,
            row,
            rows,
            planes,
            ..
        } = header;
        let request = Request {
            action: Action::decode(&header).ok_or_else(|| format!("unknown opcode {opcode}"))?,
            target: Rank(header.target),
            plane: Plane {
                row: row as usize,
                rows: rows as usize,
                local: row as isize,
                remote: header.stride as isize,
            },
            offsets: take(planes as usize, "its offsets")?,
        };
        let sound = match request.action {
            Action::Transfer(Op::Accumulate(scale)) => {
                request.plane.row.is_multiple_of(scale.element_bytes())
            }
            Action::Transfer(_) => true,
            Action::DirectPut => (rows, planes) == (1, 1),
            Action::Update(_) => matches!((row, rows, planes), (4 | 8, 1, 1)),
        };
        if !sound || !(1..=DIRECT_BYTES).contains(&request.bytes()) {
            return Err(format!(
                "{planes} planes of {rows} rows of {row} bytes do not suit opcode {opcode}"
            ));
        }
        Ok((request, take(request.data_words(), "its data")?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(action: Action, [row, rows]: [usize; 2], offsets: &[HeapOffset]) -> Vec<u64> {
        let (local, remote, target) = (row as isize, -64, Rank(3));
        let plane = Plane {
            row,
            rows,
            local,
            remote,
        };
        let request = Request {
            action,
            target,
            plane,
            offsets,
        };
        let mut words = vec![0; request.words()];
        request.encode(&mut words);
        assert_eq!(Request::decode(&mut &words[..]).unwrap().0, request);
        words
    }

    /// The words that the requests of a message take.
    fn read_all(message: &[u64], len: usize) -> Result<usize, String> {
        let (mut requests, mut words) = (open(message, len)?.1, FIRST_REQUEST);
        while !requests.is_empty() {
            let (request, data) = Request::decode(&mut requests)?;
            assert!(request.bytes() <= DIRECT_BYTES && data.len() == request.data_words());
            words += request.words();
        }
        Ok(words)
    }

    #[test]
    fn damaged_messages_are_refused_or_read_within_their_length() {
        let (swap, bytes, operand) = (true, 8, -5);
        let add = Op::Accumulate(Scale::C64((-2.5).into()));
        let samples = [
            encoded(Action::DirectPut, [8, 1], &[64]),
            encoded(
                Action::Update(Update {
                    swap,
                    bytes,
                    operand,
                }),
                [8, 1],
                &[64],
            ),
            encoded(Action::Transfer(Op::Put), [3, 1], &[7]),
            encoded(Action::Transfer(Op::Get), [32, 3], &[512, 4096]),
            encoded(Action::Transfer(add), [32, 3], &[512, 4096]),
        ];
        let (mut state, mut refused) = (1_u64, 0);
        let mut random = move || {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (state >> 33) as usize
        };
        for _ in 0..200_000 {
            let mut message = [&[1][..], &samples[random() % 5], &samples[random() % 5]].concat();
            let mut len = message.len() * 8;
            for _ in 0..=random() % 3 {
                cast_slice_mut(&mut message)[random() % 96] =
                    [0, 1, 255, random() as u8][random() % 4];
            }
            len -= if random() % 4 == 0 { random() % len } else { 0 };
            match read_all(&message, len) {
                Ok(words) => assert_eq!(words * 8, len),
                Err(_) => refused += 1,
            }
        }
        assert!((50_000..190_000).contains(&refused), "{refused}");
    }
}
