//! Lines and points with their intervals, as SVG.

use plotters::prelude::*;

/// Okabe and Ito's colours, which most colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// A longer series is a plain line.
const MOST_MARKERS: usize = 40;

const SIZE: (u32, u32) = (560, 320);
const LEGEND_ROW: u32 = 18;

pub struct Chart {
    pub x_label: String,
    pub y_label: String,
    pub series: Vec<Series>,
}

pub struct Series {
    pub name: String,
    /// From left to right.
    pub points: Vec<Point>,
}

#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub interval: Option<[f64; 2]>,
}

impl Chart {
    pub fn to_svg(&self) -> String {
        let mut svg = String::new();
        self.draw(&mut svg).expect("memory takes any write");
        svg
    }

    fn draw(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let height = SIZE.1 + LEGEND_ROW * self.series.len() as u32;
        let canvas = SVGBackend::with_string(svg, (SIZE.0, height)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let (plot, legend) = canvas.split_vertically(SIZE.1);
        let points = || self.series.iter().flat_map(|it| &it.points);
        let heights = points().flat_map(|it| it.interval.unwrap_or([it.y; 2]));
        let mut chart = ChartBuilder::on(&plot)
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(60)
            .build_cartesian_2d(range(points().map(|it| it.x)), range(heights))?;
        let font = ("sans-serif", 15);
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(&self.x_label).y_desc(&self.y_label).x_labels(8).y_labels(6);
        mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.08)).label_style(font).draw()?;
        for (number, Series { name, points }) in self.series.iter().enumerate() {
            let colour = COLOURS[number % COLOURS.len()];
            let line = points.iter().map(|it| (it.x, it.y));
            let marker = if points.len() <= MOST_MARKERS { 4 } else { 0 };
            let style = colour.filled().stroke_width(2);
            chart.draw_series(LineSeries::new(line, style).point_size(marker))?;
            chart.draw_series(points.iter().filter_map(|&Point { x, y, interval }| {
                interval.map(|[low, high]| ErrorBar::new_vertical(x, low, y, high, colour, 8))
            }))?;
            let top = (number as u32 * LEGEND_ROW) as i32;
            legend.draw(&Circle::new((72, top + 6), 4, colour.filled()))?;
            legend.draw(&Text::new(&name[..], (84, top), font))?;
        }
        canvas.present()
    }
}

/// It always holds 1, which is a serial run's speedup and cost.
fn range(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let finite = values.filter(|it| it.is_finite());
    let (low, high) = finite.fold((1.0f64, 1.0f64), |(low, high), it| (low.min(it), high.max(it)));
    let margin = ((high - low) * 0.06).max(0.01);
    low - margin..high + margin
}
