//! The public types, and the wiring that starts and stops the layers below.

mod armci;
mod mutexes;
mod one_sided;
mod setup;
mod start;
mod thread_level;

mod allocation;

mod group;

mod parts;

pub use allocation::Allocation;
pub use group::Group;
pub use mutexes::Mutexes;
pub use parts::Runtime;
pub use setup::Setup;
pub use thread_level::wants_helper_thread;
