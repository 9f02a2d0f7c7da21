//! The report in Chromium. Each page's screenshot is left beside it, to be looked at.

use crate::report::{MARKUP, VERSION_1, large_profile, page, profile_with_markup, report};
use crate::support::folder;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

fn chromium(folder: &Path, task: &str, page: &str) -> String {
    let flags = "120 chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                 --disable-background-networking --disable-component-update --user-data-dir=browser --window-size=1040,2600";
    let as_root = fs::metadata(folder).unwrap().uid() == 0;
    let mut command = Command::new("timeout");
    command
        .args(flags.split(' '))
        .args(as_root.then_some("--no-sandbox"));
    harness::run_tool(command.arg(task).arg(folder.join(page)).current_dir(folder))
}

#[test]
#[ignore = "needs Chromium"]
fn pages_are_legible_and_inert() {
    let folder = folder();
    for (name, profile, heading) in [
        ("sample", VERSION_1.into(), "sample"),
        ("markup", profile_with_markup(), MARKUP),
        ("1024", large_profile(1024), "large"),
        ("1001", large_profile(1001), "large"),
    ] {
        report(&folder, profile, &[]).assert_exit(0);
        chromium(&folder, &format!("--screenshot={name}.png"), "run.html");
        // The page's security policy is removed, so that the browser runs the probe. A script
        // hidden in a name would then run too, if the report failed to escape the name.
        let open = page(&folder).replace("Content-Security-Policy", "none");
        fs::write(
            folder.join("probed.html"),
            format!("{open}<script>{}</script>", include_str!("probe.js")),
        )
        .unwrap();
        let document = chromium(&folder, "--dump-dom", "probed.html");
        let seen: Value = serde_json::from_str(document.split("@@").nth(1).unwrap()).unwrap();
        let heading = format!("Profile of {heading}");
        assert_eq!(
            seen,
            json!({"heading": heading, "pictures": 7, "faults": []}),
            "{name}"
        );
    }
}
