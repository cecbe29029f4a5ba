//! Kubeconfig files, read and merged as client-go does.
//!
//! kube's loader is not used, because it refuses files that kubectl accepts, treats `""` as a
//! value, and quotes the file in its errors. These types hold credentials, so none has `Debug`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, bail};
use base64::Engine as _;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::environment::Environment;

/// All kubeconfig files, merged. The first file to define a name wins.
#[derive(Default)]
pub struct Kubeconfig {
    /// The files that were read.
    pub files: Vec<PathBuf>,
    pub current_context: Option<String>,
    pub contexts: BTreeMap<String, ContextEntry>,
    pub clusters: BTreeMap<String, ClusterEntry>,
    pub users: BTreeMap<String, UserEntry>,
}

/// The `context` of an entry in `contexts`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ContextEntry {
    #[serde(deserialize_with = "text")]
    pub cluster: Option<String>,
    #[serde(deserialize_with = "text")]
    pub user: Option<String>,
    #[serde(deserialize_with = "text")]
    pub namespace: Option<String>,
}

/// The `cluster` of an entry in `clusters`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ClusterEntry {
    #[serde(deserialize_with = "text")]
    pub server: Option<String>,
    #[serde(deserialize_with = "text")]
    pub tls_server_name: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub insecure_skip_tls_verify: bool,
    #[serde(deserialize_with = "text")]
    pub certificate_authority: Option<PathBuf>,
    #[serde(deserialize_with = "text")]
    pub certificate_authority_data: Option<String>,
    #[serde(deserialize_with = "text")]
    pub proxy_url: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub disable_compression: bool,
    #[serde(deserialize_with = "nullable")]
    pub extensions: Vec<NamedEntry<serde_json::Value>>,
}

/// The `user` of an entry in `users`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct UserEntry {
    #[serde(deserialize_with = "text")]
    pub client_certificate: Option<PathBuf>,
    #[serde(deserialize_with = "text")]
    pub client_certificate_data: Option<String>,
    #[serde(deserialize_with = "text")]
    pub client_key: Option<PathBuf>,
    #[serde(deserialize_with = "text")]
    pub client_key_data: Option<String>,
    #[serde(deserialize_with = "text")]
    pub token: Option<String>,
    #[serde(deserialize_with = "text", rename = "tokenFile")]
    pub token_file: Option<PathBuf>,
    #[serde(deserialize_with = "text")]
    pub username: Option<String>,
    #[serde(deserialize_with = "text")]
    pub password: Option<String>,
    #[serde(deserialize_with = "text", rename = "as")]
    pub as_user: Option<String>,
    #[serde(deserialize_with = "text")]
    pub as_uid: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub as_groups: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

/// A user's `auth-provider`. Only `oidc` is supported.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    #[serde(deserialize_with = "nullable")]
    pub name: String,
    #[serde(deserialize_with = "nullable")]
    pub config: BTreeMap<String, Option<String>>,
}

/// A user's `exec`: how to run a credential plugin.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    #[serde(deserialize_with = "nullable")]
    pub api_version: String,
    #[serde(deserialize_with = "nullable")]
    pub command: PathBuf,
    #[serde(deserialize_with = "nullable")]
    pub args: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub env: Vec<NamedEntry<String>>,
    #[serde(deserialize_with = "text")]
    pub install_hint: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub provide_cluster_info: bool,
    #[serde(deserialize_with = "text")]
    pub interactive_mode: Option<String>,
}

/// An entry of one of the kubeconfig's lists. Each list has its own key for the value.
#[derive(Clone, Default, Deserialize)]
#[serde(default, bound = "T: Deserialize<'de> + Default")]
pub struct NamedEntry<T> {
    #[serde(deserialize_with = "nullable")]
    pub name: String,
    #[serde(
        deserialize_with = "nullable",
        alias = "context",
        alias = "cluster",
        alias = "user",
        alias = "extension"
    )]
    pub value: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct KubeconfigFile {
    #[serde(deserialize_with = "text")]
    kind: Option<String>,
    #[serde(deserialize_with = "text")]
    current_context: Option<String>,
    #[serde(deserialize_with = "nullable")]
    contexts: Vec<NamedEntry<ContextEntry>>,
    #[serde(deserialize_with = "nullable")]
    clusters: Vec<NamedEntry<ClusterEntry>>,
    #[serde(deserialize_with = "nullable")]
    users: Vec<NamedEntry<UserEntry>>,
}

/// Reads an absent string, `null` and `""` all as `None`, since Go does not tell them apart.
pub fn text<'de, D: Deserializer<'de>, T: From<String>>(field: D) -> Result<Option<T>, D::Error> {
    Ok(Option::<String>::deserialize(field)?
        .filter(|text| !text.is_empty())
        .map(T::from))
}

fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    field: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(field)?.unwrap_or_default())
}

impl Kubeconfig {
    /// Reads the file that `--kubeconfig` names, else those that `KUBECONFIG` lists, else
    /// `~/.kube/config`.
    pub fn load(explicit: Option<&Path>, environment: &Environment) -> anyhow::Result<Self> {
        let paths: Vec<&Path> = match (explicit, environment.listed_kubeconfigs.as_slice()) {
            (Some(path), _) => vec![path],
            (None, []) => environment.home_kubeconfig.as_deref().into_iter().collect(),
            (None, listed) => listed.iter().map(PathBuf::as_path).collect(),
        };
        let mut merged = Self::default();
        for path in paths {
            match std::fs::read(path) {
                Err(error) if error.kind() == ErrorKind::NotFound && explicit.is_none() => {}
                read => read
                    .map_err(anyhow::Error::from)
                    .and_then(|bytes| merged.add(path, &bytes))
                    .with_context(|| format!("cannot read the kubeconfig {}", path.display()))?,
            }
        }
        Ok(merged)
    }

    pub fn defines_nothing(&self) -> bool {
        self.current_context.is_none()
            && self.contexts.is_empty()
            && self.clusters.is_empty()
            && self.users.is_empty()
    }

    /// Merges in one more file, whose content is `bytes`.
    pub fn add(&mut self, path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
        let mut file = KubeconfigFile::parse(bytes)?;
        file.resolve_paths(std::path::absolute(path)?.parent().unwrap_or(path));
        self.files.push(path.to_owned());
        self.current_context = self.current_context.take().or(file.current_context);
        merge(&mut self.contexts, file.contexts, "context")?;
        merge(&mut self.clusters, file.clusters, "cluster")?;
        merge(&mut self.users, file.users, "user")
    }
}

fn merge<T>(
    earlier: &mut BTreeMap<String, T>,
    entries: Vec<NamedEntry<T>>,
    noun: &str,
) -> anyhow::Result<()> {
    let mut merged = BTreeMap::new();
    for NamedEntry { name, value } in entries {
        if merged.insert(name.clone(), value).is_some() {
            bail!("it defines the {noun} `{name}` twice");
        }
    }
    merged.append(earlier);
    *earlier = merged;
    Ok(())
}

impl KubeconfigFile {
    fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let file = first_yaml_document::<Self>(bytes)?.unwrap_or_default();
        if file.kind.as_deref().is_some_and(|kind| kind != "Config") {
            bail!("its `kind` is not `Config`");
        }
        Ok(file)
    }

    /// Makes paths absolute. A relative path starts at the folder of the file that contains it,
    /// whichever file the context comes from.
    fn resolve_paths(&mut self, folder: &Path) {
        let mut paths: Vec<&mut PathBuf> = Vec::new();
        paths.extend(
            self.clusters
                .iter_mut()
                .filter_map(|cluster| cluster.value.certificate_authority.as_mut()),
        );
        for NamedEntry { value: user, .. } in &mut self.users {
            paths.extend(
                [
                    &mut user.client_certificate,
                    &mut user.client_key,
                    &mut user.token_file,
                ]
                .into_iter()
                .flatten(),
            );
            // A bare command is looked up on PATH.
            let command = user.exec.as_mut().map(|exec| &mut exec.command);
            paths.extend(command.filter(|command| command.components().count() > 1));
        }
        for path in paths {
            *path = folder.join(&path);
        }
    }
}

pub fn first_yaml_document<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<Option<T>> {
    Ok(yaml_documents(bytes, 1)?.pop())
}

/// Parses YAML or JSON that holds credentials. The parser's messages quote the input, so an error
/// gives only the line and column.
pub fn yaml_documents<T: DeserializeOwned>(
    mut bytes: &[u8],
    most: usize,
) -> anyhow::Result<Vec<T>> {
    let mut options = serde_saphyr::Options::default();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    options.budget = None;
    let documents = serde_saphyr::read_with_options(&mut bytes, options).take(most);
    documents
        .collect::<Result<_, _>>()
        .map_err(|error| match error.location() {
            Some(place) => {
                anyhow!(
                    "bad YAML, or a value of the wrong type, at line {}, column {}",
                    place.line(),
                    place.column()
                )
            }
            None => anyhow!("bad YAML, or a value of the wrong type"),
        })
}

/// The bytes of a field that is given either as a file or, in `FIELD-data`, as base64.
pub fn file_or_data(
    field: &str,
    file: Option<&Path>,
    data: Option<&str>,
) -> anyhow::Result<Option<Vec<u8>>> {
    match (file, data) {
        (None, None) => Ok(None),
        (Some(_), Some(_)) => {
            bail!("the kubeconfig has both `{field}` and `{field}-data`; remove one")
        }
        (Some(path), None) => std::fs::read(path)
            .map(Some)
            .with_context(|| format!("cannot read the {field} file {}", path.display())),
        (None, Some(data)) => base64::engine::general_purpose::STANDARD
            .decode(data.split_ascii_whitespace().collect::<String>())
            .map(Some)
            .map_err(|_| anyhow!("`{field}-data` in the kubeconfig is not base64")),
    }
}

impl ClusterEntry {
    /// The cluster's CA certificates, from the file or the inline data.
    pub fn authority_pem(&self) -> anyhow::Result<Option<Vec<u8>>> {
        let file = self.certificate_authority.as_deref();
        let data = self.certificate_authority_data.as_deref();
        file_or_data("certificate-authority", file, data)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn kubeconfig(files: &[&str]) -> Kubeconfig {
        let mut merged = Kubeconfig::default();
        for (index, text) in files.iter().enumerate() {
            merged
                .add(
                    Path::new(&format!("/folder{index}/config")),
                    text.as_bytes(),
                )
                .unwrap();
        }
        merged
    }

    fn refusal(text: &str) -> String {
        format!(
            "{:#}",
            Kubeconfig::default()
                .add(Path::new("config"), text.as_bytes())
                .unwrap_err()
        )
    }

    #[test]
    fn the_first_file_to_define_a_name_wins_whole() {
        let merged = kubeconfig(&[
            "{current-context: '', users: [{name: u, user: {token: first}}]}",
            "{current-context: c, users: [{name: u, user: {token: second, as: x}}, \
             {name: v, user: {tokenFile: t}}]}",
        ]);
        assert_eq!(merged.current_context.as_deref(), Some("c"));
        assert_eq!(merged.users["u"].token.as_deref(), Some("first"));
        assert_eq!(merged.users["u"].as_user, None);
        assert!(
            merged.users["v"]
                .token_file
                .as_ref()
                .unwrap()
                .ends_with("folder1/t")
        );
    }

    #[test]
    fn empty_null_and_repeated_fields_are_read_as_go_reads_them() {
        let merged = kubeconfig(&[
            "",
            "# nothing\n",
            "clusters: null\ncontexts:\n- name: bare\n\
             users:\n- name: u\n  user:\n    token: a\n    token: b\n    as: ''\n    \
             exec: {command: aws, args: null, env: null, interactiveMode: ''}\n",
        ]);
        let user = &merged.users["u"];
        assert_eq!(
            (user.token.as_deref(), user.as_user.as_deref()),
            (Some("b"), None)
        );
        assert_eq!(user.exec.as_ref().unwrap().command, Path::new("aws"));
        assert_eq!(merged.contexts["bare"].cluster, None);
    }

    #[test]
    fn errors_give_the_place_and_quote_nothing() {
        for text in [
            "users:\n- name: u\n  user: s3cret\n",
            "users:\n- user:\n    token: s3cret: [\n",
            "\n\ns3cret",
        ] {
            let message = refusal(text);
            assert!(
                message.contains("line 3") && !message.contains("s3cret"),
                "{message}"
            );
        }
        assert!(refusal("kind: Pod").contains("`kind`"));
        assert!(refusal("clusters: [{name: a}, {name: a}]").contains("`a` twice"));
    }

    #[test]
    fn base64_may_be_wrapped() {
        assert_eq!(
            file_or_data("x", None, Some("aGVs\r\nbG8=\n")).unwrap(),
            Some(b"hello".to_vec())
        );
    }
}
