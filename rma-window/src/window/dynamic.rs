//! Attaching memory to a dynamic window.

use super::{Memory, View};
use crate::error::{Error, Rejected, Result, call};
use crate::{Element, Flavor};
use mpi::{Address, ffi};
use std::ptr::NonNull;
use std::rc::Rc;

/// Memory attached to a dynamic window. Nothing on it is collective.
///
/// The window shares the ownership. If this is dropped, the memory stays attached until the window
/// is freed.
pub struct Region<T> {
    memory: Rc<Vec<T>>,
    base: NonNull<T>,
    address: Address,
}

impl<T> Region<T> {
    /// What a peer gives to [`Target::address`](crate::Target::address). Not collective.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Loads and stores on the region. Not collective.
    pub fn memory(&self) -> Memory<'_, T> {
        // SAFETY: `self` keeps the vector, and only `detach`, which consumes it, gives that out.
        unsafe { Memory::new(self.base, self.memory.len(), None) }
    }
}

impl<T> std::fmt::Debug for Region<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let len = self.memory.len();
        write!(formatter, "Region({len} elements at {:#x})", self.address)
    }
}

impl<T: Element> View<T> {
    /// Exposes `memory`, which is not empty, in a dynamic window. Not collective.
    ///
    /// An MPI may limit the number of regions, and then fails with [`Error::Attach`].
    pub fn attach(&self, mut memory: Vec<T>) -> Result<Region<T>, Rejected<T>> {
        let base = NonNull::new(memory.as_mut_ptr()).unwrap_or(NonNull::dangling());
        match self.expose(base, memory.len() * size_of::<T>()) {
            Err(error) => Err(Rejected { error, memory }),
            Ok(address) => {
                let memory = Rc::new(memory);
                self.attached
                    .borrow_mut()
                    .insert(base.addr().get(), memory.clone());
                Ok(Region {
                    memory,
                    base,
                    address,
                })
            }
        }
    }

    /// Takes a region out of the window, and returns its memory. Not collective.
    ///
    /// Every operation on the region must be complete. That is part of the promise made with
    /// [`Target::address`](crate::Target::address). On failure the region stays with its window.
    pub fn detach(&self, region: Region<T>) -> Result<Vec<T>> {
        let _hold = self.handles.hold()?;
        let key = region.base.addr().get();
        if !self.attached.borrow().contains_key(&key) {
            let text = "the region belongs to another window";
            return Err(Error::of_class(ffi::MPI_ERR_RMA_ATTACH, text));
        }
        // SAFETY: the window is live, and the region is attached to it.
        unsafe { call!(MPI_Win_detach(self.raw.handle, region.base.as_ptr().cast()))? };
        self.attached.borrow_mut().remove(&key);
        Ok(Rc::unwrap_or_clone(region.memory))
    }

    /// Attaches the memory in MPI, and returns the address by which peers name it.
    fn expose(&self, base: NonNull<T>, bytes: usize) -> Result<Address> {
        let _hold = self.handles.hold()?;
        if self.flavor != Flavor::Dynamic {
            let text = format!(
                "attach needs a dynamic window, and this is {:?}",
                self.flavor
            );
            return Err(Error::of_class(ffi::MPI_ERR_RMA_FLAVOR, text));
        }
        if bytes == 0 {
            return Err(Error::of_class(
                ffi::MPI_ERR_RMA_ATTACH,
                "the region is empty",
            ));
        }
        self.bugs.check_attach(self.attached.borrow().len())?;
        let base = base.as_ptr().cast();
        let mut address = 0;
        // SAFETY: the window is live, and `attach` makes it an owner of the memory.
        unsafe {
            call!(MPI_Get_address(base, &mut address))?;
            call!(MPI_Win_attach(self.raw.handle, base, bytes as Address))?;
        }
        Ok(address)
    }
}
