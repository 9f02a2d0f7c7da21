//! The addresses that machine code refers to, on x86-64 and on 64-bit Arm.

#![forbid(unsafe_code)]

use super::image::Code;
use iced_x86::{Decoder, DecoderOptions, OpKind};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    /// The code of an executable that is not position-independent also holds absolute addresses.
    X86 {
        has_absolute_addresses: bool,
    },
    Arm,
}

/// The instruction at `from` calls, jumps to, reads, writes or computes the address `to`.
#[derive(Debug, PartialEq, Eq)]
pub struct Reference {
    pub from: u64,
    pub to: u64,
}

impl Machine {
    /// The bytes that a jump to a nearby page takes.
    pub fn jump_bytes(self) -> u64 {
        match self {
            Machine::X86 { .. } => 5,
            Machine::Arm => 4,
        }
    }

    /// Where a stub of the procedure linkage table may start, if its instruction at `address` reads the
    /// global offset table. A stub may begin with a four-byte mark for indirect branches.
    pub fn stub_starts(self, address: u64) -> [u64; 2] {
        let start = match self {
            Machine::X86 { .. } => address,
            Machine::Arm => address - 4,
        };
        [start, start - 4]
    }

    /// `code` starts at an instruction.
    pub fn references(self, code: Code) -> Vec<Reference> {
        match self {
            Machine::X86 {
                has_absolute_addresses,
            } => x86_references(code, has_absolute_addresses),
            Machine::Arm => arm_references(code),
        }
    }

    /// The places in `code` that may refer to one of `targets`, which ascend and do not overlap. It misses
    /// no place. Decoding all of NWChem would delay each start by half a second, and this takes a tenth of that.
    pub fn suspects(self, code: Code, targets: &[Range<u64>]) -> Vec<u64> {
        let Machine::X86 {
            has_absolute_addresses,
        } = self
        else {
            let references = arm_references(code).into_iter();
            let suspects = references.filter(|reference| reaches(targets, reference.to, 0));
            return suspects.map(|reference| reference.from).collect();
        };
        // Any four bytes may be a displacement. It counts from the end of its instruction, which
        // may have up to four more bytes.
        const BLOCK: usize = 1024;
        let clusters = clusters(targets);
        let mut suspects = Vec::new();
        for start in (0..code.bytes.len()).step_by(BLOCK) {
            let block = &code.bytes[start..code.bytes.len().min(start + BLOCK + 3)];
            let address = code.address + start as u64;
            if !has_absolute_addresses
                && !clusters
                    .iter()
                    .any(|cluster| may_reach(block, address, cluster))
            {
                continue;
            }
            for (place, bytes) in (address..).zip(block.windows(4)) {
                let value = i32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
                let is_among =
                    |to, slack| reaches(&clusters, to, slack) && reaches(targets, to, slack);
                if is_among((place + 4).wrapping_add_signed(value.into()), 4)
                    || has_absolute_addresses && is_among(value.cast_unsigned().into(), 0)
                {
                    suspects.push(place);
                }
            }
        }
        suspects
    }
}

/// Whether one of `ranges` holds an address from `first` to `first + slack`.
fn reaches(ranges: &[Range<u64>], first: u64, slack: u64) -> bool {
    let next = ranges.partition_point(|range| range.end <= first);
    ranges
        .get(next)
        .is_some_and(|range| range.start <= first + slack)
}

/// A few ranges that cover all of `targets`.
fn clusters(targets: &[Range<u64>]) -> Vec<Range<u64>> {
    const LARGEST_GAP: u64 = 64 << 10;
    let groups = targets.chunk_by(|one, next| next.start.saturating_sub(one.end) <= LARGEST_GAP);
    groups
        .map(|group| group[0].start..group[group.len() - 1].end)
        .collect()
}

/// Whether some four bytes of `block`, as a displacement, lead into `cluster`. The loop has no
/// branch, so that the compiler can use vector instructions.
fn may_reach(block: &[u8], address: u64, cluster: &Range<u64>) -> bool {
    let width = (cluster.end - cluster.start) as u32 + 4;
    (0..block.len().min(4)).any(|phase| {
        let mut distance = (address + phase as u64 + 8).wrapping_sub(cluster.start) as u32;
        let mut is_inside = 0;
        for bytes in block[phase..].as_chunks::<4>().0 {
            is_inside |= u32::from(u32::from_le_bytes(*bytes).wrapping_add(distance) < width);
            distance = distance.wrapping_add(4);
        }
        is_inside != 0
    })
}

fn x86_references(code: Code, has_absolute_addresses: bool) -> Vec<Reference> {
    let mut references = Vec::new();
    for instruction in Decoder::with_ip(64, code.bytes, code.address, DecoderOptions::NONE) {
        for operand in 0..instruction.op_count() {
            let to = match instruction.op_kind(operand) {
                OpKind::NearBranch64 => instruction.near_branch64(),
                OpKind::Memory
                    if instruction.is_ip_rel_memory_operand() || has_absolute_addresses =>
                {
                    instruction.memory_displacement64()
                }
                // Only a move counts. Other numbers, such as masks, equal an address by chance.
                OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64
                    if has_absolute_addresses
                        && instruction.mnemonic() == iced_x86::Mnemonic::Mov =>
                {
                    instruction.immediate(operand)
                }
                _ => continue,
            };
            references.push(Reference {
                from: instruction.ip(),
                to,
            });
        }
    }
    references
}

/// Arm builds an address in two steps: ADRP puts a page in a register, and an addition, a load or a
/// store adds the rest. The encodings are those of the Arm Architecture Reference Manual, C4.1.
fn arm_references(code: Code) -> Vec<Reference> {
    let mut references = Vec::new();
    let mut registers: [Option<u64>; 32] = [None; 32];
    for (from, bytes) in code
        .addresses()
        .step_by(4)
        .zip(code.bytes.as_chunks::<4>().0)
    {
        let word = u32::from_le_bytes(*bytes);
        let field = |lowest: u32, width: u32| u64::from(word >> lowest & ((1 << width) - 1));
        let signed = |value: u64, width: u32| (value << (64 - width)).cast_signed() >> (64 - width);
        let destination = field(0, 5) as usize;
        let base = registers[field(5, 5) as usize];
        let is_vector = field(26, 1) == 1;

        let is_branch = word & 0x7c00_0000 == 0x1400_0000;
        let is_adr = word & 0x9f00_0000 == 0x1000_0000;
        let is_adrp = word & 0x9f00_0000 == 0x9000_0000;
        let is_add = word & 0xffc0_0000 == 0x9100_0000;
        let is_load_or_store = word & 0x3b00_0000 == 0x3900_0000;
        let distance = signed(field(5, 19) << 2 | field(29, 2), 21);
        let to = if is_branch {
            Some(from.wrapping_add_signed(4 * signed(field(0, 26), 26)))
        } else if is_adr {
            Some(from.wrapping_add_signed(distance))
        } else if is_add {
            base.map(|base| base.wrapping_add(field(10, 12)))
        } else if is_load_or_store {
            let is_sixteen_bytes = is_vector && field(23, 1) == 1;
            let scale = if is_sixteen_bytes { 4 } else { field(30, 2) };
            base.map(|base| base.wrapping_add(field(10, 12) << scale))
        } else {
            None
        };
        references.extend(to.map(|to| Reference { from, to }));

        let is_store = is_load_or_store && field(22, 2) == 0;
        if is_adrp {
            registers[destination] = Some((from & !0xfff).wrapping_add_signed(distance << 12));
        } else if is_adr || is_add {
            registers[destination] = to;
        } else if !is_vector && !is_store {
            // Branches have the vector bit too. Nearly every other instruction overwrites this register.
            registers[destination] = None;
        }
    }
    references
}

#[cfg(test)]
mod tests {
    use super::*;

    fn targets(machine: Machine, address: u64, bytes: Vec<u8>) -> Vec<u64> {
        let code = Code {
            address,
            bytes: bytes.leak(),
        };
        let references = machine.references(code);
        for reference in &references {
            let target = reference.to..reference.to + 1;
            assert!(
                !machine.suspects(code, &[target]).is_empty(),
                "{reference:x?}"
            );
        }
        references.iter().map(|reference| reference.to).collect()
    }

    #[test]
    fn x86_calls_and_variables_are_found_at_any_alignment() {
        for padding in (0..8).chain(1010..1030) {
            let mut bytes = vec![0x90; padding];
            bytes.extend([0xe8, 0x00, 0xff, 0xff, 0xff]); // call .+5-0x100
            bytes.extend([0xc7, 0x05, 0x00, 0x00, 0x10, 0x00, 7, 0, 0, 0]); // movl $7, 0x100000(%rip)
            let machine = Machine::X86 {
                has_absolute_addresses: false,
            };
            let found = targets(machine, 0x5000 - padding as u64, bytes);
            assert_eq!(found, [0x4f05, 0x10500f]);
        }
    }

    #[test]
    fn x86_numbers_are_addresses_only_in_code_at_a_fixed_place() {
        let bytes = vec![0xbf, 0x40, 0x40, 0x40, 0x00]; // mov $0x404040, %edi
        for (has_absolute_addresses, expected) in [(true, &[0x404040][..]), (false, &[])] {
            let machine = Machine::X86 {
                has_absolute_addresses,
            };
            assert_eq!(targets(machine, 0x401000, bytes.clone()), expected);
        }
    }

    #[test]
    fn arm_pages_are_joined_to_their_offsets() {
        let words: [u32; 8] = [
            0x97ff_fffe, // bl .-8
            0xb000_0081, // adrp x1, .+0x11000
            0xb940_2420, // ldr w0, [x1, #36]
            0x3dc0_0821, // ldr q1, [x1, #32]
            0x9101_0021, // add x1, x1, #0x40
            0xf900_0420, // str x0, [x1, #8]
            0xaa02_03e1, // mov x1, x2
            0xf940_0020, // ldr x0, [x1]
        ];
        let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let found = targets(Machine::Arm, 0x1010, bytes);
        assert_eq!(found, [0x1008, 0x12024, 0x12020, 0x12040, 0x12048]);
    }
}
