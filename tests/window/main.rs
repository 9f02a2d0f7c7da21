//! `rma-window` on several ranks.

mod raw;
