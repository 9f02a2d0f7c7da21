//! Installing ga-rs, and using the installed copy from outside the checkout.

mod archive;
mod cargo;
mod debian;
mod prefix;
mod profiles;
mod readme;
mod support;
