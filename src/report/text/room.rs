//! Chooses how much a report says, so that it fits a screen: 80 by 24 with one cause, and 40 lines
//! with more.
//!
//! The report is written with the most room first, and then with less, until it fits. It is always
//! measured at 80 columns, so that a wider terminal or a pipe changes where lines break and never
//! what is said.

use unicode_width::UnicodeWidthStr;

use super::page::TextStyle;

const COLUMNS: usize = 80;
const ROWS_FOR_ONE_CAUSE: usize = 24;
const ROWS_FOR_MORE: usize = 40;

/// The most items of each sort that are shown. `-v 1` shows everything.
#[derive(Clone, Copy)]
pub struct Room {
    /// For each cause.
    pub facts: usize,
    /// For each cause. Never 0: a controller's own error is the best clue that there is.
    pub quotes: usize,
    /// For each code of warning.
    pub warnings: usize,
    pub branches: usize,
    /// Whether it tells of the other remedies, and of what the last resort would cost.
    pub alternatives: bool,
    /// Whether it gives the grounds on which a controller is only probably the right one.
    pub grounds: bool,
    /// Whether it has blank lines between all its parts, and not only between the main ones.
    pub is_airy: bool,
    /// The most names in a list, and the most notes and gaps.
    pub list_items: usize,
}

const AMPLE: Room = Room {
    facts: 6,
    quotes: 6,
    warnings: 3,
    branches: 8,
    alternatives: true,
    grounds: true,
    is_airy: true,
    list_items: usize::MAX,
};
const USUAL: Room = Room {
    facts: 3,
    quotes: 4,
    grounds: false,
    ..AMPLE
};
const DENSE: Room = Room {
    is_airy: false,
    ..USUAL
};
const NO_ALTERNATIVES: Room = Room {
    alternatives: false,
    ..DENSE
};
const TIGHT: Room = Room {
    facts: 2,
    quotes: 2,
    warnings: 2,
    ..NO_ALTERNATIVES
};
const TIGHTER: Room = Room {
    facts: 1,
    quotes: 1,
    warnings: 1,
    branches: 6,
    list_items: 1,
    ..TIGHT
};
const LEAST: Room = Room {
    facts: 0,
    branches: 4,
    ..TIGHTER
};

impl Room {
    /// For a report that need not fit a screen: a gate's in a job's log, or a fleet's.
    pub fn unbounded(style: TextStyle) -> Self {
        if style.everything { AMPLE } else { USUAL }
    }

    /// `has_steps` says that it is the report of a fix or a teardown, which has to list all of
    /// those. `write` gives the text of the report in a style, and with that much room.
    pub fn largest_that_fits(
        causes: usize,
        has_steps: bool,
        style: TextStyle,
        write: impl Fn(TextStyle, Self) -> String,
    ) -> Self {
        if style.everything {
            return AMPLE;
        }
        let screen = TextStyle {
            colour: false,
            width: Some(COLUMNS),
            ..style
        };
        let most_rows = if causes <= 1 {
            ROWS_FOR_ONE_CAUSE
        } else {
            ROWS_FOR_MORE
        };
        let fits = |room: &Self| rows(&write(screen, *room)) <= most_rows;
        // A report that is too long in any case gains nothing by
        // saying least.
        [AMPLE, USUAL, DENSE, NO_ALTERNATIVES, TIGHT, TIGHTER, LEAST]
            .into_iter()
            .find(fits)
            .unwrap_or(if has_steps { USUAL } else { TIGHTER })
    }
}

/// A command is never broken, so the terminal wraps it.
fn rows(text: &str) -> usize {
    text.lines()
        .map(|line| line.width().div_ceil(COLUMNS).max(1))
        .sum()
}
