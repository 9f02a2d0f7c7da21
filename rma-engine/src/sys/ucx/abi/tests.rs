//! The C compiler checks every declared constant and field against UCX's own header.

use super::{CONSTANTS, FIELDS, RequestParams, Status};
use std::io::{self, Write};
use std::process::{Command, Stdio};

pub(super) struct Constant {
    pub name: &'static str,
    pub value: i64,
}

pub(super) struct Field {
    pub structure: &'static str,
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

/// Has the C compiler assert each of `claims`. The error is what the compiler printed.
fn check_in_c(claims: &[String]) -> io::Result<()> {
    let mut source = String::from("#include <stddef.h>\n#include <ucp/api/ucp.h>\n");
    for claim in claims {
        source += &format!("_Static_assert({claim}, \"{claim}\");\n");
    }
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-x", "c", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut input = compiler.stdin.take().expect("a pipe");
    input.write_all(source.as_bytes())?;
    drop(input);
    let output = compiler.wait_with_output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    Ok(())
}

#[test]
fn the_declarations_match_the_header() {
    if let Err(error) = check_in_c(&[]) {
        let test = "the_declarations_match_the_header";
        writeln!(
            io::stderr(),
            "SKIPPED {test}: it needs cc and UCX's headers: {error}"
        )
        .unwrap();
        return;
    }
    assert!(
        check_in_c(&["UCS_OK == 1".into()]).is_err(),
        "a false claim must be refused"
    );

    let mut claims = vec![
        format!("sizeof(ucs_status_t) == {}", size_of::<Status>()),
        format!(
            "sizeof(ucp_request_param_t) <= {}",
            size_of::<RequestParams>()
        ),
    ];
    for Constant { name, value } in CONSTANTS {
        claims.push(format!("{name} == {value}"));
    }
    for Field {
        structure,
        name,
        offset,
        size,
    } in FIELDS
    {
        claims.push(format!("offsetof({structure}, {name}) == {offset}"));
        claims.push(format!("sizeof((({structure} *)0)->{name}) == {size}"));
    }
    if let Err(error) = check_in_c(&claims) {
        panic!("{error}");
    }
}
