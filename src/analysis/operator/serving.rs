//! An operator's Services, the webhook configurations and APIServices that call them, and its
//! leader-election Leases.

use serde_json::Value;

use super::StayReason;
use super::parts::{LabelTie, Parts};
use crate::api::{Json, Labels, OWN_NAMESPACES, Obj, Selector, Type};
use crate::attribution::{health, lease};

impl Parts<'_, '_> {
    pub fn add_serving(&mut self) {
        let services = self.add_services();
        for kind in Type::WEBHOOKS.into_iter().chain([Type::API_SERVICE]) {
            for registration in self.list(kind, None) {
                self.add_registration(&registration, &services);
            }
        }
        self.add_leases();
    }

    /// Returns the Services in the operator's namespaces.
    fn add_services(&mut self) -> Vec<Obj> {
        let services: Vec<Obj> = self
            .homes()
            .into_iter()
            .flat_map(|home| self.list(Type::SERVICE, Some(home)))
            .collect();
        let others = self.other_workloads();
        for service in &services {
            let selector = Selector::from_map(service.body().at("/spec/selector"));
            let selects = |workload: &Obj| {
                workload.namespace == service.namespace
                    && !selector.is_empty()
                    && selector.matches(&pod_labels(workload))
            };
            let is_in_front = self.own.workloads.iter().any(selects);
            match others.iter().find(|other| selects(other)) {
                Some(other) if is_in_front => {
                    self.leave(service, StayReason::Shared((*other).clone()))
                }
                None if is_in_front || matches!(self.label_tie(service), LabelTie::Own) => {
                    self.claim(service)
                }
                _ => {}
            }
        }
        services
    }

    fn add_registration(&mut self, registration: &Obj, services: &[Obj]) {
        let body = registration.body();
        let webhooks = body
            .list("/webhooks")
            .iter()
            .map(|it| it.at("/clientConfig/service"));
        let called: Vec<&Value> = webhooks
            .chain(
                registration
                    .is(Type::API_SERVICE)
                    .then(|| body.at("/spec/service")),
            )
            .collect();
        let is_own = |named: &&&Value| {
            services.iter().any(|service| {
                service.namespace() == named.some_text("/namespace")
                    && service.name == named.text("/name")
                    && self.goes(service)
            })
        };
        let own = called.iter().filter(is_own).count();
        // An APIService with no Service is the API server's own record of a CRD's group.
        let is_local = registration.is(Type::API_SERVICE) && called.iter().all(|it| it.is_null());
        let calls_no_service = called.iter().all(|it| it.is_null());
        let is_labelled = matches!(self.label_tie(registration), LabelTie::Own);
        if is_local {
            return;
        }
        if (own > 0 && own == called.len()) || (is_labelled && calls_no_service) {
            self.claim(registration);
        } else if own > 0 {
            self.leave(registration, StayReason::CallsOthers);
        } else if is_labelled {
            self.leave(registration, StayReason::Likely);
        }
    }

    /// A holder's name begins with its Pod's, and so with its workload's. That is enough in the
    /// operator's own namespace, unless another workload there has a longer such name.
    fn add_leases(&mut self) {
        let view = self.context.view;
        let pods: Vec<Obj> = self
            .own
            .workloads
            .iter()
            .flat_map(|it| health::pods(view, it).items)
            .collect();
        let others = self.other_workloads();
        for held in self.list(Type::LEASE, None) {
            let is_holder = |object: &&Obj| lease::is_held_by(&held, &object.name);
            let is_beside = |workload: &&Obj| workload.namespace == held.namespace;
            let Some(own) = self
                .own
                .workloads
                .iter()
                .filter(is_holder)
                .max_by_key(|it| it.name.len())
            else {
                continue;
            };
            let mut rivals = others.iter().copied().filter(is_holder);
            // Copies may have Pods of the same names, as StatefulSets always do.
            let is_a_copys = !is_beside(&own) && rivals.clone().any(|rival| is_beside(&rival));
            let is_own_pod = pods.iter().any(|pod| is_holder(&pod))
                && !own.is(Type::STATEFUL_SET)
                && !is_a_copys;
            let is_at_home = is_beside(&own)
                && !held
                    .namespace()
                    .is_some_and(|it| OWN_NAMESPACES.contains(&it))
                && !rivals
                    .clone()
                    .any(|rival| is_beside(&rival) && rival.name.len() >= own.name.len());
            if is_own_pod || is_at_home {
                self.claim(&held);
            } else if held.owners.is_empty() && rivals.next().is_none() {
                self.leave(&held, StayReason::Likely);
            }
        }
    }
}

/// The labels that a workload's Pods have.
fn pod_labels(workload: &Obj) -> Labels {
    if workload.is(Type::CRON_JOB) {
        return Labels::default();
    }
    let maps = [
        "/spec/template/metadata/labels",
        "/spec/selector/matchLabels",
    ];
    let pairs = maps
        .into_iter()
        .flat_map(|map| workload.body().entries(map));
    Labels::new(pairs.map(|(key, value)| (key, value.text(""))))
}
