//! How much memory the machine and this process's control groups have left.
//!
//! Mapping a memory file never detects a shortage, and touching it later kills the rank.

#![forbid(unsafe_code)]

use std::fs::read_to_string;
use std::path::Path;

/// The files of one version of control groups.
struct Version {
    mount: &'static str,
    /// Linux kills a group that passes its hard limit, and stalls a group that passes `memory.high`.
    limits: &'static [&'static str],
    usage: &'static str,
    /// The entries of `memory.stat` for cached files, which Linux gives up when memory is short.
    caches: [&'static str; 2],
}

const V1: Version = Version {
    mount: "sys/fs/cgroup/memory",
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    caches: ["total_active_file", "total_inactive_file"],
};
const V2: Version = Version {
    mount: "sys/fs/cgroup",
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    caches: ["active_file", "inactive_file"],
};

/// A limit of this size or more means that there is no limit.
const UNLIMITED: u64 = 1 << 60;

/// The size of one entry of a page table.
const ENTRY_BYTES: u64 = 8;

/// The bytes that allocations may still take, where `ranks` ranks already share `shared` bytes.
pub fn available(ranks: usize, shared: u64) -> u64 {
    available_under(Path::new("/"), ranks as u64, shared).unwrap_or(u64::MAX)
}

/// The free memory, less what page tables will need. Each peer that touches a page needs an entry of
/// page table for it, and Linux takes that memory only at the touch.
fn available_under(root: &Path, ranks: u64, shared: u64) -> Option<u64> {
    let peers = ranks - 1;
    // A peer's page tables take this fraction of the memory that they map.
    let entries_per_page = rustix::param::page_size() as u64 / ENTRY_BYTES;

    // Set aside the tables that the peers may still build for the memory that is shared already.
    let tables_built = machine_field(root, "PageTables:").unwrap_or(0);
    let tables_to_come = (shared / entries_per_page * peers).saturating_sub(tables_built);
    let left = left_under(root)?.saturating_sub(tables_to_come);

    // Set aside a sixty-fourth for the owner's own page tables, and the like.
    let left = left - left / 64;

    // The rest divides between new data and the peers' tables for them, as `entries_per_page` to `peers`.
    let new_tables = left / (entries_per_page + peers) * peers;
    Some(left - new_tables)
}

/// An entry of `/proc/meminfo`, in bytes.
fn machine_field(root: &Path, name: &str) -> Option<u64> {
    Some(field(&read_to_string(root.join("proc/meminfo")).ok()?, name)? * 1024)
}

/// The least that the machine or any of this process's control groups has left.
fn left_under(root: &Path) -> Option<u64> {
    let machine = machine_field(root, "MemAvailable:")?;
    let groups = read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        // A line reads `number:controllers:path`. Version 2 lists no controllers.
        let (_, after_number) = line.split_once(':')?;
        let (controllers, path) = after_number.split_once(':')?;
        let version = match controllers {
            "" => V2,
            _ if controllers.split(',').any(|name| name == "memory") => V1,
            _ => return None,
        };
        // A parent's limit binds too, and a container sees its own group at the top.
        let ancestors = Path::new(path.trim_start_matches('/')).ancestors();
        ancestors
            .filter_map(|group| left_in(&root.join(version.mount).join(group), &version))
            .min()
    });
    limits.chain([machine]).min()
}

/// The bytes that one control group has left, or `None` if it has no limit.
fn left_in(group: &Path, version: &Version) -> Option<u64> {
    let number = |file: &str| {
        read_to_string(group.join(file))
            .ok()?
            .trim()
            .parse::<u64>()
            .ok()
    };
    let limit = version.limits.iter().copied().filter_map(number).min();
    let limit = limit.filter(|&limit| limit < UNLIMITED)?;
    let statistics = read_to_string(group.join("memory.stat")).unwrap_or_default();
    let cached: u64 = version
        .caches
        .iter()
        .filter_map(|name| field(&statistics, name))
        .sum();
    Some((limit + cached).saturating_sub(number(version.usage)?))
}

/// The number that follows the word `name` in `text`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    let mut words = text.split_whitespace().skip_while(|&word| word != name);
    words.nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_counts() {
        let root = std::env::temp_dir().join(format!("ga-rs-cgroup-{}", std::process::id()));
        let write = |path: &str, text: &str| {
            std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            std::fs::write(root.join(path), text).unwrap();
        };
        write("proc/meminfo", "MemTotal: 90 kB\nMemAvailable:   50 kB\n");
        write("proc/self/cgroup", "4:cpu,memory:/batch\n0::/job/step\n");
        write("sys/fs/cgroup/job/step/memory.max", "max\n");
        assert_eq!(left_under(&root), Some(51200));
        write("sys/fs/cgroup/job/memory.max", "9000\n");
        write("sys/fs/cgroup/job/memory.current", "5000\n");
        write(
            "sys/fs/cgroup/job/memory.stat",
            "shmem 7\ninactive_file 300\nactive_file 20\n",
        );
        assert_eq!(left_under(&root), Some(4320));
        write("sys/fs/cgroup/job/memory.high", "8000\n");
        assert_eq!(left_under(&root), Some(3320));
        write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
        write("sys/fs/cgroup/memory/memory.usage_in_bytes", "400\n");
        assert_eq!(left_under(&root), Some(600));

        // With pages of 4 KiB, the page tables of 128 peers take a quarter of what they touch.
        write("proc/self/cgroup", "");
        write(
            "proc/meminfo",
            "MemAvailable: 40960 kB\nPageTables: 1024 kB\n",
        );
        let peers = rustix::param::page_size() as u64 / 32;
        assert_eq!(available_under(&root, 1, 0), Some(40320 << 10));
        assert_eq!(available_under(&root, peers + 1, 0), Some(32256 << 10));
        assert_eq!(
            available_under(&root, peers + 1, 84 << 20),
            Some(16128 << 10)
        );
        std::fs::remove_dir_all(&root).unwrap();
    }
}
