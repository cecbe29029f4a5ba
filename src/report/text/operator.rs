//! What the text report says of an operator as a whole.

use std::collections::BTreeSet;

use super::headline::reservation;
use crate::report::wire::{Operator, Report};
use crate::text::some_of;

/// `of_objects` is the headline that the targets would have by themselves.
pub fn headline(
    report: &Report,
    operator: &Operator,
    on_cluster: &str,
    of_objects: &str,
) -> String {
    let name = &operator.name;
    if !operator.found {
        let reservation = reservation(report);
        return format!(
            "There is no operator {name}{on_cluster}{reservation}, so there is nothing to do."
        );
    }
    let workloads = operator.workloads.iter();
    let namespaces: BTreeSet<&String> = workloads.flat_map(|it| &it.namespace).collect();
    let place = match some_of(namespaces, 3) {
        names if names.is_empty() => names,
        names => format!(" in {names}"),
    };
    format!("Operator {name}{place}{on_cluster}: {of_objects}")
}
