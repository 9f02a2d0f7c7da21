//! The crate's examples, which check their own results.

use harness::{Job, on_ranks};

macro_rules! examples {
    ($($name:ident = $path:literal;)*) => {$(
        #[path = $path]
        mod $name;

        #[test]
        fn $name() {
            let jobs = [Job::ranks(3), Job::hosts("ABAB").with_tcp_windows()];
            on_ranks(jobs, || $name::main().unwrap());
        }
    )*};
}

examples! {
    counter = "../../rma-window/examples/counter.rs";
    halo = "../../rma-window/examples/halo.rs";
    linked_list = "../../rma-window/examples/linked_list.rs";
    pipeline = "../../rma-window/examples/pipeline.rs";
}
