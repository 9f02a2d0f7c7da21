//! An SVG picture with a caption. Lengths are in pixels, and `y` grows downwards.
//!
//! Text is not escaped, so no text from the profile may be drawn.

pub struct Picture {
    html: String,
}

/// `x` and `y` give the top left corner.
pub struct Rectangle {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// The part of a label that stands at the label's `x`.
pub enum Anchor {
    Start,
    Middle,
    End,
}

impl Picture {
    pub fn new(title: &str, width: f64, height: f64) -> Picture {
        let html = format!(
            "<figure style=\"max-width:{width}px\"><figcaption>{title}</figcaption>\n\
             <svg role=\"img\" aria-label=\"{title}\" viewBox=\"0 0 {width} {height}\">\n"
        );
        Picture { html }
    }

    pub fn label(&mut self, x: f64, y: f64, anchor: Anchor, text: &str) {
        let anchor = match anchor {
            Anchor::Start => "start",
            Anchor::Middle => "middle",
            Anchor::End => "end",
        };
        self.html +=
            &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{text}</text>\n");
    }

    /// `tooltip` may be empty.
    pub fn rectangle(&mut self, rectangle: Rectangle, colour: &str, tooltip: &str) {
        let Rectangle {
            x,
            y,
            width,
            height,
        } = rectangle;
        let title = if tooltip.is_empty() {
            String::new()
        } else {
            format!("<title>{tooltip}</title>")
        };
        self.html += &format!(
            "<rect x=\"{x:.2}\" y=\"{y:.2}\" width=\"{width:.2}\" height=\"{height:.2}\" fill=\"{colour}\">{title}</rect>\n"
        );
    }

    /// A square of `colour`, followed by what the colour means. `y` is the middle of the line.
    pub fn legend_entry(&mut self, x: f64, y: f64, colour: &str, meaning: &str) {
        const SIDE: f64 = 12.0;
        let square = Rectangle {
            x,
            y: y - SIDE / 2.0,
            width: SIDE,
            height: SIDE,
        };
        self.rectangle(square, colour, "");
        self.label(x + 17.0, y, Anchor::Start, meaning);
    }

    pub fn finish(self) -> String {
        self.html + "</svg></figure>\n"
    }
}
