//! Reads the record of a Helm release: gzipped JSON, in base64, in a Secret or a ConfigMap.
//!
//! The record holds the chart's values and the manifests of Secrets. So only the release's status,
//! its chart's name, and the identities of its objects, CRDs and delete hooks leave this file, and
//! no error message quotes the record.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::Cluster;
use crate::api::release::{HelmHook, ManifestEntry, RESOURCE_POLICY, ReleaseRecord};
use crate::api::{Json, Name, Object, Time, Type, scalar};
use crate::files;
use crate::snapshot::Failure;

/// A record has at most 1 MiB when packed, and real charts unpack to some 20 times that.
const MOST_MIB: usize = 64;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The fields of Helm's record that are needed. Templates and values are skipped while parsing.
#[derive(Deserialize)]
struct StoredRelease {
    info: StoredInfo,
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<StoredHook>>,
    /// Helm 3 does not know this field.
    apply_method: Option<Name>,
    chart: Option<StoredChart>,
}

/// Helm does not store a chart's subcharts.
#[derive(Default, Deserialize)]
struct StoredChart {
    metadata: Option<ChartMetadata>,
    files: Option<Vec<ChartFile>>,
}

#[derive(Deserialize)]
struct ChartMetadata {
    name: Option<Name>,
}

#[derive(Deserialize)]
struct ChartFile {
    name: String,
    /// In base64.
    data: Option<String>,
}

#[derive(Deserialize)]
struct StoredInfo {
    status: Name,
}

#[derive(Deserialize)]
struct StoredHook {
    #[serde(default)]
    manifest: String,
    events: Option<Vec<Name>>,
    delete_policies: Option<Vec<Name>>,
    last_run: Option<LastRun>,
}

#[derive(Deserialize)]
struct LastRun {
    phase: Option<Name>,
    started_at: Option<String>,
}

impl Cluster {
    /// `storage` is the Secret or ConfigMap that holds the record. `None` if Helm has deleted it
    /// since it was listed.
    pub(super) async fn release(&self, storage: &Object) -> Result<Option<ReleaseRecord>, Failure> {
        let Some(whole) = self.raw(storage).await? else {
            return Ok(None);
        };
        let text = whole.text("/data/release").as_bytes();
        // A Secret's data has one more layer of base64 than Helm's own.
        let record = if storage.is(Type::SECRET) {
            decode(&from_base64(text)?)?
        } else {
            decode(text)?
        };
        Ok(Some(record))
    }
}

fn unreadable() -> Failure {
    Failure::new("it is not in the form that Helm writes")
}

fn from_base64(text: &[u8]) -> Result<Vec<u8>, Failure> {
    BASE64_STANDARD.decode(text).map_err(|_| unreadable())
}

fn decode(text: &[u8]) -> Result<ReleaseRecord, Failure> {
    let stored: StoredRelease =
        serde_json::from_slice(&unpack(from_base64(text)?)?).map_err(|_| unreadable())?;
    let mut hooks = Vec::new();
    for hook in stored.hooks.unwrap_or_default() {
        let mut events = hook.events.unwrap_or_default();
        events.retain(|event| event == "pre-delete" || event == "post-delete");
        if events.is_empty() {
            continue;
        }
        let policies = hook.delete_policies.unwrap_or_default();
        let replaces = policies.is_empty()
            || policies
                .iter()
                .any(|policy| policy == "before-hook-creation");
        let running = hook
            .last_run
            .filter(|run| run.phase.as_deref() == Some("Running"));
        let running_since = running
            .and_then(|run| Time::parse(&run.started_at?))
            .map(Time::unix);
        for object in entries(&hook.manifest)? {
            // Helm never deletes a hook that is a CRD.
            let replaces = replaces && object.kind != "CustomResourceDefinition";
            hooks.push(HelmHook {
                object,
                events: events.clone(),
                replaces,
                running_since,
            });
        }
    }
    let chart = stored.chart.unwrap_or_default();
    Ok(ReleaseRecord {
        chart: chart.metadata.and_then(|metadata| metadata.name),
        crds: chart.files.iter().flatten().flat_map(crds_in).collect(),
        status: stored.info.status,
        manifest: entries(&stored.manifest)?,
        hooks,
        is_by_helm_4: stored.apply_method.is_some(),
    })
}

/// The names of the CRDs that Helm installs from this file, as `CRDObjects` chooses the files. One
/// that does not parse has installed none.
fn crds_in(file: &ChartFile) -> Vec<Name> {
    let extension = file
        .name
        .rsplit('.')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    if !file.name.starts_with("crds/") || !["yaml", "yml", "json"].contains(&extension.as_str()) {
        return Vec::new();
    }
    let text = from_base64(file.data.as_deref().unwrap_or_default().as_bytes()).unwrap_or_default();
    let entries = entries(&String::from_utf8_lossy(&text))
        .unwrap_or_default()
        .into_iter();
    entries
        .filter(|entry| entry.kind == "CustomResourceDefinition")
        .map(|entry| entry.name)
        .collect()
}

/// Helm still reads records that are not compressed.
fn unpack(packed: Vec<u8>) -> Result<Vec<u8>, Failure> {
    if !packed.starts_with(&GZIP_MAGIC) {
        return Ok(packed);
    }
    let most = MOST_MIB << 20;
    let mut json = Vec::new();
    GzDecoder::new(packed.as_slice())
        .take(most as u64 + 1)
        .read_to_end(&mut json)
        .map_err(|_| unreadable())?;
    if json.len() > most {
        Err(Failure::new(format!(
            "it unpacks to more than {MOST_MIB} MiB"
        )))
    } else {
        Ok(json)
    }
}

fn entries(manifest: &str) -> Result<Vec<ManifestEntry>, Failure> {
    let mut entries = Vec::new();
    let read = files::read_manifest(manifest, &mut |top, objects| {
        entries.extend(objects.iter().filter_map(|object| entry(object, top)));
    });
    read.map(|()| entries)
        .map_err(|_| Failure::new("its manifest is not a set of Kubernetes objects"))
}

/// `None` for an object with `generateName`, since the record does not have its final name.
/// `top` is the top of the object's document, which is all that `filterManifestsToKeep` reads.
fn entry(value: &Value, top: &Value) -> Option<ManifestEntry> {
    let text = |pointer| {
        scalar(value.at(pointer))
            .filter(|text| !text.is_empty())
            .map(Name::from)
    };
    Some(ManifestEntry {
        api_version: text("/apiVersion")?,
        kind: text("/kind")?,
        namespace: text("/metadata/namespace"),
        name: text("/metadata/name")?,
        keep: top
            .at("/metadata/annotations")
            .get(RESOURCE_POLICY)
            .is_some(),
        list_kind: top
            .some_text("/kind")
            .filter(|kind| *kind != value.text("/kind"))
            .map(Name::from),
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;
    use serde_json::json;

    use super::*;

    fn packed(json: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(json).unwrap();
        BASE64_STANDARD
            .encode(encoder.finish().unwrap())
            .into_bytes()
    }

    fn stored() -> Vec<u8> {
        let job =
            |name: &str| format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}}}");
        let release = json!({
            "info": {"status": "uninstalling", "notes": "hunter2"},
            "config": {"password": "hunter2"},
            "manifest": "---\n# Source: empty.yaml\n---\napiVersion: v1\nkind: Secret\n\
                metadata:\n  name: login\n  annotations: {helm.sh/resource-policy: keep}\n\
                stringData: {password: hunter2}\n",
            "hooks": [
                {"manifest": job("migrate"), "events": ["pre-install"],
                    "last_run": {"phase": "Running"}},
                {"manifest": job("drain"), "events": ["pre-upgrade", "pre-delete"],
                    "delete_policies": ["hook-failed"],
                    "last_run": {"phase": "Running", "started_at": "1970-01-01T01:01:00.5+01:00"}},
                {"manifest": job("sweep"), "events": ["post-delete"],
                    "last_run": {"phase": "", "started_at": ""}},
            ],
        });
        release.to_string().into_bytes()
    }

    #[test]
    fn only_identities_and_delete_hooks_are_kept() {
        let job = |name| {
            json!({"apiVersion": "batch/v1", "kind": "Job", "namespace": null, "name": name,
                "keep": false})
        };
        let expected = json!({
            "status": "uninstalling",
            "manifest": [{"apiVersion": "v1", "kind": "Secret", "namespace": null, "name": "login",
                "keep": true}],
            "hooks": [
                {"object": job("drain"), "events": ["pre-delete"], "replaces": false,
                    "runningSince": 60},
                {"object": job("sweep"), "events": ["post-delete"], "replaces": true,
                    "runningSince": null},
            ],
        });
        assert_eq!(json!(decode(&packed(&stored())).unwrap()), expected);
        assert_eq!(
            json!(decode(BASE64_STANDARD.encode(stored()).as_bytes()).unwrap()),
            expected
        );
    }

    #[test]
    fn a_charts_name_and_the_crds_that_it_installs_are_kept() {
        let file = |path: &str, name: &str| {
            let crd = json!({"apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition", "metadata": {"name": name}});
            json!({"name": path, "data": BASE64_STANDARD.encode(crd.to_string())})
        };
        let files = [
            file("crds/a.YAML", "a"),
            file("crds/b.md", "b"),
            file("docs/c.yaml", "c"),
        ];
        let chart = json!({"metadata": {"name": "acme"}, "files": files});
        let stored = json!({"info": {"status": "deployed"}, "chart": chart}).to_string();
        let record = decode(&packed(stored.as_bytes())).unwrap();
        assert_eq!(
            (record.chart, record.crds),
            (Some("acme".into()), vec!["a".into()])
        );
    }

    #[test]
    fn only_the_top_of_a_document_says_what_is_kept() {
        let keep = "annotations: {helm.sh/resource-policy: keep}";
        let manifest = format!(
            "apiVersion: v1\nkind: List\nitems:\n\
             - {{apiVersion: v1, kind: Secret, metadata: {{name: a, {keep}}}}}\n---\n\
             apiVersion: v1\nitems:\n- metadata: {{name: b}}\nkind: SecretList\n\
             metadata: {{{keep}}}\n---\n\
             {{\"apiVersion\": \"v1\", \"kind\": \"Secret\", \"metadata\": {{\"name\": \"c\"}}}}\n"
        );
        let entries = entries(&manifest).unwrap();
        let read = entries
            .iter()
            .map(|entry| (entry.name.as_str(), entry.keep, entry.list_kind.as_deref()));
        assert_eq!(
            read.collect::<Vec<_>>(),
            [
                ("a", false, Some("List")),
                ("b", true, Some("SecretList")),
                ("c", false, None)
            ]
        );
    }

    #[test]
    fn a_corrupt_record_fails_without_being_quoted() {
        let whole = packed(&stored());
        let corrupt = [
            Vec::new(),
            b"hunter2!".to_vec(),
            whole[..whole.len() / 8 * 4].to_vec(),
            packed(br#"{"info": "hunter2"}"#),
            packed(br#"{"info": {"status": "deployed"}, "manifest": "hunter2: ["}"#),
        ];
        for text in corrupt {
            assert!(!decode(&text).unwrap_err().message.contains("hunter2"));
        }
    }

    #[test]
    fn unpacking_is_bounded() {
        let failure = decode(&packed(&vec![b' '; (MOST_MIB << 20) + 1])).unwrap_err();
        assert_eq!(failure.message, "it unpacks to more than 64 MiB");
    }
}
