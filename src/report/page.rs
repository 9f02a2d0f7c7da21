//! The page. Every name from the profile passes through [`escape`].

use super::findings::Finding;
use super::totals::{Sum, SumPerAccess, Totals, share};
use super::{charts, traffic_map};
use crate::text::{self, RanksWith, plural};
use rma_engine::profile_format::{Profile, Rank};

/// More hosts than this are folded away.
const HOSTS_SHOWN: usize = 16;

/// Makes any text safe inside an element or a quoted attribute.
fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(&text::printable(text)).into_owned()
}

/// `bdi` keeps a right-to-left name from reordering the text around it.
fn name(name: &str) -> String {
    format!("<bdi>{}</bdi>", escape(name))
}

fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: String = rows
        .map(|row| format!("<tr><td>{}</td></tr>\n", row.join("</td><td>")))
        .collect();
    format!(
        "<div class=\"table\"><table>\n<tr><th>{}</th></tr>\n{rows}</table></div>\n",
        heads.join("</th><th>")
    )
}

fn operations(totals: &Totals) -> String {
    let mut operations: Vec<_> = totals.operations.iter().collect();
    operations.sort_by(|(_, one), (_, other)| other.seconds.total_cmp(&one.seconds));
    let row = |(operation, sum): (&&str, &Sum)| {
        [
            name(operation),
            text::exact(sum.calls),
            text::exact(sum.bytes),
            text::seconds(sum.seconds),
            totals.of_the_time(sum.seconds),
            text::seconds(share(sum.seconds, sum.calls as f64)),
        ]
    };
    let heads = [
        "Operation",
        "Calls",
        "Bytes",
        "Time, all ranks",
        "Of the run",
        "Per call",
    ];
    table(heads, operations.into_iter().map(row))
}

fn hosts(profile: &Profile, totals: &Totals) -> String {
    let row = |host: &RanksWith<&str>| {
        let ranks = || host.ranks.iter().map(|&rank| &profile.ranks[rank]);
        let waiting_seconds = ranks().map(|rank| rank.waiting_seconds).sum();
        let seconds = ranks().map(|rank| rank.seconds).sum();
        let global_bytes = ranks().map(|rank| rank.peak_global_bytes as f64).sum();
        let resident_bytes = ranks().map(|rank| rank.peak_resident_bytes as f64);
        [
            name(host.value),
            text::ranks(&host.ranks),
            text::percent(share(waiting_seconds, seconds)),
            text::bytes(global_bytes),
            text::bytes(resident_bytes.fold(0.0, f64::max)),
        ]
    };
    let heads = [
        "Host",
        "Ranks",
        "Waiting",
        "Global memory, sum of peaks",
        "Resident, largest rank",
    ];
    let table = table(heads, totals.hosts.iter().map(row));
    let count = totals.hosts.len();
    if count <= HOSTS_SHOWN {
        return table;
    }
    format!(
        "<details><summary>{}</summary>\n{table}</details>\n",
        plural(count, "host")
    )
}

fn traffic(profile: &Profile, totals: &Totals) -> String {
    if totals.traffic.calls == 0 {
        return "<p>No rank accessed global memory through the library.</p>\n".into();
    }
    let all_bytes = |sums: &SumPerAccess| sums.iter().map(|sum| sum.bytes as f64).sum();
    let received: Vec<f64> = totals.received.iter().map(all_bytes).collect();
    format!(
        "<p>Puts, gets, accumulates and read-modify-writes. A dark column is a rank that many others use.</p>\n\
         <div class=\"pictures\">{}{}</div>\n{}",
        traffic_map::draw("Bytes", profile, |traffic| traffic.bytes, text::bytes),
        traffic_map::draw("Calls", profile, |traffic| traffic.calls, text::count),
        charts::by_rank(
            "Bytes accessed in each rank's memory",
            &received,
            text::bytes
        )
    )
}

fn sizes(totals: &Totals) -> String {
    if totals.sizes.is_empty() {
        return "<p>There were no puts, gets or accumulates.</p>\n".into();
    }
    format!(
        "<div class=\"pictures\">{}{}</div>\n",
        charts::by_size("Calls", totals, |sum| sum.calls as f64, text::count),
        charts::by_size("Time, all ranks", totals, |sum| sum.seconds, text::seconds)
    )
}

pub fn page(profile: &Profile, totals: &Totals, findings: &[Finding]) -> String {
    let each = |value: fn(&Rank) -> f64| profile.ranks.iter().map(value).collect::<Vec<_>>();
    let item = |finding: &Finding| {
        format!(
            "<li><strong>{}</strong> {}</li>\n",
            escape(&finding.fact),
            escape(finding.advice)
        )
    };
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}: ga-rs profile</title>
<style>
{style}</style>
</head>
<body>
<h1>Profile of {program}</h1>
<p>{ranks} on {host_count} for {seconds}, by the {route} route of ga-rs.</p>
<h2>Findings</h2>
<ul>
{findings}</ul>
<h2>Traffic</h2>
{traffic}<h2>Waiting</h2>
{waiting}<h2>Sizes</h2>
{sizes}<h2>Operations</h2>
{operations}<p>Calls and bytes are exact. The time of very short calls is estimated from samples.</p>
<h2>Memory and hosts</h2>
{memory}{hosts}</body>
</html>
"#,
        title = escape(&profile.program),
        style = include_str!("page.css"),
        program = name(&profile.program),
        ranks = plural(profile.ranks.len(), "rank"),
        host_count = plural(totals.hosts.len(), "host"),
        seconds = text::seconds(each(|rank| rank.seconds).into_iter().fold(0.0, f64::max)),
        route = name(&profile.route),
        findings = findings.iter().map(item).collect::<String>(),
        traffic = traffic(profile, totals),
        waiting = charts::by_rank(
            "Time in waits, fences, locks, barriers and collectives",
            &each(|rank| rank.waiting_seconds),
            text::seconds
        ),
        sizes = sizes(totals),
        operations = operations(totals),
        memory = charts::by_rank(
            "Peak global memory",
            &each(|rank| rank.peak_global_bytes as f64),
            text::bytes
        ),
        hosts = hosts(profile, totals),
    )
}
