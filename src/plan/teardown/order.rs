//! Derives an order from the model's links: which objects to delete, and what must be gone before each delete.
//!
//! A *clean-up* is an object whose deletion needs other objects to stay, such as its controller. Whatever would take
//! one of those along has to wait for it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::registrations::Registration;
use crate::api::{Obj, Object, Type};
use crate::causes::Code;
use crate::model::{Hold, Link, Rule, Simulation, Verdict, is_third_party, reachable};
use crate::plan::Purpose;

type Objects = BTreeSet<Obj>;

#[derive(Clone)]
pub struct Delete {
    pub purpose: Purpose,
    pub after: Objects,
}

pub struct Order {
    pub deletes: BTreeMap<Obj, Delete>,
    /// Each clean-up that some delete would spoil, with the delete that sets it going unless it is under way.
    pub first: BTreeMap<Obj, Option<Obj>>,
}

/// What a plain delete of the targets takes, if nothing hangs.
pub struct Deletion<'d> {
    simulation: &'d Simulation<'d>,
    present: Simulation<'d>,
    targets: HashSet<&'d Obj>,
    pub doomed: Objects,
    takers: RefCell<HashMap<Obj, Rc<Objects>>>,
}

pub fn is_held(object: &Object) -> bool {
    object.finalizers.iter().any(|name| is_third_party(object, name))
}

impl<'d> Deletion<'d> {
    /// `simulation` has run that delete with every cause lifted, and has recorded needs.
    pub fn new(simulation: &'d Simulation<'d>, targets: &'d [Obj]) -> Self {
        let doomed = simulation.gone().chain(simulation.newly_deleted()).chain(targets).cloned().collect();
        let present = Simulation::present(simulation.context);
        Self { simulation, present, targets: targets.iter().collect(), doomed, takers: RefCell::default() }
    }

    /// `suspected` has the objects that may get a finalizer which files do not show, each with its operator.
    pub fn order(&self, suspected: &[(Obj, Obj)], registrations: &[Registration]) -> Order {
        let clean_ups = self.clean_ups(suspected, registrations);
        let plain = |target: &Obj| {
            if target.is_any(&[Type::NAMESPACE, Type::CRD]) { Purpose::NamespacesAndCrds } else { Purpose::Rest }
        };
        let unordered = |purpose| Delete { purpose, after: Objects::new() };
        let mut deletes: BTreeMap<Obj, Delete> =
            self.targets.iter().map(|target| ((*target).clone(), unordered(plain(target)))).collect();
        let mut starters = BTreeMap::new();
        for (object, spoilers) in &clean_ups {
            let starter = self.starter(object, spoilers);
            if let Some(starter) = starter.as_ref().filter(|starter| plain(starter) == Purpose::Rest) {
                deletes.insert(starter.clone(), unordered(Purpose::CleanUp));
            }
            starters.insert(object.clone(), starter);
        }
        let mut first = BTreeMap::new();
        for (object, spoilers) in &clean_ups {
            for spoiler in spoilers.iter().filter(|spoiler| *spoiler != object) {
                if let Some(delete) = deletes.get_mut(spoiler) {
                    delete.after.insert(object.clone());
                    first.insert(object.clone(), starters[object].clone());
                }
            }
        }
        self.hold_back_neighbours(&clean_ups, &mut deletes);
        self.unregister_just_in_time(registrations, &mut deletes);
        self.delay_what_would_be_remade(&mut deletes);
        open_rings(&starters, &mut deletes);
        Order { deletes, first }
    }

    /// The object, and all in the deletion whose own deletion would take it along.
    pub fn takers(&self, object: &Obj) -> Rc<Objects> {
        let find = || {
            let above = |below: &Obj| {
                let above =
                    self.simulation.context.above(below).into_iter().chain(self.simulation.deleted_by(below).cloned());
                above.filter(|above| self.doomed.contains(above)).collect()
            };
            Rc::new(reachable(object, above).into_iter().collect())
        };
        self.takers.borrow_mut().entry(object.clone()).or_insert_with(find).clone()
    }

    /// Each clean-up, with all whose deletion would spoil it.
    fn clean_ups(&self, suspected: &[(Obj, Obj)], registrations: &[Registration]) -> BTreeMap<Obj, Objects> {
        let context = self.simulation.context;
        // Without its registration, nobody calls a backend.
        let uncalled: HashSet<&Obj> = registrations.iter().flat_map(|registration| &registration.backend).collect();
        let mut needs: BTreeMap<Obj, Objects> = BTreeMap::new();
        for (object, needed) in self.simulation.needs() {
            let needed = needed.iter().filter(|needed| is_held(object) || !uncalled.contains(needed));
            needs.entry(object.clone()).or_default().extend(needed.cloned());
        }
        suspected
            .iter()
            .for_each(|(object, operator)| _ = needs.entry(object.clone()).or_default().insert(operator.clone()));
        // A namespace or a CRD that is being deleted takes no new objects, which a clean-up may have to create.
        for object in
            self.doomed.iter().filter(|object| is_held(object)).chain(suspected.iter().map(|(object, _)| object))
        {
            needs
                .entry(object.clone())
                .or_default()
                .extend(context.namespace_of(object).into_iter().chain(context.crd_of(object)));
        }
        let patient = self.patient_deleters();
        let mut clean_ups: BTreeMap<Obj, Objects> = BTreeMap::new();
        let mut open: Vec<(Obj, Objects)> = Vec::new();
        for (object, needed) in needs {
            let needed = needed.iter().filter(|needed| self.doomed.contains(*needed));
            let spoilers = needed.flat_map(|needed| Objects::clone(&self.takers(needed)));
            let waits_for_it = |spoiler: &Obj| patient.get(spoiler).is_some_and(|awaited| awaited.contains(&object));
            let spoilers: Objects = spoilers.filter(|spoiler| !waits_for_it(spoiler)).collect();
            if is_held(&object) || !spoilers.is_empty() {
                open.push((object, spoilers));
            }
        }
        // What uses a clean-up has to go before it, and so before the same deletes.
        while let Some((object, spoilers)) = open.pop() {
            let is_new = clean_ups.get(&object).is_none_or(|known| !spoilers.is_subset(known));
            if is_new {
                open.extend(self.users(&object).map(|user| (user, spoilers.clone())));
                clean_ups.entry(object).or_default().extend(spoilers);
            }
        }
        clean_ups
    }

    /// The objects whose controllers keep an order of their own, each with all that it waits for.
    fn patient_deleters(&self) -> HashMap<&Obj, HashSet<Obj>> {
        let deleters =
            self.doomed.iter().filter(|object| is_held(object) && !object.is_any(&[Type::NAMESPACE, Type::CRD]));
        let awaited = |object: &Obj| self.simulation.awaited_by(object).cloned().collect();
        deleters.map(|deleter| (deleter, reachable(deleter, awaited).into_iter().collect())).collect()
    }

    fn users(&self, object: &Obj) -> impl Iterator<Item = Obj> {
        let verdicts = object
            .finalizers
            .iter()
            .map(|name| self.present.judge(&Rule::Release(Hold::Finalizer(name.clone())).on(object)));
        let users = verdicts.flat_map(|Verdict { causes, waits, .. }| {
            let live = causes.into_iter().filter(|cause| cause.code() == Code::InUse).map(|cause| cause.object);
            live.chain(waits.into_iter().filter(|wait| wait.link == Link::User).map(|wait| wait.on))
        });
        users.filter(|user| self.doomed.contains(user))
    }

    /// What to delete so that a clean-up begins unspoilt. `None` if it has begun, or nothing can be deleted for it.
    fn starter(&self, object: &Obj, spoilers: &Objects) -> Option<Obj> {
        if object.deletion.is_some() || self.present.removal_of(object).is_some() {
            return None;
        }
        let mut line =
            reachable(object, |below| self.remakers(below).filter(|above| !spoilers.contains(above)).collect());
        let takers = self.takers(object);
        let mut harmless = takers.iter().filter(|taker| !spoilers.contains(*taker) && self.targets.contains(taker));
        match line.iter().rfind(|above| self.targets.contains(above)).or_else(|| harmless.next()) {
            Some(target) => Some(target.clone()),
            // A volume goes only by way of its claim.
            None => line
                .pop()
                .filter(|top| !top.is(Type::VOLUME) && !top.comes_with_every_namespace() && top.deletion.is_none()),
        }
    }

    /// The objects in the deletion whose controllers would make this one again, or want to delete it themselves.
    fn remakers(&self, object: &Obj) -> impl Iterator<Item = Obj> {
        let controls = |above: &Obj| object.controller().is_some_and(|owner| owner.uid == above.uid);
        let above = self.simulation.context.owners_of(object).chain(self.simulation.deleted_by(object));
        let is_remaker = move |above: &&Obj| {
            self.doomed.contains(*above)
                && !above.is_any(&[Type::NAMESPACE, Type::CRD, Type::NODE])
                && (controls(above) || is_held(above))
        };
        above.filter(is_remaker).cloned()
    }

    /// A clean-up may read anything beside its object or its controller, and its controller may hold any role.
    fn hold_back_neighbours(&self, clean_ups: &BTreeMap<Obj, Objects>, deletes: &mut BTreeMap<Obj, Delete>) {
        let mut by_namespace: HashMap<Option<&str>, Objects> = HashMap::default();
        for (object, spoilers) in clean_ups
            .iter()
            .filter(|(object, spoilers)| is_held(object) || object.known_uid().is_none() && !spoilers.is_empty())
        {
            let controllers = || spoilers.iter().filter(|spoiler| spoiler.is_any(&Type::WORKLOADS));
            let homes =
                controllers().map(|controller| controller.namespace()).chain(controllers().next().map(|_| None));
            for home in homes.chain(object.namespace().map(Some)) {
                by_namespace.entry(home).or_default().insert(object.clone());
            }
        }
        for (target, delete) in deletes.iter_mut().filter(|(_, delete)| delete.purpose == Purpose::Rest) {
            delete.after.extend(
                by_namespace.get(&target.namespace()).into_iter().flatten().filter(|held| *held != target).cloned(),
            );
        }
    }

    /// A webhook or an API stays registered for as long as its backend stays.
    fn unregister_just_in_time(&self, registrations: &[Registration], deletes: &mut BTreeMap<Obj, Delete>) {
        let takers = |registration: &Registration| -> Objects {
            registration.backend.iter().flat_map(|part| Objects::clone(&self.takers(part))).collect()
        };
        let after = |registration| {
            takers(registration)
                .iter()
                .filter_map(|taker| deletes.get(taker))
                .flat_map(|delete| delete.after.clone())
                .collect()
        };
        let afters: Vec<Objects> = registrations.iter().map(after).collect();
        for (registration, after) in registrations.iter().zip(afters) {
            for taker in takers(registration) {
                deletes.entry(taker).and_modify(|delete| _ = delete.after.insert(registration.object.clone()));
            }
            deletes.insert(registration.object.clone(), Delete { purpose: Purpose::Registrations, after });
        }
    }

    fn delay_what_would_be_remade(&self, deletes: &mut BTreeMap<Obj, Delete>) {
        let known = deletes.clone();
        for (object, delete) in deletes {
            let remakers = reachable(object, |below| self.remakers(below).collect());
            let theirs =
                remakers.iter().filter_map(|above| known.get(above)).filter(|above| !above.after.contains(object));
            delete.after.extend(theirs.flat_map(|above| above.after.clone()));
        }
    }
}

/// Deletes that wait for each other are sent together. The check of the plan shows whether that works.
fn open_rings(starters: &BTreeMap<Obj, Option<Obj>>, deletes: &mut BTreeMap<Obj, Delete>) {
    let places: HashMap<Obj, usize> = deletes.keys().cloned().zip(0..).collect();
    let place_of_starter =
        |awaited: &Obj| places.get(starters.get(awaited).map_or(Some(awaited), Option::as_ref)?).copied();
    let edges = deletes
        .values()
        .enumerate()
        .flat_map(|(place, delete)| delete.after.iter().filter_map(place_of_starter).map(move |other| (place, other)));
    let rings = kosaraju_scc(&DiGraphMap::<usize, ()>::from_edges(edges)).into_iter().enumerate();
    let ring_of: HashMap<usize, usize> =
        rings.flat_map(|(ring, members)| members.into_iter().map(move |member| (member, ring))).collect();
    for (place, delete) in deletes.values_mut().enumerate() {
        delete
            .after
            .retain(|awaited| place_of_starter(awaited).is_none_or(|other| ring_of.get(&other) != ring_of.get(&place)));
    }
}
