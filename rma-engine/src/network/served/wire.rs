//! The format of a request: a header, the places of its planes, and any data.
//!
//! It is private to one job, whose ranks all have one byte order and one build of the engine.

#![forbid(unsafe_code)]

use super::{DIRECT_PART, PACKED_PART};
use crate::memory::Place;
use crate::shape::Plane;
use crate::transfer::Update;
use crate::{Op, Rank, Scale};
use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Does nothing, so its reply shows that all before it have been applied.
    Confirm,
    Transfer(Op),
    /// A put of one row, whose data follow in a message of their own.
    DirectPut,
    Update(Update),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request<'a> {
    pub action: Action,
    /// Gets and updates are always answered. This asks for an empty reply to the others.
    pub confirm: bool,
    pub target: Rank,
    /// With the data, which are packed, as its local side.
    pub plane: Plane,
    pub places: &'a [Place],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    opcode: u16,
    confirm: u16,
    target: u32,
    row: u32,
    rows: u32,
    planes: u64,
    stride: i64,
    operand: [u8; 16],
}

const HEADER_WORDS: usize = size_of::<Header>() / 8;

/// No request is longer.
pub const LONGEST: usize = size_of::<Header>() + PACKED_PART + 8;

impl Action {
    fn encode(self) -> (u16, [u8; 16]) {
        fn padded(value: impl Pod) -> [u8; 16] {
            let mut bytes = [0; 16];
            bytes[..size_of_val(&value)].copy_from_slice(bytes_of(&value));
            bytes
        }
        match self {
            Action::Confirm => (1, [0; 16]),
            Action::Transfer(Op::Put) => (2, [0; 16]),
            Action::Transfer(Op::Get) => (3, [0; 16]),
            Action::DirectPut => (4, [0; 16]),
            Action::Update(update) => (5 + u16::from(update.swap), padded(update.operand)),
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
            1 => Action::Confirm,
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
    /// The bytes that the operation moves.
    pub fn bytes(&self) -> usize {
        self.plane
            .row
            .saturating_mul(self.plane.rows)
            .saturating_mul(self.places.len())
    }

    /// Where the data start in the message.
    pub fn data_offset(&self) -> usize {
        (HEADER_WORDS + self.places.len()) * 8
    }

    /// The length of the message.
    pub fn len(&self) -> usize {
        let carries_data = matches!(self.action, Action::Transfer(Op::Put | Op::Accumulate(_)));
        self.data_offset() + if carries_data { self.bytes() } else { 0 }
    }

    /// Writes all but the data.
    pub fn encode(&self, message: &mut [u64]) {
        let (
            (opcode, operand),
            Plane {
                row, rows, remote, ..
            },
        ) = (self.action.encode(), self.plane);
        let (confirm, target, planes) =
            (self.confirm.into(), self.target.0, self.places.len() as u64);
        let header = Header {
            opcode,
            confirm,
            target,
            row: row as u32,
            rows: rows as u32,
            planes,
            stride: remote as i64,
            operand,
        };
        cast_slice_mut(&mut message[..HEADER_WORDS]).copy_from_slice(bytes_of(&header));
        message[HEADER_WORDS..][..self.places.len()].copy_from_slice(self.places);
    }

    /// Reads a message of `len` bytes, and checks all that can be checked without the target's memory.
    pub fn decode(message: &'a [u64], len: usize) -> Result<Request<'a>, String> {
        let split = message
            .get(..len / 8)
            .and_then(|words| words.split_at_checked(HEADER_WORDS));
        let (header, rest) =
            split.ok_or_else(|| format!("{len} bytes are too few for a header"))?;
        let header: Header = pod_read_unaligned(cast_slice(header));
        let Header {
            opcode,
            row,
            rows,
            planes,
            ..
        } = header;
        let action = Action::decode(&header).ok_or_else(|| format!("unknown opcode {opcode}"))?;
        let places = rest
            .get(..planes as usize)
            .ok_or_else(|| format!("{planes} places do not fit {len} bytes"))?;
        let plane = Plane {
            row: row as usize,
            rows: rows as usize,
            local: row as isize,
            remote: header.stride as isize,
        };
        let request = Request {
            action,
            confirm: header.confirm != 0,
            target: Rank(header.target),
            plane,
            places,
        };
        let fits = (1..=DIRECT_PART).contains(&request.bytes());
        let sound = match action {
            Action::Confirm => planes == 0,
            Action::Transfer(Op::Accumulate(scale)) => {
                fits && plane.row.is_multiple_of(scale.element_bytes())
            }
            Action::Transfer(_) => fits,
            Action::DirectPut => fits && (rows, planes) == (1, 1),
            Action::Update(_) => matches!((row, rows, planes), (4 | 8, 1, 1)),
        };
        if !sound || request.len() != len {
            return Err(format!(
                "{planes} planes of {rows} rows of {row} bytes do not suit opcode {opcode} in {len} bytes"
            ));
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(action: Action, plane: Plane, places: &[Place]) -> (Vec<u64>, usize) {
        let request = Request {
            action,
            confirm: true,
            target: Rank(3),
            plane,
            places,
        };
        let mut message = vec![0; request.len().div_ceil(8)];
        request.encode(&mut message);
        assert_eq!(Request::decode(&message, request.len()), Ok(request));
        (message, request.len())
    }

    #[test]
    fn damaged_requests_are_refused_or_stay_within_their_message() {
        let (row, plane) = (
            Plane {
                row: 8,
                rows: 1,
                local: 8,
                remote: 0,
            },
            Plane {
                row: 32,
                rows: 3,
                local: 32,
                remote: -64,
            },
        );
        let samples = [
            encoded(Action::Confirm, row, &[]),
            encoded(Action::DirectPut, row, &[64]),
            encoded(
                Action::Update(Update {
                    swap: true,
                    bytes: 8,
                    operand: -5,
                }),
                row,
                &[64],
            ),
            encoded(Action::Transfer(Op::Get), plane, &[512, 4096]),
            encoded(
                Action::Transfer(Op::Accumulate(Scale::C64((-2.5).into()))),
                plane,
                &[512, 4096],
            ),
        ];
        let (mut state, mut refused) = (1_u64, 0);
        let mut random = move || {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (state >> 33) as usize
        };
        for round in 0..200_000 {
            let (mut message, mut len) = samples[round % samples.len()].clone();
            for _ in 0..=random() % 3 {
                cast_slice_mut(&mut message)[random() % 32] =
                    [0, 1, 255, random() as u8][random() % 4];
            }
            len -= if random() % 4 == 0 { random() % len } else { 0 };
            match Request::decode(&message, len) {
                Ok(request) => assert!(request.len() == len && request.bytes() <= DIRECT_PART),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 50_000);
    }
}
