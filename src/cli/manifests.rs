//! From `-f`, `-k`, `--chart`, `--after` and `--offline` to targets, and to a snapshot if there is
//! no cluster. Each input is read once, as it may be a pipe.

use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_json::Value;

use super::flags::Cli;
use crate::analysis::{Manifest, Revision};
use crate::api::{Json, Labels, Origin, Selector, scalar};
use crate::causes::Removal;
use crate::files::{self, Installed, ManifestSource};
use crate::snapshot::Snapshot;

/// What the manifests of a command line come to.
#[derive(Default)]
pub struct ManifestInput {
    /// `None` if no manifests were given.
    pub targets: Option<Vec<Manifest>>,
    pub revision: Option<Arc<Revision>>,
    /// The cluster that they stand for, with `--offline` or `--chart`.
    pub snapshot: Option<Snapshot>,
}

impl Cli {
    pub fn is_offline(&self) -> bool {
        self.offline || self.chart.is_some()
    }

    pub fn removal(&self) -> Removal {
        match (&self.chart, &self.after) {
            (None, None) => Removal::Delete,
            (Some(_), None) => Removal::Uninstall,
            (None, Some(_)) => Removal::Prune,
            (Some(_), Some(_)) => Removal::Upgrade,
        }
    }

    /// With the flag that gives it.
    pub fn manifest_source(&self) -> Option<(ManifestSource<'_>, &'static str)> {
        let (paths, recursive) = (&self.filename, self.recursive);
        let files =
            (!paths.is_empty()).then_some((ManifestSource::Files { paths, recursive }, "-f"));
        let rendered = self
            .kustomize
            .as_deref()
            .map(|it| (ManifestSource::Kustomization(it), "-k"));
        let chart = self
            .chart
            .as_ref()
            .map(|path| (ManifestSource::Chart(path), "--chart"));
        files.or(rendered).or(chart)
    }
}

pub fn read(cli: &Cli, namespace: Option<&str>) -> anyhow::Result<ManifestInput> {
    let Some((source, flag)) = cli.manifest_source() else {
        ensure!(
            !cli.offline && cli.after.is_none(),
            "--offline and --after need manifests: -f, -k or --chart"
        );
        return Ok(ManifestInput::default());
    };
    ensure!(
        !cli.all_namespaces,
        "-f, -k and --chart name their objects, so they do not go with -A"
    );

    let is_chart = cli.chart.is_some();
    let keeps_objects = cli.is_offline() || cli.after.is_some();
    let (mut targets, mut before) = (Vec::new(), Installed::new(is_chart));
    files::read_manifests(source, flag, &mut |value, origin| {
        let target = target_of(&value, &origin, cli.selector.as_ref())?;
        if !keeps_objects || before.add(value, origin)? {
            targets.extend(target);
        }
        Ok(())
    })?;

    // An empty List is what `kubectl get` prints for nothing. No chart or overlay is one.
    ensure!(
        !cli.is_offline() || cli.after.is_some() || !before.objects().is_empty(),
        "{flag} found no objects to check"
    );

    let mut revision = None;
    if let Some(path) = &cli.after {
        let source = if is_chart {
            ManifestSource::Chart(path)
        } else {
            ManifestSource::at(path, cli.recursive)
        };
        let mut after = Installed::new(is_chart);
        files::read_manifests(source, "--after", &mut |value, origin| {
            target_of(&value, &origin, None)?;
            after.add(value, origin).map(drop)
        })?;
        for (claim, origin) in before.claims_lost_to(&after) {
            targets.extend(target_of(claim, origin, None)?);
        }
        revision = Some(Arc::new(Revision {
            is_upgrade: is_chart,
            before: before.objects(),
            after: after.objects(),
        }));
    }

    let snapshot = cli
        .is_offline()
        .then(|| before.snapshot(namespace))
        .transpose()?;
    Ok(ManifestInput {
        targets: Some(targets),
        revision,
        snapshot,
    })
}

/// `None` for an object that the selector does not find, or whose name will be generated.
fn target_of(
    value: &Value,
    origin: &Origin,
    selector: Option<&Selector>,
) -> anyhow::Result<Option<Manifest>> {
    let labels = value
        .entries("/metadata/labels")
        .map(|(key, value)| (key, scalar(value).unwrap_or_default()));
    let name = scalar(value.at("/metadata/name")).filter(|name| !name.is_empty());
    let is_generated = name.is_none() && value.some_text("/metadata/generateName").is_some();
    if is_generated || selector.is_some_and(|selector| !selector.matches(&Labels::new(labels))) {
        return Ok(None);
    }

    for field in ["apiVersion", "kind", "metadata/namespace", "metadata/name"] {
        ensure!(
            !is_placeholder(value.text(&format!("/{field}"))),
            "{origin}: {} holds a placeholder; render the template first, as with envsubst or \
             helm template",
            field.replace('/', ".")
        );
    }
    Ok(Some(Manifest {
        api_version: value.text("/apiVersion").to_owned(),
        kind: value.text("/kind").to_owned(),
        namespace: scalar(value.at("/metadata/namespace"))
            .filter(|namespace| !namespace.is_empty()),
        name: name.with_context(|| format!("{origin}: the object has no metadata.name"))?,
        origin: origin.clone(),
    }))
}

/// As shells, envsubst, Go templates, Jinja, Kustomize and manuals write them.
fn is_placeholder(text: &str) -> bool {
    text.starts_with('$')
        || ["${", "$(", "{{", "{%", "<"]
            .iter()
            .any(|opening| text.contains(opening))
}
