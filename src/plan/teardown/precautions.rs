//! Clean-ups go first, and the caller's rights last.
//!
//! `order` knows what a clean-up is seen to need. It cannot know that an operator logs in with a
//! Secret in a third namespace. So every other delete waits its turn until the clean-ups are done,
//! which costs seconds. The exception is a clean-up that is shown to be unrelated, as its
//! controller has rights in other namespaces only: previews that each have their own operator do
//! not wait for each other.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::order::{Order, PlainDelete};
use crate::api::{Name, Obj, Type};
use crate::model::{Context, controllers_of, has_third_party_finalizer, is_third_party};
use crate::plan::StagePurpose;
use crate::plan::gate::GateGroup;

/// Clean-ups, by which deletes could spoil them.
#[derive(Default)]
struct CleanUps {
    /// Those whose controller may read anything.
    unconfined: GateGroup,
    confined: GateGroup,
    /// The confined ones, under each namespace in which their controllers have rights.
    by_namespace: HashMap<Name, GateGroup>,
}

impl CleanUps {
    fn of<'o>(context: &Context<'_>, objects: impl Iterator<Item = &'o Obj>) -> Self {
        let (mut clean_ups, mut known) = (Self::default(), HashMap::default());
        for object in objects {
            let Some(namespaces) = reach_of(context, object, &mut known) else {
                Rc::make_mut(&mut clean_ups.unconfined).insert(object.clone());
                continue;
            };
            Rc::make_mut(&mut clean_ups.confined).insert(object.clone());
            for namespace in namespaces {
                Rc::make_mut(clean_ups.by_namespace.entry(namespace).or_default())
                    .insert(object.clone());
            }
        }
        clean_ups
    }

    fn that_may_need(&self, object: &Obj) -> impl Iterator<Item = GateGroup> {
        let home = if object.is(Type::NAMESPACE) {
            Some(&object.name)
        } else {
            object.namespace.as_ref()
        };
        let confined = home.map_or(Some(&self.confined), |home| self.by_namespace.get(home));
        [Some(&self.unconfined), confined]
            .into_iter()
            .flatten()
            .filter(|group| !group.is_empty())
            .cloned()
    }
}

type Confinements = HashMap<Obj, Option<BTreeSet<Name>>>;

/// The namespaces in which an object's clean-up can need anything. `None` if that is not shown to
/// be only some.
fn reach_of(
    context: &Context<'_>,
    object: &Obj,
    known: &mut Confinements,
) -> Option<BTreeSet<Name>> {
    let mut reach = BTreeSet::from([object.namespace.clone()?]);
    for finalizer in object
        .finalizers
        .iter()
        .filter(|name| is_third_party(object, name))
    {
        let controllers =
            Some(controllers_of(context, object, finalizer)).filter(|found| !found.is_empty())?;
        for workload in controllers.iter().map(|controller| &controller.workload) {
            let confine = || {
                context
                    .attributions
                    .account_of(context.view, workload)
                    .confined_to()
            };
            reach.extend(
                known
                    .entry(workload.clone())
                    .or_insert_with(confine)
                    .clone()?,
            );
            reach.extend(workload.namespace.clone());
        }
    }
    Some(reach)
}

impl PlainDelete<'_> {
    pub(super) fn put_clean_ups_first(&self, order: &mut Order) {
        let context = self.context();
        let is_third_partys = |object: &&Obj| {
            let is_manifest = object.known_uid().is_none() && order.spoilable.contains(*object);
            is_manifest || (self.impact.is_sure(object) && has_third_party_finalizer(object))
        };
        let starter_of = |object: &Obj| order.starters.get(object).and_then(Option::as_ref);
        // A volume's clean-up may begin with the delete of a whole namespace, which has to wait for
        // the other clean-ups.
        let is_late = |object: &&Obj| {
            starter_of(object).is_some_and(|it| it.is_any(&[Type::NAMESPACE, Type::CRD]))
        };
        let all = || order.starters.keys().filter(is_third_partys);
        let early = CleanUps::of(context, all().filter(|object| !is_late(object)));
        let late = CleanUps::of(context, all().filter(is_late));
        let late_starters: HashSet<Obj> = all()
            .filter(is_late)
            .filter_map(starter_of)
            .cloned()
            .collect();
        for (object, delete) in order
            .deletes
            .iter_mut()
            .filter(|(_, delete)| delete.purpose != StagePurpose::CleanUp)
        {
            delete.turn.extend(early.that_may_need(object));
            if !late_starters.contains(object) {
                delete.turn.extend(late.that_may_need(object));
            }
        }
    }

    /// `rights` are the caller's own.
    pub(super) fn put_own_rights_last(&self, rights: &[Obj], order: &mut Order) {
        let mut last: HashSet<Obj> = HashSet::default();
        for right in rights {
            // A role or a binding that goes with its namespace gave rights only in there.
            let matters =
                |taker: &&Obj| !taker.is(Type::NAMESPACE) || right.is(Type::SERVICE_ACCOUNT);
            last.extend(self.takers(right).iter().filter(matters).cloned());
        }
        let goes_with_the_last =
            |object: &&Obj| self.takers(object).iter().any(|taker| last.contains(taker));
        let others: GateGroup = Rc::new(
            order
                .deletes
                .keys()
                .filter(|it| !last.is_empty() && !goes_with_the_last(it))
                .cloned()
                .collect(),
        );
        for (_, delete) in order
            .deletes
            .iter_mut()
            .filter(|(object, _)| last.contains(*object) && !others.is_empty())
        {
            delete.purpose = StagePurpose::OwnRights;
            delete.turn.push(others.clone());
        }
    }
}
