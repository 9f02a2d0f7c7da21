//! The names that applications call, as weak symbols.
//!
//! Each one jumps to the function that does the work: `ARMCI_Put` jumps to `PARMCI_Put`. So a profiler
//! can define `ARMCI_Put` itself, and call `PARMCI_Put` from there. Stable Rust can make a weak symbol
//! only in assembly.

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    ($to:expr) => {
        concat!("jmp ", $to)
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    ($to:expr) => {
        concat!("b ", $to)
    };
}
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("libarmci supports x86-64 and 64-bit Arm");

/// For each name, defines the weak symbol `$prefix` + name, which jumps to `$strong` + name.
macro_rules! weak {
    ($prefix:literal over $strong:literal: $($name:ident)*) => {
        std::arch::global_asm!(
            ".text",
            $(
                ".p2align 4",
                concat!(".weak ", $prefix, stringify!($name)),
                concat!(".type ", $prefix, stringify!($name), ", %function"),
                concat!($prefix, stringify!($name), ":"),
                jump!(concat!($strong, stringify!($name))),
            )*
        );
    };
}

// In ComEx's header, `ARMCI_INIT_HANDLE` is a macro.
#[cfg(not(comex))]
weak!("ARMCI_" over "PARMCI_": INIT_HANDLE);
#[cfg(comex)]
weak!("ARMCI_" over "PARMCI_": GroupFence Memat Memctl Memdt Memget);
weak!("MPI_" over "ga_rs_MPI_": Init);
weak!("PMPI_" over "ga_rs_PMPI_": Init);
weak!("armci_msg_" over "parmci_msg_": barrier group_barrier);
weak!("ARMCI_" over "PARMCI_":
    Absolute_id Acc AccS AccV Access_begin Access_end AllFence Barrier Cleanup Copy
    Create_mutexes Destroy_mutexes Error Fence Finalize Free Free_group Free_local Free_memdev
    Get GetS GetV GetValueDouble GetValueFloat GetValueInt GetValueLong Group_create
    Group_create_child Group_free Group_get_default Group_get_world Group_rank Group_set_default
    Group_size Init Init_args Init_mpi_comm Init_thread Init_thread_comm Initialized
    Lock Malloc Malloc_group Malloc_group_memdev Malloc_local Malloc_memdev NbAcc NbAccS NbAccV
    NbGet NbGetS NbGetV NbPut NbPutS NbPutV NbPutValueDouble NbPutValueFloat NbPutValueInt
    NbPutValueLong Put PutS PutS_flag PutV PutValueDouble PutValueFloat PutValueInt PutValueLong
    Put_flag Rmw SET_AGGREGATE_HANDLE Same_node Set_shm_limit Test UNSET_AGGREGATE_HANDLE Unlock
    Uses_shm Uses_shm_grp Wait WaitAll WaitProc
);
