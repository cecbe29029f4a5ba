//! The Secrets and ServiceAccounts that a custom resource's spec names, and that its clean-up
//! probably needs. `api/conventions.rs` finds the names, and this file looks the objects up.
//!
//! That the clean-up needs them is a guess. It gives way to the catalogue, and to a controller that
//! complains of something else.

use super::clean_up;
use super::complaints::Complaints;
use super::controller::HeldObject;
use crate::api::{Depth, Obj, Prerequisite, Type, prerequisites};
use crate::attribution::Candidate;
use crate::causes::ControllerState;
use crate::model::{Race, VerdictBuilder};
use crate::snapshot::Filter;

/// Parts of an error that a missing Secret or ServiceAccount can be behind.
const ABOUT_CREDENTIALS: [&str; 8] = [
    "secret",
    "account",
    "credential",
    "token",
    "auth",
    "login",
    "log in",
    "not found",
];

impl HeldObject<'_> {
    /// Each prerequisite, with the object if it exists. Those that could not be read are left out.
    pub(super) fn prerequisites(&self) -> impl Iterator<Item = (Prerequisite, Option<Obj>)> {
        let entry = self.attribution.clues.entry();
        let does_without = entry.is_some_and(|entry| entry.finishes_without_credentials);
        let named = if self.held.resource.is_built_in() || does_without {
            Vec::new()
        } else {
            prerequisites(self.held.body())
        };
        named.into_iter().filter_map(|mut needed| {
            let found = self.look_up(&needed)?;
            let own_namespace = self.held.namespace().map(str::to_owned);
            needed.namespace = match &found {
                Some(found) => found.namespace().map(str::to_owned),
                // The Secret of a cluster-scoped object may be in any namespace that a flag names.
                None => Some(needed.namespace.or(own_namespace)?),
            };
            Some((needed, found))
        })
    }

    /// A Secret with no namespace may be in the held object's, or in the controller's. `None` if
    /// one of those could not be read.
    fn look_up(&self, needed: &Prerequisite) -> Option<Option<Obj>> {
        let mut namespaces = Vec::from_iter(needed.namespace.as_deref().or(self.held.namespace()));
        if needed.namespace.is_none() && needed.wanted == Type::SECRET {
            let workloads = self
                .candidates()
                .iter()
                .map(|candidate| &candidate.workload);
            namespaces.extend(workloads.filter_map(|workload| workload.namespace()));
        }
        let view = self.simulation.context.view;
        for namespace in namespaces {
            let by_name = Filter::Name(needed.name.as_str().into());
            let listed = view.list_at(needed.wanted, Some(namespace), by_name, Depth::Metadata);
            if let Some(found) = listed.complete().ok()?.pop() {
                // What the held object owns was made by its controller, and is no input.
                let is_output = found.owners.iter().any(|owner| owner.uid == self.held.uid);
                return (!is_output).then_some(Some(found));
            }
        }
        Some(None)
    }

    /// The first prerequisite that is missing, or that the deletion has taken.
    pub(super) fn lacks_prerequisite(&self) -> Option<ControllerState> {
        let (needed, found) = self.prerequisites().find(|(needed, found)| match found {
            Some(found) => self.simulation.is_gone(found),
            None => self.may_miss(needed),
        })?;
        if found.is_some() {
            self.simulation.name_race(Race::Prerequisite);
        }
        let kind = if needed.wanted == Type::SECRET {
            "Secret"
        } else {
            "ServiceAccount"
        };
        Some(ControllerState::Lacks {
            kind: kind.into(),
            name: needed.name,
            namespace: needed.namespace.unwrap_or_default(),
            field: needed.field,
            goes_with_it: found.is_some(),
        })
    }

    /// Whether the absence of what the spec names can be what holds the deletion.
    fn may_miss(&self, needed: &Prerequisite) -> bool {
        let context = self.simulation.context;
        let said = Complaints::about(context, self.held);
        if said.names(&needed.name) {
            return true;
        }
        let complains_of_something_else =
            said.has_fresh_failure() && !said.speak_of(&ABOUT_CREDENTIALS);
        // An object that lives well without the Secret does not need it, and `prod/db` in a cluster
        // with no such namespace is a name in some vault.
        let has_its_namespace = || {
            needed
                .namespace
                .as_ref()
                .is_some_and(|name| matches!(context.namespace(name), Ok(Some(_))))
        };
        !complains_of_something_else
            && (needed.is_reference || (context.is_overdue(self.held) && has_its_namespace()))
    }

    /// Checks the RBAC of the ServiceAccount that the spec names, if the controller acts as that
    /// account.
    pub(super) fn account_lacks_rights(
        &self,
        verdict: &mut VerdictBuilder<'_>,
        chosen: Option<&Candidate>,
    ) -> Option<ControllerState> {
        let context = self.simulation.context;
        let mut accounts = self
            .prerequisites()
            .filter_map(|(_, found)| found)
            .filter(|found| found.is(Type::SERVICE_ACCOUNT));
        let lack = accounts.find_map(|account| clean_up::lacks_rights(verdict, &account))?;
        // If the controller does not act as other accounts, this one is for the object's Pods,
        // which may well need no RBAC.
        let rights = context
            .attributions
            .account_of(context.view, &chosen?.workload);
        rights.acts_as_other_accounts(context.view).then_some(lack)
    }
}
