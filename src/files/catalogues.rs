//! Reads a team's own additions to the catalogue.

use std::path::PathBuf;

use anyhow::Context;
use etcetera::BaseStrategy;

/// The name and the text of each given file, and then of the one in the user's config folder if
/// that exists.
pub fn read_catalogues(given: &[PathBuf]) -> anyhow::Result<Vec<(String, String)>> {
    let home = etcetera::base_strategy::Xdg::new().ok();
    let standing = home.map(|home| {
        home.config_dir()
            .join("kubectl-why-stuck")
            .join("catalogue.toml")
    });
    let read = |path: &PathBuf| {
        let text = std::fs::read_to_string(path);
        Ok((
            path.display().to_string(),
            text.with_context(|| format!("cannot read the catalogue {}", path.display()))?,
        ))
    };
    given
        .iter()
        .chain(standing.iter().filter(|path| path.exists()))
        .map(read)
        .collect()
}
