use std::fmt;

#[derive(Default)]
pub struct Table(Vec<String>);

impl Table {
    pub fn add(&mut self, case: &str, goal: &str, measured: String, is_met: bool) {
        let row = format!(
            "| {case} | {goal} | {measured} | {} |",
            if is_met { "yes" } else { "**no**" }
        );
        eprintln!("{row}");
        self.0.push(row);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| case | goal | measured | met |\n| --- | --- | --- | --- |"
        )?;
        self.0.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}
