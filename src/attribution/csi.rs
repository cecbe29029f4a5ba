//! Tells one CSI driver's workloads from another's.
//!
//! All drivers run the same sidecars with the same rights, so only the driver's name tells them
//! apart. A workload has that name in its arguments, which are never kept. So its other names are
//! compared with the driver's: `csi-azuredisk-controller` fits `disk.csi.azure.com`.
//!
//! One program may be installed twice, as `disk.acme.example` and `fast.disk.acme.example`. Its
//! workloads then fit both names. A registered driver that fits a workload as well as the held
//! object's driver does is called a *rival* here.

use std::collections::BTreeSet;

use super::lease;
use super::names::{has_phrase, is_distinctive, words};
use super::rbac::Access;
use super::score::Scorer;
use super::signal::{Signal, Tally};
use super::workload::Workload;
use crate::api::{Json, Obj, Type};
use crate::catalogue::NameList;
use crate::snapshot::{Filter, NotAvailable, View};

/// The held object's driver, and what the cluster has registered.
pub struct CsiDriver {
    pub name: String,
    /// Whether a CSIDriver, or an entry in some CSINode, has this driver's name.
    pub is_registered: bool,
    /// The other registered drivers, except those that a cloud hosts.
    others: BTreeSet<String>,
    /// The active Leases that are named after another driver.
    leases_of_others: Vec<Obj>,
    /// Why some registrations may be missing here.
    pub unseen: Vec<NotAvailable>,
}

impl CsiDriver {
    pub fn read(view: &View<'_>, name: &str, leases: &[Obj]) -> Self {
        // The attacher's finalizer spells the name with dashes for dots.
        let is_this = |other: &String| other.replace('.', "-") == name.replace('.', "-");
        let drivers = view.list(Type::CSI_DRIVER, None, Filter::All);
        let mut unseen = Vec::from_iter(drivers.unseen);
        let names = drivers.items.iter().map(|driver| driver.name.to_string());
        let mut others: BTreeSet<String> = names.collect();
        // There is a CSINode for every Node, so those are read only for a driver with no CSIDriver.
        if !others.iter().any(is_this) && !unseen.contains(&NotAvailable::Pending) {
            let nodes = view.list(Type::CSI_NODE, None, Filter::All);
            unseen.extend(nodes.unseen);
            let entries = nodes
                .items
                .iter()
                .flat_map(|node| node.body().list("/spec/drivers"));
            others.extend(entries.map(|entry| entry.text("/name").to_owned()));
        }
        let is_registered = others.iter().any(is_this);
        others.retain(|other| {
            let mut hosted = NameList::HostedDomains.names();
            !is_this(other) && !hosted.any(|domain| has_phrase(other, domain))
        });
        let mut driver = Self {
            name: name.to_owned(),
            leases_of_others: Vec::new(),
            is_registered,
            others,
            unseen,
        };
        driver.leases_of_others = leases
            .iter()
            .filter(|lease| !lease::has_expired(lease, view.now()))
            .filter(|lease| driver.is_of_other(lease))
            .cloned()
            .collect();
        driver
    }

    /// Whether a sidecar named this Lease after another driver. Where one driver's name has
    /// another's in it, the longer name counts.
    pub fn is_of_other(&self, lease: &Obj) -> bool {
        let names = self.others.iter().chain([&self.name]);
        let longest = names
            .filter(|name| has_phrase(&lease.name, name))
            .max_by_key(|name| name.len());
        longest.is_some_and(|name| *name != self.name)
    }

    /// The other drivers that have every word which the workload shares with this driver.
    fn rivals(&self, workload: &Workload) -> Vec<&str> {
        let shared: Vec<&str> = words_in(workload, &self.name).collect();
        let has_word = |other: &str, word: &str| words(other).any(|own| own.starts_with(word));
        let others = self.others.iter().map(String::as_str);
        others
            .filter(|other| !shared.is_empty() && shared.iter().all(|word| has_word(other, word)))
            .collect()
    }
}

impl Scorer<'_> {
    pub fn add_csi_signals(
        &self,
        workload: &Workload,
        driver: &CsiDriver,
        access: Access,
        tally: &mut Tally,
    ) {
        let driver = driver.name.as_str();
        let first_word = words(driver).find(|word| is_distinctive(word));
        let has_drivers_name = first_word.is_some_and(|word| has_word_of(workload, driver, word));
        let runs_sidecar = self.runs_sidecar(workload);
        let may_be_plugin = has_word_of(workload, driver, "csi") && access > Access::None;
        if has_drivers_name && (runs_sidecar || may_be_plugin) {
            let words = words_in(workload, driver).map(|_| 1).sum();
            tally.add(Signal::NamedAfterDriver { driver, words });
            if runs_sidecar {
                tally.add(Signal::RunsSidecar);
            }
        }
    }

    /// Whether the workload runs the sidecar that removes the finalizer, for whichever driver.
    pub fn runs_sidecar(&self, workload: &Workload) -> bool {
        let mut managers = self.clues.manager_names();
        self.catalogued_as(workload).is_some() || managers.any(|name| workload.mentions(name))
    }

    /// Whether the workload leads for another driver, and holds no active Lease of this one.
    pub fn leads_other_driver(&self, workload: &Workload, driver: &CsiDriver) -> bool {
        let mut of_others = driver.leases_of_others.iter();
        of_others.any(|lease| self.workload_holding(lease) == Some(&workload.object))
            && !self.has_active_lease(workload)
    }

    /// The rivals that the workload may serve in place of the held object's driver.
    pub fn rivals_for(&self, workload: &Workload) -> Vec<&str> {
        match &self.query.driver {
            Some(driver) if !self.has_active_lease(workload) => driver.rivals(workload),
            _ => Vec::new(),
        }
    }

    /// Whether these candidates all belong to rivals. That is so if the held object's driver is not
    /// registered, and no more of them run the sidecar than there are rivals to run it for.
    pub fn all_serve_rivals(&self, candidates: &[&Workload]) -> bool {
        let Some(driver) = &self.query.driver else {
            return false;
        };
        let rivals: Vec<Vec<&str>> = candidates.iter().map(|one| self.rivals_for(one)).collect();
        let distinct: BTreeSet<&&str> = rivals.iter().flatten().collect();
        let sidecars = candidates.iter().filter(|one| self.runs_sidecar(one));
        !driver.is_registered
            && driver.unseen.is_empty()
            && rivals.iter().all(|of_one| !of_one.is_empty())
            && sidecars.count() <= distinct.len()
    }

    fn has_active_lease(&self, workload: &Workload) -> bool {
        let leases = self.leases_of(workload);
        let now = self.view.now();
        leases.iter().any(|lease| !lease::has_expired(lease, now))
    }
}

/// The distinctive words of a driver's name that the workload has.
fn words_in<'d>(workload: &Workload, driver: &'d str) -> impl Iterator<Item = &'d str> {
    words(driver).filter(|word| is_distinctive(word) && has_word_of(workload, driver, word))
}

/// Workloads' names run a driver's words together, as in `azuredisk` and `rbdplugin`.
fn has_word_of(workload: &Workload, driver: &str, word: &str) -> bool {
    let has = |parts: [&str; 2]| workload.has_word(&parts.concat().to_ascii_lowercase());
    let mut others = words(driver).chain(["", "plugin", "driver"]);
    others.any(|other| has([word, other]) || has([other, word]))
}
