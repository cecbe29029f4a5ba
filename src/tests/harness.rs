//! Runs a command line, and answers its reads from memory.

use std::cell::RefCell;
use std::sync::Arc;

use serde_json::Value;

use super::builder::{Cluster, NOW, Refusal, Report, SHOP, Verb};
use crate::analysis::prepare;
use crate::api::{Depth, Discovery, Resource, StaleApi, Time, built_in_resources};
use crate::cli::options::Mode;
use crate::cli::{Cli, options};
use crate::commands::Reading;
use crate::execute::RunLog;
use crate::files::{self, Dump};
use crate::model::KEPT;
use crate::plan::{Account, Caller, Fix, Plan, Teardown};
use crate::report::Printer;
use crate::snapshot::{
    Answer, DryRunRequest, Failure, OtherCluster, Provenance, Query, Read, Snapshot, Source, View,
};

pub const MOST_PASSES: usize = 200;
const CONTEXT: &str = "prod-eu";
/// The context of every cluster that a deletion is followed into.
const SPOKE: &str = "edge";
const SERVER: &str = "https://prod-eu.example";
const SCREEN: Option<usize> = Some(80);

/// One pass of the program: what it would print, given what has been read so far.
fn print(view: &View<'_>, cli: &Cli, columns: Option<usize>) -> anyhow::Result<String> {
    let (request, _) = &options::request(cli)?;
    let printer = Printer {
        columns,
        colour: clap::ColorChoice::Never,
        ..options::printer(cli)
    };
    let log_of = |plan: &Plan| {
        let mut log = RunLog::of(plan);
        log.context = Some(CONTEXT.to_owned());
        log.server = SERVER.to_owned();
        log.dry_run = cli.dry_run.is_some();
        log
    };
    match &options::mode(cli, request)? {
        Mode::Fix(fix_policy, _) => {
            let (analysis, plan) = Fix {
                request,
                fix_policy,
            }
            .plan_first(view)?;
            printer.render(&analysis, &Plan::default(), Some(&log_of(&plan)))
        }
        Mode::Teardown(policy, fix_policy, _) => {
            let (analysis, plan) = Teardown {
                request,
                fix_policy,
                policy: *policy,
                caller: Some(caller()),
            }
            .plan_first(view)?;
            let mut log = log_of(&plan);
            (log.account, log.dry_run) = (Some(Account::foreseen(&log.approval)), true);
            printer.render(&analysis, &Plan::default(), Some(&log))
        }
        Mode::Report | Mode::Wait(_) => {
            let reading = Reading::new(cli, request, Default::default)?;
            let (analysis, order) = reading.answer(view, request)?;
            printer.answer(view.snapshot, request, &analysis, &order)
        }
    }
}

pub fn parse(arguments: &str) -> anyhow::Result<Cli> {
    Ok(Cli::from_words(
        ["why-stuck"]
            .into_iter()
            .chain(arguments.split_whitespace()),
    )?)
}

/// Who runs every teardown here.
pub fn caller() -> Caller {
    Caller {
        name: "pipeline".to_owned(),
        groups: Vec::new(),
    }
}

pub fn now() -> Time {
    Time::parse(NOW).unwrap()
}

/// What the program prints for a cluster, and the reads that it made, such as `list pods` or
/// `dry-run secrets`.
pub fn run(cluster: &Cluster, arguments: &str) -> anyhow::Result<(String, Vec<String>)> {
    let cli = parse(arguments)?;
    let floor = if cli.fix || cli.teardown {
        Depth::Metadata
    } else {
        Depth::Cached
    };
    let (request, _) = options::request(&cli)?;
    let amend = |snapshot: &mut Snapshot| prepare(snapshot, &request);
    let (_, printed, reads) = look_amended(cluster, floor, amend, |view| print(view, &cli, None))?;
    Ok((printed, reads))
}

/// What the program prints on a terminal of 80 columns.
pub fn on_screen(cluster: &Cluster, arguments: &str) -> String {
    let cli = parse(arguments).unwrap();
    let floor = if cli.fix || cli.teardown {
        Depth::Metadata
    } else {
        Depth::Cached
    };
    look(cluster, floor, |view| print(view, &cli, SCREEN))
        .unwrap()
        .1
}

/// Runs `analyse` until it asks for no more reads. Also returns the snapshot, and the reads that
/// were made.
pub fn look<T>(
    cluster: &Cluster,
    floor: Depth,
    analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
) -> anyhow::Result<(Snapshot, T, Vec<String>)> {
    look_amended(cluster, floor, |_| {}, analyse)
}

fn look_amended<T>(
    cluster: &Cluster,
    floor: Depth,
    amend: impl Fn(&mut Snapshot),
    analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
) -> anyhow::Result<(Snapshot, T, Vec<String>)> {
    let objects = cluster.objects();
    let mut snapshot = Snapshot::new(Source::Cluster, Arc::new(discovery(cluster)), now());
    snapshot.default_namespace = Some(SHOP.into());
    snapshot.provenance = Some(Provenance {
        context: Some(CONTEXT.to_owned()),
        server: SERVER.to_owned(),
        user: None,
        impersonated: None,
    });
    let mut reads = Vec::new();
    for _ in 0..MOST_PASSES {
        amend(&mut snapshot);
        let view = View::new(&snapshot, floor);
        let (result, needs) = (analyse(&view)?, view.needs());
        drop(view);
        if needs.is_empty() {
            return Ok((snapshot, result, reads));
        }
        for read in needs {
            let (name, answer) = answer(cluster, &objects, &read);
            let failed = |Refusal { status, message }| {
                Answer::Failed(Failure {
                    status: Some(status),
                    message,
                })
            };
            reads.push(name);
            snapshot.record(read, answer.unwrap_or_else(failed));
        }
    }
    panic!("the reads never end");
}

pub fn discovery(cluster: &Cluster) -> Discovery {
    let mut resources = built_in_resources();
    for served in cluster.custom_types() {
        resources.push(Resource::guessed(
            &served.api_version,
            &served.kind,
            served.namespaced,
        ));
    }
    let stale = cluster.stale_apis.iter().map(|api_version| {
        let (group, version) = api_version.split_once('/').unwrap();
        StaleApi {
            group: group.into(),
            version: version.into(),
            server_agrees: true,
        }
    });
    Discovery::new(resources, stale.collect(), true, cluster.minor)
}

pub fn answer(
    cluster: &Cluster,
    objects: &[Value],
    read: &Read,
) -> (String, Result<Answer, Refusal>) {
    match read {
        Read::Context(to) => {
            let found = cluster
                .spoke(&to.to_string())
                .map(|_| OtherCluster::NotDialled(SPOKE.into()));
            (
                "context".to_owned(),
                Ok(Answer::Cluster(found.unwrap_or(OtherCluster::NoContext))),
            )
        }
        Read::Discovery(to, context) => {
            let discovery = Arc::new(discovery(cluster.spoke(&to.to_string()).unwrap()));
            let snapshot = Snapshot::new(Source::Cluster, discovery, now()).into();
            (
                "discovery".to_owned(),
                Ok(Answer::Cluster(OtherCluster::Read(
                    context.clone(),
                    snapshot,
                ))),
            )
        }
        Read::Elsewhere(to, _, read) => {
            let spoke = cluster.spoke(&to.to_string()).unwrap();
            let (name, answer) = answer(spoke, &spoke.objects(), read);
            (format!("there: {name}"), answer)
        }
        Read::Objects(query, depth) => {
            let readable = cluster.read(&query.resource.plural, &query.resource.version);
            let is_cached = cluster.has_warm_cache && !query.names_one_object();
            let readable = if is_cached { Ok(()) } else { readable };
            (
                format!("list {}", query.resource.plural),
                readable.map(|()| select(objects, query, *depth)),
            )
        }
        Read::Probe(probe) => {
            let verb = match probe.attempt {
                DryRunRequest::Delete => Verb::Delete,
                DryRunRequest::DeleteAtOnce => Verb::DeleteAtOnce,
                DryRunRequest::Touch | DryRunRequest::Keep(_) => Verb::Update,
                DryRunRequest::Status => Verb::UpdateStatus,
                DryRunRequest::Finalize => Verb::Finalize,
            };
            let restored = match &probe.attempt {
                DryRunRequest::Keep(_) => cluster.restored.iter().map(Into::into).collect(),
                _ => Vec::new(),
            };
            let accepted = cluster.dry_run(verb, &probe.resource.plural, probe.name.as_deref());
            (
                format!("dry-run {}", probe.resource.plural),
                accepted.map(|()| Answer::Accepted(restored)),
            )
        }
        Read::Release(holder) => {
            // The tests write a record as it is once decoded.
            let whole = objects
                .iter()
                .find(|object| object["metadata"]["uid"] == *holder.uid)
                .unwrap();
            let record = serde_json::from_value(whole["record"].clone())
                .map_err(|_| Refusal::new(500, "spoilt"));
            (
                format!("record {}", holder.name),
                record.map(|record| Answer::Release(Some(record))),
            )
        }
        Read::Log(log) => (
            format!("log {}", log.pod),
            cluster
                .log(&log.pod, log.naming.as_deref())
                .map(Answer::Lines),
        ),
    }
}

fn select(objects: &[Value], query: &Query, depth: Depth) -> Answer {
    let resource = &query.resource;
    let is_of_type = |value: &&Value| {
        let group = value["apiVersion"]
            .as_str()
            .unwrap()
            .split_once('/')
            .map_or("", |(group, _)| group);
        value["kind"] == *resource.kind && group == resource.group
    };
    let parse = |value: &Value| {
        let object = KEPT.object(resource, value, depth).unwrap();
        if depth == Depth::Full {
            object.with_size(value.to_string().len())
        } else {
            object
        }
    };
    let selected = objects
        .iter()
        .filter(is_of_type)
        .map(parse)
        .filter(|object| query.selects(object));
    Answer::Objects(selected.map(Into::into).collect())
}

/// What the program prints with `--offline` or `--chart`.
pub fn offline(arguments: &str) -> anyhow::Result<String> {
    let cli = parse(arguments)?;
    let (request, snapshot) = options::request(&cli)?;
    let mut snapshot = snapshot.expect("the command needs a cluster");
    prepare(&mut snapshot, &request);
    print(&View::new(&snapshot, Depth::Cached), &cli, None)
}

/// What `--from` reads. Unlike a cluster, it cannot show that something is absent.
pub struct Files(RefCell<Snapshot>);

impl Files {
    pub fn holding(objects: &[Value]) -> Self {
        let mut dump = Dump::new(now());
        objects.iter().for_each(|object| dump.add(object, None));
        Self(dump.finish(None, now()).into())
    }

    pub fn at(path: &std::path::Path) -> Self {
        Self(files::load_one(&[path.to_owned()], None).unwrap().into())
    }

    pub fn saved_and_loaded(&self) -> Self {
        let saved = tempfile::NamedTempFile::new().unwrap();
        files::save(&self.0.borrow(), saved.path()).unwrap();
        Self(
            files::load_one(&[saved.path().to_owned()], None)
                .unwrap()
                .into(),
        )
    }

    /// As if these objects had been read from a cluster, in this context.
    pub fn saved_from_context(mut self, context: &str) -> Self {
        let server = "https://cluster.example".to_owned();
        self.0.get_mut().provenance = Some(Provenance {
            context: Some(context.to_owned()),
            server,
            user: None,
            impersonated: None,
        });
        self.0.get_mut().source = Source::Saved;
        self
    }

    /// As the first release would have saved it, with no record of the fields that it kept.
    pub fn saved_in_format_1(&self) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        files::save(&self.0.borrow(), file.path()).unwrap();
        let saved = std::fs::read_to_string(&file).unwrap();
        let (head, rest) = saved.split_once('\n').unwrap();
        let mut head: Value = serde_json::from_str(head).unwrap();
        head["format"] = 1.into();
        head.as_object_mut().unwrap().remove("kept");
        std::fs::write(&file, format!("{head}\n{rest}")).unwrap();
        Self(
            files::load_one(&[file.path().to_owned()], None)
                .unwrap()
                .into(),
        )
    }

    pub fn output(&self, arguments: &str) -> anyhow::Result<String> {
        self.print(arguments, None)
    }

    pub fn on_screen(&self, arguments: &str) -> String {
        self.print(arguments, SCREEN).unwrap()
    }

    fn print(&self, arguments: &str, columns: Option<usize>) -> anyhow::Result<String> {
        let (cli, snapshot) = (parse(arguments)?, &mut self.0.borrow_mut());
        prepare(snapshot, &options::request(&cli)?.0);
        print(&View::new(snapshot, Depth::Cached), &cli, columns)
    }

    pub fn run(&self, arguments: &str) -> Report {
        Report::new(
            &self.output(&format!("{arguments} -o json")).unwrap(),
            Vec::new(),
        )
    }
}
