//! The committed headers are those that cbindgen writes now. `make headers` rewrites them.

use std::fs;
use std::path::Path;

#[test]
fn headers_are_fresh() {
    for name in ["armci.h", "message.h", "armcix.h"] {
        let fresh = fs::read_to_string(Path::new(env!("OUT_DIR")).join(name)).unwrap();
        let committed = harness::root().join("include").join(name);
        if std::env::var_os("UPDATE_HEADERS").is_some() {
            fs::write(&committed, &fresh).unwrap();
        }
        assert!(
            fs::read_to_string(committed).unwrap() == fresh,
            "include/{name} is stale: run `make headers`"
        );
    }
}
