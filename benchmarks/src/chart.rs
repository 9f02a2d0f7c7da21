//! The tables as one SVG picture: how many times longer each contender takes than the first.

use crate::results::Table;

// Each table is drawn as one panel. These lengths are in pixels, from the panel's top left corner.
const PANEL_WIDTH: f64 = 470.0;
/// The rows' names stand to the left of the axis.
const AXIS_LEFT: f64 = 150.0;
const RIGHT_MARGIN: f64 = 25.0;
const FIRST_ROW_Y: f64 = 70.0;
const ROW_HEIGHT: f64 = 15.0;

const COLOURS: [&str; 6] = [
    "#d55e00", "#e69f00", "#0072b2", "#009e73", "#cc79a7", "#000",
];

// The ends of the axis, which is logarithmic. A ratio beyond an end is drawn at that end.
const LEAST: f64 = 0.1;
const MOST: f64 = 1000.0;

fn x_of(ratio: f64) -> f64 {
    let share = (ratio.clamp(LEAST, MOST) / LEAST).ln() / (MOST / LEAST).ln();
    AXIS_LEFT + share * (PANEL_WIDTH - AXIS_LEFT - RIGHT_MARGIN)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y}' text-anchor='{anchor}'>{words}</text>\n")
}

fn line(x1: f64, y1: f64, x2: f64, y2: f64, colour: &str) -> String {
    format!("<path d='M{x1:.1} {y1}L{x2:.1} {y2}' stroke='{colour}'/>\n")
}

struct Panel {
    svg: String,
    height: f64,
}

/// Draws one table. `palette` lists the contenders of all tables, so that a contender has the same
/// colour in every panel.
fn panel(table: &Table, palette: &[&String]) -> Panel {
    let (first, others) = table.contenders.split_first().expect("a table has rows");
    let dot = |x: f64, y: f64, name: &String| {
        let place = palette.iter().position(|&known| known == name);
        let colour = COLOURS[place.expect("the palette has all") % COLOURS.len()];
        format!("<circle cx='{x:.1}' cy='{y}' r='3.5' fill='{colour}' fill-opacity='.85'/>\n")
    };
    let rows = table.ratios();
    let bottom = FIRST_ROW_Y + ROW_HEIGHT * rows.len() as f64;
    let title = format!("{}: time over {first}'s", table.title());
    let mut svg = format!(
        "<g font-weight='bold'>{}</g>",
        text(10.0, 18.0, "start", &title)
    );
    // The legend.
    for (place, name) in others.iter().enumerate() {
        let x = 15.0 + 110.0 * place as f64;
        svg += &dot(x, 34.0, name);
        svg += &text(x + 8.0, 38.0, "start", name);
    }
    // The axis, with an upright line at each power of ten.
    for tick in [LEAST, 1.0, 10.0, 100.0, MOST] {
        let x = x_of(tick);
        let colour = if tick == 1.0 { "#000" } else { "#ccc" };
        svg += &line(x, FIRST_ROW_Y - 8.0, x, bottom - 7.0, colour);
        svg += &text(x, FIRST_ROW_Y - 12.0, "middle", &format!("{tick}x"));
    }
    // The rows, with a dot for each contender.
    for (place, row) in rows.iter().enumerate() {
        let y = FIRST_ROW_Y + ROW_HEIGHT * place as f64;
        svg += &line(AXIS_LEFT, y, x_of(MOST), y, "#eee");
        svg += &text(AXIS_LEFT - 8.0, y + 4.0, "end", row.label);
        for (name, ratio) in others.iter().zip(&row.values) {
            if let Some(ratio) = *ratio {
                svg += &dot(x_of(ratio), y, name);
            }
        }
    }
    Panel {
        svg,
        height: bottom + ROW_HEIGHT,
    }
}

/// One column for each of `columns`, with its tables below each other.
pub fn draw(columns: &[Vec<Table>]) -> String {
    let mut palette = Vec::new();
    for table in columns.iter().flatten() {
        for name in &table.contenders[1..] {
            if !palette.contains(&name) {
                palette.push(name);
            }
        }
    }
    let mut body = String::new();
    let mut height = 0.0_f64;
    for (place, column) in columns.iter().enumerate() {
        let x = PANEL_WIDTH * place as f64;
        let mut y = 0.0;
        for table in column {
            let panel = panel(table, &palette);
            body += &format!("<g transform='translate({x} {y})'>\n{}</g>\n", panel.svg);
            y += panel.height;
        }
        height = height.max(y);
    }
    let width = PANEL_WIDTH * columns.len() as f64;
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
        assert!(svg.contains(&format!(
            "<circle cx='{:.1}' cy='{FIRST_ROW_Y}'",
            x_of(10.0)
        )));
        assert!(svg.contains(&format!(
            "<text x='{:.1}' y='58' text-anchor='middle'>10x",
            x_of(10.0)
        )));
    }
}
