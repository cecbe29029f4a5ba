//! Reads the clusters into which a deletion is followed, through the user's own contexts.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::Mutex;

use super::Cluster;
use super::connect::contexts::{Contexts, is_same_server};
use super::connect::{self, ConnectionFlags, Prompting};
use crate::api::{Depth, Name};
use crate::snapshot::{Answer, Destination, Failure, OtherCluster, Read};

/// How one cluster's destinations are reached.
pub struct Following {
    contexts: Arc<Contexts>,
    /// The values of `--remote`, each as a destination and a context.
    remotes: Vec<(String, String)>,
    flags: ConnectionFlags,
    prompting: Prompting,
    /// By context. A failure is kept too, so that nobody is asked twice to sign in.
    connected: Mutex<HashMap<Name, Result<Arc<Cluster>, Failure>>>,
}

impl Following {
    pub fn new(
        contexts: Arc<Contexts>,
        remotes: &[(String, String)],
        flags: &ConnectionFlags,
        prompting: Prompting,
    ) -> Self {
        let (remotes, flags) = (remotes.to_vec(), flags.clone());
        Self {
            contexts,
            remotes,
            flags,
            prompting,
            connected: Mutex::default(),
        }
    }

    /// `--remote` goes before the destination's URL, and `NAMESPACE/NAME` before a bare name.
    fn look_up(&self, from: &Cluster, to: &Destination) -> OtherCluster {
        let given = |wanted: &str| {
            let fits = |(name, _): &&(String, String)| {
                name == wanted || (wanted.contains("://") && is_same_server(name, wanted))
            };
            self.remotes
                .iter()
                .rfind(fits)
                .map(|(_, context)| context.as_str())
        };
        let qualified = to
            .namespace
            .as_ref()
            .map(|namespace| format!("{namespace}/{}", to.name));
        let named = qualified
            .as_deref()
            .and_then(given)
            .or_else(|| given(&to.name));

        let own = &from.connection;
        let server = named.map_or(Some(to.name.as_str()), |it| self.contexts.server_of(it));
        if server.is_some_and(|server| is_same_server(server, own.server())) {
            return OtherCluster::This;
        }
        let context = named.or_else(|| {
            self.contexts
                .with_server(&to.name, own.user_name.as_deref())
        });
        context.map_or(OtherCluster::NoContext, |context| {
            OtherCluster::NotDialled(context.into())
        })
    }

    async fn cluster(&self, from: &Cluster, context: &Name) -> Result<Arc<Cluster>, Failure> {
        let mut connected = self.connected.lock().await;
        if let Some(known) = connected.get(context) {
            return known.clone();
        }
        let flags = self.flags.for_following(context);
        let cluster = match connect::connect(&flags, self.prompting).await {
            Ok(connection) => {
                Ok(Cluster::new(connection, flags.request_timeout, from.progress.clone()).into())
            }
            Err(error) => Err(Failure::new(format!("{error:#}"))),
        };
        connected.insert(context.clone(), cluster.clone());
        cluster
    }

    async fn discover(&self, from: &Cluster, context: &Name) -> Result<OtherCluster, Failure> {
        let snapshot = self.cluster(from, context).await?.snapshot_in_time().await;
        let snapshot = snapshot.map_err(|error| Failure::new(format!("{error:#}")))?;
        Ok(OtherCluster::Read(context.clone(), snapshot.into()))
    }
}

impl Cluster {
    /// Lets the cluster follow deletions into others. Without this it knows no other context.
    pub fn following(self, following: Following) -> Self {
        Self {
            following: Some(following),
            ..self
        }
    }

    /// Answers a read, in whichever cluster it is meant for. The clusters that are followed follow
    /// nothing in their turn.
    pub(super) async fn fetch_anywhere(&self, read: &Read, least_depth: Depth) -> Answer {
        let Some(following) = &self.following else {
            return self.fetch(read, least_depth).await;
        };
        match read {
            Read::Context(to) => Answer::Cluster(following.look_up(self, to)),
            Read::Discovery(_, context) => {
                let unreachable = |failure| OtherCluster::Unreachable(context.clone(), failure);
                Answer::Cluster(
                    following
                        .discover(self, context)
                        .await
                        .unwrap_or_else(unreachable),
                )
            }
            Read::Elsewhere(_, context, read) => match following.cluster(self, context).await {
                Ok(other) => other.fetch(read, least_depth).await,
                Err(failure) => Answer::Failed(failure),
            },
            _ => self.fetch(read, least_depth).await,
        }
    }
}
