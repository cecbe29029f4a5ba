//! Reads a team's own additions to the catalogue: the files of `--catalogue`, and
//! `kubectl-why-stuck/catalogue.toml` in the user's config folder. `catalogue` parses them.

use std::path::PathBuf;

use anyhow::Context;
use etcetera::BaseStrategy;

/// The name and the text of each given file, and then of the one in the user's config folder if
/// that exists.
pub fn read_catalogues(given: &[PathBuf]) -> anyhow::Result<Vec<(String, String)>> {
    let default_file = etcetera::base_strategy::Xdg::new()
        .ok()
        .map(|folders| {
            folders
                .config_dir()
                .join("kubectl-why-stuck")
                .join("catalogue.toml")
        })
        .filter(|path| path.exists());
    let mut catalogues = Vec::new();
    for path in given.iter().chain(&default_file) {
        let name = path.display().to_string();
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the catalogue {name}"))?;
        catalogues.push((name, text));
    }
    Ok(catalogues)
}
