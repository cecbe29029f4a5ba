//! `clean-up-skipped`: the finalizers that earlier runs removed on this cluster. Their objects are
//! mostly gone, so only the journals know of them. `files` reads those.

use super::homes;
use crate::api::{Depth, Obj, Object, Span, Type};
use crate::causes::{Leftover, LeftoverDetail, SkippedCleanUp};
use crate::model::Scope;
use crate::snapshot::{Filter, Gap, Source, View};

/// By how much this machine's clock may differ from the API server's.
const CLOCK_SKEW: Span = Span(60);

/// What the recent journals on this machine say, of whichever cluster.
#[derive(Default)]
pub struct PastRuns {
    pub runs: Vec<PastRun>,
    /// The journals that could not be read.
    pub gaps: Vec<Gap>,
}

/// A run that removed finalizers.
pub struct PastRun {
    /// The UID of its cluster's namespace `kube-system`, if the run could read that.
    pub cluster: Option<String>,
    pub server: String,
    pub skipped: Vec<SkippedCleanUp>,
}

impl PastRuns {
    /// A cluster may be reached at several addresses, and a new cluster may get an old one's. So
    /// the address decides only where a UID is unknown.
    pub(super) fn skipped_in(&self, view: &View<'_>, scope: &Scope) -> Vec<Leftover> {
        if self.runs.is_empty() {
            return Vec::new();
        }
        let named = Filter::Name("kube-system".into());
        let system = view
            .list_at(Type::NAMESPACE, None, named, Depth::Cached)
            .items
            .pop();
        let own_uid = system.as_ref().and_then(|namespace| namespace.known_uid());
        let own_server = view.snapshot.provenance.as_ref().map(|taken| &taken.server);
        let is_of_this_cluster = |run: &&PastRun| match run.cluster.as_deref().zip(own_uid) {
            Some((uid, own)) => uid == own,
            None => Some(&run.server) == own_server,
        };
        let is_wanted = |skipped: &&SkippedCleanUp| {
            let is_after_the_snapshot =
                view.snapshot.source == Source::Saved && skipped.time > view.now().plus(CLOCK_SKEW);
            let is_in =
                |namespace: &str| homes(&skipped.object).iter().any(|home| home == namespace);
            !is_after_the_snapshot && scope.namespace().is_none_or(is_in)
        };
        let skipped = self
            .runs
            .iter()
            .filter(is_of_this_cluster)
            .flat_map(|run| &run.skipped);
        skipped
            .filter(is_wanted)
            .map(|skipped| leftover(view, skipped))
            .collect()
    }
}

fn leftover(view: &View<'_>, skipped: &SkippedCleanUp) -> Leftover {
    let recorded = &skipped.object;
    let found = LeftoverDetail::Skipped(skipped.clone().into()).of(recorded);
    // A journal has only the kind, and `--exclude` goes by the type that the cluster serves.
    let served = view
        .discovery()
        .by_kind(&recorded.resource.api_version(), &recorded.resource.kind);
    let object: Obj = match served {
        Some(resource) => Object {
            resource: resource.clone(),
            ..Object::clone(recorded)
        }
        .into(),
        None => recorded.clone(),
    };
    let home = homes(recorded).into_iter().next();
    Leftover {
        object,
        home,
        ..found
    }
    .certain_if(skipped.is_confirmed)
}
