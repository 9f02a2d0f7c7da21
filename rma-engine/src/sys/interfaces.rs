//! This process's network interfaces.

use bytemuck::{Pod, Zeroable};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// An IPv4 address and its mask. All zeros mean none.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Subnet {
    pub address: u32,
    mask: u32,
}

impl Subnet {
    /// Whether `other` is another address in this subnet. An equal address does not count, because a
    /// container bridge has the same address on every host.
    pub fn has_neighbour(&self, other: &Subnet) -> bool {
        self.mask != 0
            && self.address != other.address
            && (self.address ^ other.address) & self.mask == 0
    }
}

/// The first `N` IPv4 addresses of the interfaces that are up, except loopback. Unused entries are zeros.
pub fn subnets<const N: usize>() -> [Subnet; N] {
    let mut found = Vec::new();
    let mut list = std::ptr::null_mut();
    // SAFETY: the list is read only between its making and its freeing, and an address of the family
    // `AF_INET` is a `sockaddr_in`, as is its mask.
    unsafe {
        if libc::getifaddrs(&mut list) == 0 {
            let number = |address: *mut libc::sockaddr| {
                u32::from_be((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr)
            };
            for entry in std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref()) {
                let is_up = entry.ifa_flags as i32 & libc::IFF_UP != 0;
                let is_loopback = entry.ifa_flags as i32 & libc::IFF_LOOPBACK != 0;
                let is_ipv4 = entry
                    .ifa_addr
                    .as_ref()
                    .is_some_and(|address| i32::from(address.sa_family) == libc::AF_INET);
                if is_up && !is_loopback && is_ipv4 && !entry.ifa_netmask.is_null() {
                    found.push(Subnet {
                        address: number(entry.ifa_addr),
                        mask: number(entry.ifa_netmask),
                    });
                }
            }
            libc::freeifaddrs(list);
        }
    }
    std::array::from_fn(|index| found.get(index).copied().unwrap_or_default())
}

/// Equal for the processes of one network namespace of one running kernel.
pub fn network_identity() -> u64 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok();
    let namespace = std::fs::read_link("/proc/self/ns/net").ok();
    BuildHasherDefault::<DefaultHasher>::default().hash_one((boot, namespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_neighbour_is_another_address_of_the_same_subnet() {
        let at = |address| Subnet {
            address,
            mask: 0xffff_ff00,
        };
        let others = [at(0x0102), at(0x0101), at(0x0202), Subnet::default()];
        assert_eq!(
            others.map(|other| at(0x0101).has_neighbour(&other)),
            [true, false, false, false]
        );
        assert!(!Subnet::default().has_neighbour(&at(1)));
    }
}
