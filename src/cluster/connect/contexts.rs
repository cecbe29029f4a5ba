//! The other contexts of the kubeconfig, for `--contexts` and for following a deletion.
//!
//! A name or a URL from a cluster is only ever compared with these. It is never dialled.

use anyhow::{Context as _, ensure};

use super::ConnectionFlags;
use super::address::Address;
use super::environment::Environment;
use super::kubeconfig::Kubeconfig;

/// Each context's name, server and user, sorted by name.
pub struct Contexts(Vec<KnownContext>);

struct KnownContext {
    name: String,
    server: Option<Address>,
    user: Option<String>,
}

fn parse(server: &str) -> Option<Address> {
    Address::parse(server, &["https", "http"]).ok()
}

/// Whether two URLs name one API server, however they spell its host, port and final slash.
pub fn is_same_server(one: &str, other: &str) -> bool {
    parse(one)
        .zip(parse(other))
        .is_some_and(|(one, other)| one.is_same(&other))
}

impl Contexts {
    pub fn load(flags: &ConnectionFlags) -> anyhow::Result<Self> {
        let Kubeconfig {
            contexts, clusters, ..
        } = Kubeconfig::load(flags.kubeconfig_file(), &Environment::of_process())?;
        let known = contexts.into_iter().map(|(name, entry)| {
            let cluster = entry.cluster.and_then(|name| clusters.get(&name));
            let server = cluster.and_then(|cluster| parse(cluster.server.as_deref()?));
            KnownContext {
                name,
                server,
                user: entry.user,
            }
        });
        Ok(Self(known.collect()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|context| context.name.as_str())
    }

    /// Fails if `--remote` names a context that the kubeconfig lacks.
    pub fn check_remotes(&self, remotes: &[(String, String)]) -> anyhow::Result<()> {
        for (name, context) in remotes {
            ensure!(
                self.names().any(|known| known == context),
                "--remote {name}={context}: the kubeconfig has no such context"
            );
        }
        Ok(())
    }

    pub fn server_of(&self, name: &str) -> Option<&str> {
        let context = self.0.iter().find(|context| context.name == name)?;
        context.server.as_ref().map(Address::as_str)
    }

    /// A context with this server. Among several, one with this user goes first.
    pub fn with_server(&self, url: &str, user: Option<&str>) -> Option<&str> {
        let wanted = parse(url).filter(|_| url.contains("://"))?;
        let has_it = |it: &&KnownContext| it.server.as_ref().is_some_and(|it| it.is_same(&wanted));
        let best = self
            .0
            .iter()
            .filter(has_it)
            .min_by_key(|it| it.user.as_deref() != user);
        best.map(|context| context.name.as_str())
    }
}

/// The names that fit some shell glob, in their own order. Fails if a pattern fits none.
pub fn matching<'n>(names: &[&'n str], patterns: &[String]) -> anyhow::Result<Vec<&'n str>> {
    let mut globs = Vec::new();
    for pattern in patterns {
        // A context's own name always means that context, whatever characters it has.
        let is_a_name = names.contains(&pattern.as_str());
        let text = if is_a_name {
            glob::Pattern::escape(pattern)
        } else {
            pattern.clone()
        };
        let glob = glob::Pattern::new(&text)
            .with_context(|| format!("--contexts {pattern:?} is no shell glob"))?;
        ensure!(
            names.iter().any(|name| glob.matches(name)),
            "--contexts {pattern:?} matches no context; there are: {}",
            crate::text::some_of(names, 8)
        );
        globs.push(glob);
    }
    Ok(names
        .iter()
        .copied()
        .filter(|name| globs.iter().any(|it| it.matches(name)))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_shell_globs() {
        let names = [
            "arn:aws:eks:eu:1:cluster/prod",
            "prod-eu",
            "prod-us",
            "test[1]",
        ];
        let found = |patterns: &[&str]| {
            matching(
                &names,
                &Vec::from_iter(patterns.iter().map(|it| (*it).to_owned())),
            )
        };
        assert_eq!(
            found(&["prod-us", "prod-?u", "prod-[eu]?"]).unwrap(),
            ["prod-eu", "prod-us"]
        );
        assert_eq!(found(&["*prod", "test[1]"]).unwrap(), [names[0], names[3]]);
        for bad in ["prod", "", "prod-[e"] {
            assert!(found(&["prod-*", bad]).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_server_is_its_scheme_host_port_and_path() {
        assert!(is_same_server(
            "https://API.example/",
            "https://api.example:443"
        ));
        for other in [
            "http://api.example",
            "https://api.example:6443",
            "https://api.example/k8s/c-1",
        ] {
            assert!(!is_same_server("https://api.example", other), "{other}");
        }
    }
}
