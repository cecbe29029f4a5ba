//! PVs that stand for one disk, as after a restore or a static PV made from an old handle.
//! Destroying the disk through one of them takes the data of all.

use foldhash::HashMap;

use crate::api::{Obj, Type, volume};
use crate::snapshot::{Filter, View};

pub struct SharedDisks {
    /// By CSI driver and volume handle.
    volumes: HashMap<(String, String), Vec<Obj>>,
}

impl SharedDisks {
    /// Whoever judges PVs has listed them, and reports the gap if that failed.
    pub fn new(view: &View<'_>) -> Self {
        let mut volumes: HashMap<_, Vec<Obj>> = HashMap::default();
        for stored in view.list(Type::VOLUME, None, Filter::All).items {
            if let Some(disk) = volume::disk(&stored) {
                volumes.entry(disk).or_default().push(stored);
            }
        }
        Self { volumes }
    }

    /// The other PVs for this PV's disk.
    pub fn others(&self, stored: &Obj) -> impl Iterator<Item = &Obj> {
        let all = volume::disk(stored).and_then(|disk| self.volumes.get(&disk));
        all.into_iter().flatten().filter(move |it| *it != stored)
    }
}
