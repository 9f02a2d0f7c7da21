//! `ga-rs completions`.

use crate::support::GA_RS;
use std::process::Command;

#[test]
fn bash_completes_an_option() {
    let script = r#"source <("$0" completions bash)
        function=$(complete -p ga-rs | grep -oP -- '-F \K\S+')
        COMP_WORDS=(ga-rs report --ou) COMP_CWORD=2
        $function ga-rs --ou report
        echo "${COMPREPLY[@]}""#;
    assert_eq!(
        harness::run_tool(Command::new("bash").args(["-c", script, GA_RS])),
        "--output\n"
    );
}
