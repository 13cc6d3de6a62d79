//! Chart geometry. Coordinates are percentages, so a chart scales to any width without a script.

use itertools::Itertools;
use jiff::SignedDuration;
use skep_shared::Time;

/// The width and height of a chart's coordinate system.
const CHART_SIZE: f64 = 100.0;

/// The space for a marker at each end of the time axis.
const AXIS_MARGIN: f64 = 1.5;

/// The fraction of a step chart's height that its peak reaches.
const PEAK_HEIGHT_RATIO: f64 = 0.96;

#[derive(Clone, Copy)]
pub struct TimeAxis {
    start: Time,
    end: Time,
}

/// A step chart of the number of machines over time.
pub struct StepChart {
    pub axis: TimeAxis,
    pub peak_count: usize,
    /// The `points` attribute of an SVG polygon.
    pub points: String,
}

impl TimeAxis {
    /// Creates an axis from the earliest of `times` to the latest.
    pub fn from_times(times: impl Iterator<Item = Time>) -> Self {
        let (start, end) = times.minmax().into_option().unwrap_or_default();
        Self { start, end }
    }

    /// Returns the x coordinate of `time`, clamped to the axis. On an axis of zero duration, returns the centre.
    pub fn compute_position(&self, time: Time) -> f64 {
        if self.duration().is_zero() {
            return CHART_SIZE / 2.0;
        }
        let fraction = compute_elapsed(self.start, time).div_duration_f64(self.duration()).clamp(0.0, 1.0);
        AXIS_MARGIN + (CHART_SIZE - 2.0 * AXIS_MARGIN) * fraction
    }

    /// Formats the start, midpoint and end. A shorter axis has more precise labels.
    pub fn format_labels(&self) -> [String; 3] {
        let format = match self.duration().as_mins() {
            ..10 => "%F %T",
            10..5000 => "%F %R",
            _ => "%F",
        };
        let midpoint = self.start + self.duration() / 2;
        [self.start, midpoint, self.end].map(|Time(timestamp)| timestamp.strftime(format).to_string())
    }

    fn duration(&self) -> SignedDuration {
        compute_elapsed(self.start, self.end)
    }
}

impl StepChart {
    /// Each element of `series` is a time and the number of machines from that time on.
    pub fn from_series(series: &[(Time, usize)]) -> Self {
        let axis = TimeAxis::from_times(series.iter().map(|&(time, _)| time));
        let peak_count = series.iter().map(|&(_, count)| count).max().unwrap_or_default();

        let mut vertices = Vec::new();
        let mut previous_count = 0;
        for &(time, count) in series {
            vertices.extend([(time, previous_count), (time, count)]);
            previous_count = count;
        }
        if let Some(&(last_time, _)) = series.last() {
            vertices.push((last_time, 0));
        }

        let format_vertex = |(time, count): (Time, usize)| {
            let height = CHART_SIZE * PEAK_HEIGHT_RATIO * count as f64 / peak_count.max(1) as f64;
            format!("{:.1},{:.1}", axis.compute_position(time), CHART_SIZE - height)
        };
        let points = vertices.into_iter().map(format_vertex).dedup().join(" ");
        Self { axis, peak_count, points }
    }
}

fn compute_elapsed(Time(start): Time, Time(end): Time) -> SignedDuration {
    end.duration_since(start)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn at_minute(minute: i64) -> Time {
        Time(Timestamp::from_second(minute * 60).unwrap())
    }

    fn create_axis(start_minute: i64, end_minute: i64) -> TimeAxis {
        TimeAxis::from_times([at_minute(start_minute), at_minute(end_minute)].into_iter())
    }

    #[test]
    fn positions_are_clamped_to_the_margins() {
        let axis = create_axis(10, 20);

        let positions = [0, 10, 15, 20, 30].map(|minute| axis.compute_position(at_minute(minute)));

        assert_eq!(positions, [1.5, 1.5, 50.0, 98.5, 98.5]);
    }

    #[test]
    fn single_time_is_centred() {
        assert_eq!(create_axis(10, 10).compute_position(at_minute(10)), 50.0);
    }

    #[test]
    fn label_precision_depends_on_axis_duration() {
        let midpoint_labels = [1, 10, 5000].map(|end_minute| create_axis(0, end_minute).format_labels()[1].clone());

        assert_eq!(midpoint_labels, ["1970-01-01 00:00:30", "1970-01-01 00:05", "1970-01-02"]);
    }

    #[test]
    fn step_chart_starts_and_ends_on_the_baseline() {
        let chart = StepChart::from_series(&[(at_minute(0), 2), (at_minute(5), 1), (at_minute(10), 1)]);

        assert_eq!(chart.peak_count, 2);
        assert_eq!(chart.points, "1.5,100.0 1.5,4.0 50.0,4.0 50.0,52.0 98.5,52.0 98.5,100.0");
    }
}
