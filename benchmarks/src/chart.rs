//! The tables as one SVG picture: how many times longer each contender takes than the first.

use crate::results::Table;

const LABELS: f64 = 150.0;
const PANEL: f64 = 470.0;
const TOP: f64 = 70.0;
const LINE: f64 = 15.0;
const COLOURS: [&str; 6] = [
    "#d55e00", "#e69f00", "#0072b2", "#009e73", "#cc79a7", "#000",
];

/// The axis is logarithmic, and ratios past its ends are drawn at them.
const LEAST: f64 = 0.1;
const MOST: f64 = 1000.0;

fn x_of(ratio: f64) -> f64 {
    let share = (ratio.clamp(LEAST, MOST) / LEAST).ln() / (MOST / LEAST).ln();
    LABELS + share * (PANEL - LABELS - 25.0)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y}' text-anchor='{anchor}'>{words}</text>\n")
}

fn line([x1, y1]: [f64; 2], [x2, y2]: [f64; 2], colour: &str) -> String {
    format!("<path d='M{x1:.1} {y1}L{x2:.1} {y2}' stroke='{colour}'/>\n")
}

/// One table, and its height. `palette` lists the contenders of all tables.
fn panel(table: &Table, palette: &[&String]) -> (String, f64) {
    let (first, others) = table.contenders.split_first().expect("a table has rows");
    let dot = |x: f64, y: f64, name: &String| {
        let place = palette.iter().position(|&known| known == name);
        let colour = COLOURS[place.expect("the palette has all") % COLOURS.len()];
        format!("<circle cx='{x:.1}' cy='{y}' r='3.5' fill='{colour}' fill-opacity='.85'/>\n")
    };
    let rows = table.ratios();
    let bottom = TOP + LINE * rows.len() as f64;
    let title = format!("{}: time over {first}'s", table.title());
    let mut svg = format!(
        "<g font-weight='bold'>{}</g>",
        text(10.0, 18.0, "start", &title)
    );
    for (place, name) in others.iter().enumerate() {
        let x = 15.0 + 110.0 * place as f64;
        svg += &(dot(x, 34.0, name) + &text(x + 8.0, 38.0, "start", name));
    }
    for tick in [LEAST, 1.0, 10.0, 100.0, MOST] {
        let (x, colour) = (x_of(tick), if tick == 1.0 { "#000" } else { "#ccc" });
        svg += &line([x, TOP - 8.0], [x, bottom - 7.0], colour);
        svg += &text(x, TOP - 12.0, "middle", &format!("{tick}x"));
    }
    for (place, (row, ratios)) in rows.iter().enumerate() {
        let y = TOP + LINE * place as f64;
        svg += &line([LABELS, y], [x_of(MOST), y], "#eee");
        svg += &text(LABELS - 8.0, y + 4.0, "end", row);
        for (name, ratio) in others.iter().zip(ratios) {
            svg.extend(ratio.map(|ratio| dot(x_of(ratio), y, name)));
        }
    }
    (svg, bottom + LINE)
}

/// One column for each of `columns`, with its tables below each other.
pub fn draw(columns: &[Vec<Table>]) -> String {
    let mut palette = Vec::new();
    for name in columns
        .iter()
        .flatten()
        .flat_map(|table| &table.contenders[1..])
    {
        if !palette.contains(&name) {
            palette.push(name);
        }
    }
    let (mut body, mut height) = (String::new(), 0.0_f64);
    for (place, column) in columns.iter().enumerate() {
        let (x, mut y) = (PANEL * place as f64, 0.0);
        for (svg, tall) in column.iter().map(|table| panel(table, &palette)) {
            body += &format!("<g transform='translate({x} {y})'>\n{svg}</g>\n");
            y += tall;
        }
        height = height.max(y);
    }
    let width = PANEL * columns.len() as f64;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='11'>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n{body}</svg>\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::{Hosts, Suite};

    #[test]
    fn a_dot_stands_at_its_ratio() {
        let mut table = Table::new(Suite::Armci, Hosts::One, vec!["a".into(), "b".into()]);
        table.add("put", 0, 2.0);
        table.add("put", 1, 20.0);
        let svg = draw(&[vec![table]]);
        assert!(svg.contains(&format!("<circle cx='{:.1}' cy='{TOP}'", x_of(10.0))));
        assert!(svg.contains(&format!(
            "<text x='{:.1}' y='58' text-anchor='middle'>10x",
            x_of(10.0)
        )));
    }
}
