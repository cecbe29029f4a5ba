//! The program's planner, with a world for its cluster.

use std::sync::Arc;

use super::world::World;
use crate::analysis::Request;
use crate::api::{Depth, Obj, Time};
use crate::cli::options::{self, Mode};
use crate::execute::Options;
use crate::plan::{Approval, Fix, Plan, Teardown};
use crate::snapshot::{Snapshot, Source, View};
use crate::tests::builder::*;
use crate::tests::harness;

pub struct Program {
    pub request: Request,
    mode: Mode,
}

/// What the first look settles for the whole run.
pub struct Outset {
    /// The targets that a fix goes on with.
    pub stuck: Vec<Obj>,
    /// The `helm uninstall` that the report will end in.
    pub uninstall: Option<String>,
}

impl Program {
    pub fn new(line: &str) -> anyhow::Result<Self> {
        let cli = harness::parse(line)?;
        let (request, _) = options::request(&cli)?;
        Ok(Self {
            mode: options::mode(&cli, &request)?,
            request,
        })
    }

    pub fn options(&self) -> &Options {
        let (Mode::Fix(_, options) | Mode::Teardown(.., options)) = &self.mode else {
            panic!("it would not write")
        };
        options
    }

    pub fn plan_first(&self, world: &World) -> anyhow::Result<(Plan, Outset)> {
        let (analysis, plan) = self.look(
            world,
            |fix, view| fix.plan_first(view),
            |it, view| it.plan_first(view),
        )?;
        let uninstall = plan.uninstalls.first().map(|command| command.render(&[]));
        Ok((
            plan,
            Outset {
                stuck: analysis.failing(),
                uninstall,
            },
        ))
    }

    pub fn replan(
        &self,
        world: &World,
        stuck: &[Obj],
        approval: &Approval,
        earlier: &Plan,
    ) -> anyhow::Result<Plan> {
        self.look(
            world,
            |fix, view| fix.replan(view, stuck),
            |it, view| it.replan(view, approval, earlier),
        )
    }

    /// Makes passes until one has all the reads that it needs.
    fn look<T>(
        &self,
        world: &World,
        fix: impl Fn(Fix<'_>, &View<'_>) -> anyhow::Result<T>,
        teardown: impl Fn(Teardown<'_>, &View<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (request, cluster) = (&self.request, cluster![world.objects().cloned()]);
        let (objects, now) = (cluster.objects(), Time::parse(&world.now()).unwrap());
        let mut snapshot =
            Snapshot::new(Source::Cluster, Arc::new(harness::discovery(&cluster)), now);
        snapshot.default_namespace = Some(SHOP.into());
        for _ in 0..harness::MOST_PASSES {
            let view = View::new(&snapshot, Depth::Metadata);
            let planned = match &self.mode {
                Mode::Fix(fix_policy, _) => fix(
                    Fix {
                        request,
                        fix_policy,
                    },
                    &view,
                )?,
                Mode::Teardown(policy, fix_policy, _) => teardown(
                    Teardown {
                        request,
                        fix_policy,
                        policy: *policy,
                        caller: None,
                    },
                    &view,
                )?,
                Mode::Report | Mode::Wait(_) => panic!("it would not write"),
            };
            let needs = view.needs();
            if needs.is_empty() {
                return Ok(planned);
            }
            drop(view);
            for read in needs {
                let (name, answer) = harness::answer(&cluster, &objects, &read);
                snapshot.record(
                    read,
                    answer.unwrap_or_else(|refusal| panic!("{name}: {}", refusal.message)),
                );
            }
        }
        panic!("the reads never end");
    }
}
