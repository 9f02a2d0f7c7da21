//! The addresses that 64-bit Arm code refers to.
//!
//! Arm builds an address in two steps. ADRP puts the address of a page in a register, and then an
//! addition, a load or a store adds the offset within the page. The encodings are those of the Arm
//! Architecture Reference Manual, C4.1.

use super::{Reference, overlaps};
use crate::program::image::Code;
use std::ops::Range;

pub const INSTRUCTION_BYTES: usize = 4;
/// ADRP counts in pages of 4 KiB.
const PAGE_BITS: u32 = 12;

enum Kind {
    /// B or BL.
    Branch,
    /// Puts a nearby address in a register.
    Adr,
    /// Puts the address of a page in a register.
    Adrp,
    /// A 64-bit ADD of an immediate that is not shifted.
    Add,
    /// A load or a store with an unsigned offset.
    LoadOrStore,
    Other,
}

#[derive(Clone, Copy)]
struct Instruction {
    word: u32,
}

impl Instruction {
    fn kind(self) -> Kind {
        let has_bits = |mask: u32, bits: u32| self.word & mask == bits;
        if has_bits(0x7c00_0000, 0x1400_0000) {
            Kind::Branch
        } else if has_bits(0x9f00_0000, 0x1000_0000) {
            Kind::Adr
        } else if has_bits(0x9f00_0000, 0x9000_0000) {
            Kind::Adrp
        } else if has_bits(0xffc0_0000, 0x9100_0000) {
            Kind::Add
        } else if has_bits(0x3b00_0000, 0x3900_0000) {
            Kind::LoadOrStore
        } else {
            Kind::Other
        }
    }

    /// The `width` bits from bit number `lowest` up.
    fn field(self, lowest: u32, width: u32) -> u64 {
        u64::from((self.word >> lowest) & ((1 << width) - 1))
    }

    fn destination_register(self) -> usize {
        self.field(0, 5) as usize
    }

    fn base_register(self) -> usize {
        self.field(5, 5) as usize
    }

    /// In a load or a store, this bit says that the data are in a vector register.
    fn has_vector_bit(self) -> bool {
        self.field(26, 1) == 1
    }

    /// Whether a [`Kind::LoadOrStore`] of an integer register is a store.
    fn is_store(self) -> bool {
        self.field(22, 2) == 0
    }

    /// How many bytes a branch goes.
    fn branch_distance(self) -> i64 {
        INSTRUCTION_BYTES as i64 * sign_extend(self.field(0, 26), 26)
    }

    /// In bytes for ADR, and in pages for ADRP.
    fn adr_distance(self) -> i64 {
        let high_bits = self.field(5, 19);
        let low_bits = self.field(29, 2);
        sign_extend((high_bits << 2) | low_bits, 21)
    }

    /// The constant of an addition, a load or a store.
    fn immediate(self) -> u64 {
        self.field(10, 12)
    }

    /// The offset in bytes of a load or a store, whose immediate counts in units of the size of the data.
    fn data_offset(self) -> u64 {
        let is_sixteen_bytes = self.has_vector_bit() && self.field(23, 1) == 1;
        let log2_of_size = if is_sixteen_bytes {
            4
        } else {
            self.field(30, 2)
        };
        self.immediate() << log2_of_size
    }
}

/// Reads the lowest `width` bits of `value` as a signed number.
fn sign_extend(value: u64, width: u32) -> i64 {
    (value << (64 - width)).cast_signed() >> (64 - width)
}

pub fn references(code: Code) -> Vec<Reference> {
    let mut references = Vec::new();
    // The address that each integer register holds, where that is known.
    let mut registers: [Option<u64>; 32] = [None; 32];
    let (words, _) = code.bytes.as_chunks::<INSTRUCTION_BYTES>();
    for (from, bytes) in code.addresses().step_by(INSTRUCTION_BYTES).zip(words) {
        let instruction = Instruction {
            word: u32::from_le_bytes(*bytes),
        };
        let kind = instruction.kind();
        let base = registers[instruction.base_register()];
        let to = match kind {
            Kind::Branch => Some(from.wrapping_add_signed(instruction.branch_distance())),
            Kind::Adr => Some(from.wrapping_add_signed(instruction.adr_distance())),
            Kind::Add => base.map(|base| base.wrapping_add(instruction.immediate())),
            Kind::LoadOrStore => base.map(|base| base.wrapping_add(instruction.data_offset())),
            Kind::Adrp | Kind::Other => None,
        };
        if let Some(to) = to {
            references.push(Reference { from, to });
        }

        let destination = &mut registers[instruction.destination_register()];
        match kind {
            Kind::Adrp => {
                let own_page = (from >> PAGE_BITS) << PAGE_BITS;
                let distance = instruction.adr_distance() << PAGE_BITS;
                *destination = Some(own_page.wrapping_add_signed(distance));
            }
            Kind::Adr | Kind::Add => *destination = to,
            // Stores, vector instructions and branches leave the integer register alone. Branches
            // have the vector bit too.
            Kind::LoadOrStore if instruction.is_store() => (),
            _ if instruction.has_vector_bit() => (),
            // Nearly every other instruction overwrites the register.
            _ => *destination = None,
        }
    }
    references
}

/// The addresses of the instructions in `code` that refer to one of `targets`.
pub fn suspects(code: Code, targets: &[Range<u64>]) -> Vec<u64> {
    references(code)
        .into_iter()
        .filter(|reference| overlaps(targets, reference.to, 0))
        .map(|reference| reference.from)
        .collect()
}
