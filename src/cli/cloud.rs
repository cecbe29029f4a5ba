//! Checks `--cloud-resources` against the other flags.

use anyhow::{bail, ensure};

use super::Cli;
use crate::analysis::Selection;

/// With `--cloud-resources`, the names on the command line are targets beside those that it finds.
pub fn selection(cli: &Cli, others: Selection) -> anyhow::Result<Selection> {
    if !cli.cloud_resources {
        return Ok(others);
    }
    let has_context = cli
        .connection
        .context
        .as_deref()
        .is_some_and(|name| !name.is_empty());
    ensure!(
        has_context || !cli.teardown,
        "nothing was changed: --teardown --cloud-resources destroys disks and load balancers, \
         so name the cluster with --context"
    );
    Ok(Selection::CloudResources(match others {
        Selection::Overview => Vec::new(),
        Selection::Named(names) => names,
        _ => bail!("beside --cloud-resources, give further targets as TYPE/NAME"),
    }))
}
