//! The format of a message.
//!
//! The first word is the envelope: the message's number, above one bit that says whether the origin
//! wants a reply. The requests follow. Each request is a header, the offsets of its planes, and any data.
//!
//! The format is private to one job, whose ranks all have one byte order and one build of the engine.

#![forbid(unsafe_code)]

use crate::heap::HeapOffset;
use crate::shape::Plane;
use crate::transport::fragment::{DIRECT_BYTES, Fragment, PACKED_BYTES};
use crate::transport::resources::WORD_BYTES;
use crate::types::Update;
use crate::{Op, Rank, Scale};
use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Transfer(Op),
    /// A put of one row, whose data follow in a message of their own, the payload. A direct put is the
    /// last request of its message, and no earlier request of that message has an answer.
    DirectPut,
    Update(Update),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request<'a> {
    pub action: Action,
    pub target: Rank,
    /// The local side is not sent. The server's local side is the packed data, whose rows lie end to end.
    pub plane: Plane,
    pub offsets: &'a [HeapOffset],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    opcode: u32,
    target: u32,
    /// The bytes in a row.
    row: u32,
    rows: u32,
    planes: u64,
    /// The bytes from one row to the next at the target.
    stride: i64,
    operand: Operand,
}

/// The scale of an accumulate or the operand of an update, padded with zeros.
type Operand = [u8; 16];

/// The values of a header's opcode.
mod opcode {
    pub const PUT: u32 = 2;
    pub const GET: u32 = 3;
    pub const DIRECT_PUT: u32 = 4;
    pub const FETCH_ADD: u32 = 5;
    pub const SWAP: u32 = 6;
    pub const ACCUMULATE_I32: u32 = 7;
    pub const ACCUMULATE_I64: u32 = 8;
    pub const ACCUMULATE_F32: u32 = 9;
    pub const ACCUMULATE_F64: u32 = 10;
    pub const ACCUMULATE_C32: u32 = 11;
    pub const ACCUMULATE_C64: u32 = 12;
}

const HEADER_WORDS: usize = size_of::<Header>() / WORD_BYTES;

/// The word at which a message's requests start.
pub const FIRST_REQUEST: usize = 1;

/// The bytes of the longest message: an envelope, a header, one offset, and a full packed fragment.
pub const LONGEST: usize = (FIRST_REQUEST + HEADER_WORDS + 1) * WORD_BYTES + PACKED_BYTES;

/// A message whose envelope has been read.
pub struct Message<'a> {
    /// Counts the messages from this origin to this server, from 1.
    pub number: u64,
    pub wants_reply: bool,
    pub requests: &'a [u64],
}

/// Writes a message's first word.
pub fn write_envelope(message: &mut [u64], number: u64, wants_reply: bool) {
    message[0] = (number << 1) | u64::from(wants_reply);
}

/// Reads the envelope of the message in the first `len` bytes of `buffer`.
pub fn read_envelope(buffer: &[u64], len: usize) -> Result<Message<'_>, String> {
    match buffer.get(..len / WORD_BYTES) {
        Some(&[envelope, ref requests @ ..]) if len.is_multiple_of(WORD_BYTES) => Ok(Message {
            number: envelope >> 1,
            wants_reply: envelope & 1 == 1,
            requests,
        }),
        _ => Err(format!("its {len} bytes are not whole words")),
    }
}

impl Action {
    fn opcode(self) -> u32 {
        match self {
            Action::Transfer(Op::Put) => opcode::PUT,
            Action::Transfer(Op::Get) => opcode::GET,
            Action::DirectPut => opcode::DIRECT_PUT,
            Action::Update(update) if update.swap => opcode::SWAP,
            Action::Update(_) => opcode::FETCH_ADD,
            Action::Transfer(Op::Accumulate(scale)) => match scale {
                Scale::I32(_) => opcode::ACCUMULATE_I32,
                Scale::I64(_) => opcode::ACCUMULATE_I64,
                Scale::F32(_) => opcode::ACCUMULATE_F32,
                Scale::F64(_) => opcode::ACCUMULATE_F64,
                Scale::C32(_) => opcode::ACCUMULATE_C32,
                Scale::C64(_) => opcode::ACCUMULATE_C64,
            },
        }
    }

    fn operand(self) -> Operand {
        fn padded(value: impl Pod) -> Operand {
            let mut bytes = Operand::default();
            bytes[..size_of_val(&value)].copy_from_slice(bytes_of(&value));
            bytes
        }
        match self {
            Action::Transfer(Op::Put | Op::Get) | Action::DirectPut => Operand::default(),
            Action::Update(update) => padded(update.operand),
            Action::Transfer(Op::Accumulate(scale)) => match scale {
                Scale::I32(factor) => padded(factor),
                Scale::I64(factor) => padded(factor),
                Scale::F32(factor) => padded(factor),
                Scale::F64(factor) => padded(factor),
                Scale::C32(factor) => padded(factor),
                Scale::C64(factor) => padded(factor),
            },
        }
    }

    fn decode(header: &Header) -> Option<Action> {
        fn operand<T: Pod>(header: &Header) -> T {
            pod_read_unaligned(&header.operand[..size_of::<T>()])
        }
        let accumulate = |scale| Action::Transfer(Op::Accumulate(scale));
        Some(match header.opcode {
            opcode::PUT => Action::Transfer(Op::Put),
            opcode::GET => Action::Transfer(Op::Get),
            opcode::DIRECT_PUT => Action::DirectPut,
            opcode::FETCH_ADD | opcode::SWAP => Action::Update(Update {
                swap: header.opcode == opcode::SWAP,
                bytes: header.row as usize,
                operand: operand(header),
            }),
            opcode::ACCUMULATE_I32 => accumulate(Scale::I32(operand(header))),
            opcode::ACCUMULATE_I64 => accumulate(Scale::I64(operand(header))),
            opcode::ACCUMULATE_F32 => accumulate(Scale::F32(operand(header))),
            opcode::ACCUMULATE_F64 => accumulate(Scale::F64(operand(header))),
            opcode::ACCUMULATE_C32 => accumulate(Scale::C32(operand(header))),
            opcode::ACCUMULATE_C64 => accumulate(Scale::C64(operand(header))),
            _ => return None,
        })
    }
}

/// A request that has been read from a message.
pub struct Decoded<'a> {
    pub request: Request<'a>,
    /// The packed data of a put or an accumulate. It is empty for other requests.
    pub data: &'a [u64],
}

impl<'a> Request<'a> {
    pub fn of(fragment: &Fragment<'a>) -> Request<'a> {
        let action = if let Some(update) = fragment.update {
            Action::Update(update)
        } else if fragment.op == Op::Put && fragment.bytes() > PACKED_BYTES {
            Action::DirectPut
        } else {
            Action::Transfer(fragment.op)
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
            Action::Transfer(Op::Put | Op::Accumulate(_)) => self.bytes().div_ceil(WORD_BYTES),
            _ => 0,
        }
    }

    /// Its length in a message.
    pub fn words(&self) -> usize {
        HEADER_WORDS + self.offsets.len() + self.data_words()
    }

    /// Writes the header and the offsets at the start of `words`, and returns the rest of `words`.
    /// The caller packs the data there.
    pub fn encode<'m>(&self, words: &'m mut [u64]) -> &'m mut [u64] {
        let header = Header {
            opcode: self.action.opcode(),
            target: self.target.0,
            row: self.plane.row as u32,
            rows: self.plane.rows as u32,
            planes: self.offsets.len() as u64,
            stride: self.plane.remote as i64,
            operand: self.action.operand(),
        };
        let (front, data) = words.split_at_mut(HEADER_WORDS + self.offsets.len());
        cast_slice_mut(&mut front[..HEADER_WORDS]).copy_from_slice(bytes_of(&header));
        front[HEADER_WORDS..].copy_from_slice(self.offsets);
        data
    }

    /// Takes a request and its data off the front of `words`. It checks all that can be checked without
    /// the target's memory.
    pub fn decode(words: &mut &'a [u64]) -> Result<Decoded<'a>, String> {
        let mut take = |count: usize, what: &str| {
            let left = words.len();
            let taken = words.split_off(..count);
            taken.ok_or_else(|| format!("{left} words are too few for {what}"))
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
        let is_one_row = rows == 1 && planes == 1;
        let shape_suits_action = match request.action {
            Action::Transfer(Op::Accumulate(scale)) => {
                request.plane.row.is_multiple_of(scale.element_bytes())
            }
            Action::Transfer(_) => true,
            Action::DirectPut => is_one_row,
            // An update works on one integer of 4 or 8 bytes.
            Action::Update(_) => is_one_row && matches!(row, 4 | 8),
        };
        if !shape_suits_action || !(1..=DIRECT_BYTES).contains(&request.bytes()) {
            return Err(format!(
                "{planes} planes of {rows} rows of {row} bytes do not suit opcode {opcode}"
            ));
        }
        let data = take(request.data_words(), "its data")?;
        Ok(Decoded { request, data })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Encodes a request, and checks that it decodes to the same.
    fn encoded(action: Action, row: usize, rows: usize, offsets: &[HeapOffset]) -> Vec<u64> {
        let request = Request {
            action,
            target: Rank(3),
            plane: Plane {
                row,
                rows,
                local: row as isize,
                remote: -64,
            },
            offsets,
        };
        let mut words = vec![0; request.words()];
        request.encode(&mut words);
        assert_eq!(Request::decode(&mut &words[..]).unwrap().request, request);
        words
    }

    /// Decodes a whole message, and returns the words that it has used.
    fn read_all(message: &[u64], len: usize) -> Result<usize, String> {
        let mut requests = read_envelope(message, len)?.requests;
        let mut words = FIRST_REQUEST;
        while !requests.is_empty() {
            let Decoded { request, data } = Request::decode(&mut requests)?;
            assert!(request.bytes() <= DIRECT_BYTES && data.len() == request.data_words());
            words += request.words();
        }
        Ok(words)
    }

    #[test]
    fn damaged_messages_are_refused_or_read_within_their_length() {
        /// The damage stays within this many bytes from the start, which every message here has.
        const DAMAGED_BYTES: usize = 96;
        let swap = Update {
            swap: true,
            bytes: 8,
            operand: -5,
        };
        let add = Op::Accumulate(Scale::C64((-2.5).into()));
        let samples = [
            encoded(Action::DirectPut, 8, 1, &[64]),
            encoded(Action::Update(swap), 8, 1, &[64]),
            encoded(Action::Transfer(Op::Put), 3, 1, &[7]),
            encoded(Action::Transfer(Op::Get), 32, 3, &[512, 4096]),
            encoded(Action::Transfer(add), 32, 3, &[512, 4096]),
        ];
        // A linear congruential generator, with Knuth's constants.
        let mut state = 1_u64;
        let mut random = move || {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (state >> 33) as usize
        };
        let mut refused = 0;
        for _ in 0..200_000 {
            let envelope = [1];
            let first = &samples[random() % samples.len()];
            let second = &samples[random() % samples.len()];
            let mut message = [&envelope[..], first, second].concat();
            // Overwrite one to three bytes, and cut one message in four short.
            for _ in 0..=random() % 3 {
                let values = [0, 1, 255, random() as u8];
                let value = values[random() % values.len()];
                cast_slice_mut(&mut message)[random() % DAMAGED_BYTES] = value;
            }
            let mut len = message.len() * WORD_BYTES;
            if random() % 4 == 0 {
                len -= random() % len;
            }
            match read_all(&message, len) {
                Ok(words) => assert_eq!(words * WORD_BYTES, len),
                Err(_) => refused += 1,
            }
        }
        assert!((50_000..190_000).contains(&refused), "{refused}");
    }
}
