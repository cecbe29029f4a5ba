//! The command line, as it was typed.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{
    Arg, ArgAction, ArgGroup, Args, ColorChoice, CommandFactory, FromArgMatches, Parser, ValueEnum,
    ValueHint,
};

use crate::api::{Name, Selector, release};
use crate::causes::all_codes;
use crate::cli::completion::Shell;
use crate::cluster::connect::{ConnectionFlags, parse_duration};
use crate::report::Format;

/// The default of `--stuck-after`.
pub const STUCK_AFTER: Duration = Duration::from_secs(120);

/// The long names of the flags that take one value in kubectl too, besides the connection flags.
const SHARED_WITH_KUBECTL: [&str; 7] = [
    "selector",
    "all-namespaces",
    "timeout",
    "cascade",
    "dry-run",
    "output",
    "v",
];

const EXAMPLES: &str = "\
Examples:
  kubectl why-stuck ns/shop                    why is this namespace still Terminating?
  kubectl why-stuck -A                         everything that is stuck, by cause
  kubectl why-stuck pvc/data -n shop --fix     show a plan, ask, and free it
  kubectl why-stuck --preflight -f app.yaml    would deleting this hang?
  kubectl why-stuck --teardown ns/pr-123       delete it in an order that works
  kubectl why-stuck ns/shop --wait              wait until it is gone, or say why it is not
  kubectl why-stuck --explain controller-down  what a cause or a finalizer means

Exit status:
  0  nothing is stuck, or the delete would finish
  1  something is stuck, or the delete would or may hang
  2  bad usage, bad input or no cluster
  3  nothing was found, but not everything could be read";

/// Says why a deletion hangs in Terminating, frees it with the least harm, and tells beforehand if
/// one would.
#[derive(Parser)]
#[command(name = "kubectl why-stuck", bin_name = "kubectl why-stuck", version, after_help = EXAMPLES)]
#[command(
    args_override_self = true,
    max_term_width = 120,
    group(ArgGroup::new("mode"))
)]
// clap waives a requirement that conflicts with another given flag, so the conflicts are spelt out
// too.
#[command(group(ArgGroup::new("fixing").args(["force", "finalizer", "all_finalizers", "yes", "dry_run", "plan", "journal_secrets"])
    .multiple(true).conflicts_with_all(["wait", "preflight", "from"])))]
#[command(group(ArgGroup::new("predicting").args(["cascade", "fail_on"])
    .multiple(true).conflicts_with_all(["wait", "fix"])))]
#[command(group(ArgGroup::new("writing").args(["fix", "teardown"])), group(ArgGroup::new("deleting").args(["preflight", "teardown"])))]
pub struct Cli {
    /// TYPE/NAME..., TYPE NAME... or TYPE, as for kubectl get. With none, all that is stuck in the
    /// namespace
    #[arg(value_name = "TARGET")]
    pub targets: Vec<String>,

    /// Objects with these labels; without a type, of every type
    #[arg(short = 'l', long, value_name = "SELECTOR", help_heading = "Targets")]
    pub selector: Option<Selector>,

    /// The objects in these manifests: a file, a folder, or - for standard input
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::AnyPath, conflicts_with = "targets")]
    #[arg(help_heading = "Targets")]
    pub filename: Vec<PathBuf>,

    /// What `helm uninstall` of this release would delete, or has left behind
    #[arg(long, value_name = "NAME", value_parser = release::parse_name, help_heading = "Targets")]
    #[arg(conflicts_with_all = ["targets", "selector", "filename"])]
    pub release: Option<Name>,

    /// This object is no target, and must survive. May be given several times
    #[arg(long, value_name = "TYPE/NAME", help_heading = "Targets")]
    pub except: Vec<String>,

    /// Read the folders of -f recursively
    #[arg(short = 'R', long, help_heading = "Targets")]
    pub recursive: bool,

    /// Look in all namespaces
    #[arg(short = 'A', long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(
        default_value_t = false,
        default_missing_value = "true",
        hide_default_value = true
    )]
    #[arg(hide_possible_values = true, help_heading = "Targets")]
    pub all_namespaces: bool,

    /// Count any deletion older than this as stuck
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration, help_heading = "Verdict")]
    pub stuck_after: Duration,

    /// Leave these types out of the verdict. A fix or a teardown spares their objects
    #[arg(
        long,
        value_name = "TYPE",
        value_delimiter = ',',
        help_heading = "Verdict"
    )]
    pub exclude: Vec<String>,

    /// Leave these causes or warnings out of the verdict
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = PossibleValuesParser::new(all_codes()))]
    #[arg(hide_possible_values = true, help_heading = "Verdict")]
    pub ignore: Vec<String>,

    /// Exit 0 in place of 3 when something could not be read
    #[arg(long, help_heading = "Verdict")]
    pub allow_gaps: bool,

    /// Wait until the targets are gone; at the timeout, explain what is left
    #[arg(
        short,
        long,
        group = "mode",
        conflicts_with = "from",
        help_heading = "Waiting"
    )]
    pub wait: bool,

    /// How long --wait, --fix and --teardown wait for the targets to go
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration, help_heading = "Waiting")]
    pub timeout: Duration,

    /// Predict a delete without sending it. With no target, audit the namespace or cluster
    #[arg(long, group = "mode", help_heading = "Preflight")]
    pub preflight: bool,

    /// How the delete would treat dependents [default: background]
    #[arg(
        long,
        value_name = "POLICY",
        requires = "deleting",
        help_heading = "Preflight"
    )]
    pub cascade: Option<Cascade>,

    /// What makes the exit status 1 [default: hang]
    #[arg(
        long,
        value_name = "WHAT",
        requires = "preflight",
        conflicts_with = "teardown",
        help_heading = "Preflight"
    )]
    pub fail_on: Option<FailOn>,

    /// Delete the targets in an order in which every controller gets to clean up. Takes --cascade
    /// and the flags of --fix
    #[arg(
        long,
        group = "mode",
        conflicts_with = "from",
        help_heading = "Tearing down"
    )]
    pub teardown: bool,

    /// Take every object of a type that has neither names nor -l
    #[arg(long, requires = "teardown", conflicts_with_all = ["fix", "wait", "preflight", "selector"], help_heading = "Tearing down")]
    pub all: bool,

    /// Finish what the deletion already asked for. Skips no clean-up
    #[arg(long, group = "mode", conflicts_with = "from", help_heading = "Fixing")]
    pub fix: bool,

    /// Also reach outside the deletion, or skip clean-up, where the holder is shown to be gone
    #[arg(long, requires = "writing", help_heading = "Fixing")]
    pub force: bool,

    /// Also remove this finalizer, whatever the state of its controller
    #[arg(long, value_name = "NAME", requires = "force", help_heading = "Fixing")]
    pub finalizer: Vec<String>,

    /// Also remove every third-party finalizer in the deletion
    #[arg(long, requires = "force", help_heading = "Fixing")]
    pub all_finalizers: bool,

    /// Do not ask
    #[arg(short, long, requires = "writing", help_heading = "Fixing")]
    pub yes: bool,

    /// Print the plan and its hash, and write nothing. With =client, do not try its steps as dry
    /// runs
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    #[arg(
        requires = "writing",
        hide_possible_values = true,
        help_heading = "Fixing"
    )]
    pub dry_run: Option<DryRunAt>,

    /// Carry out the plan with this hash, or nothing
    #[arg(
        long,
        value_name = "HASH",
        requires = "writing",
        conflicts_with = "dry_run",
        help_heading = "Fixing"
    )]
    pub plan: Option<String>,

    /// Put the values of Secrets into the journal too, so that they can be restored
    #[arg(long, requires = "writing", help_heading = "Fixing")]
    pub journal_secrets: bool,

    /// Work from a saved snapshot or a dump, with no cluster: a file, a folder, or -
    #[arg(long, value_name = "FILE", value_hint = ValueHint::AnyPath, help_heading = "Reading")]
    pub from: Vec<PathBuf>,

    /// Save what was read, so that --from gives the same report
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Reading")]
    pub save: Option<PathBuf>,

    /// Your own finalizers and links, besides those in ~/.config/kubectl-why-stuck/catalogue.toml
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Reading")]
    pub catalogue: Vec<PathBuf>,

    /// Send no server-side dry runs
    #[arg(long, help_heading = "Reading")]
    pub no_probe: bool,

    /// Read no controller logs
    #[arg(long, help_heading = "Reading")]
    pub no_logs: bool,

    /// The report's format
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "Output"
    )]
    pub output: Format,

    /// When to use colour
    #[arg(
        long,
        value_name = "WHEN",
        default_value = "auto",
        help_heading = "Output"
    )]
    pub color: ColorChoice,

    /// 1 lists everything in a text report; 6 also logs each request
    #[arg(
        short,
        long = "v",
        value_name = "LEVEL",
        default_value_t = 0,
        help_heading = "Output"
    )]
    pub verbosity: u8,

    /// Describe a cause, a warning or a finalizer, with no cluster. Alone, list the codes
    #[arg(num_args = 0..=1, default_missing_value = "")]
    #[arg(
        long,
        value_name = "CODE|FINALIZER",
        group = "mode",
        conflicts_with = "targets",
        help_heading = "Output"
    )]
    pub explain: Option<String>,

    /// Print a completion script
    #[arg(
        long,
        value_name = "SHELL",
        group = "mode",
        conflicts_with = "targets",
        help_heading = "Output"
    )]
    pub completion: Option<Shell>,

    #[command(flatten)]
    pub connection: ConnectionFlags,
}

impl Cli {
    /// Parses a command line, whose first word is the program's name. A flag that takes one value
    /// is refused if it has two different ones, since dropping either would answer another question
    /// than was asked. Only for kubectl's own flags does the last value win, which aliases and
    /// wrappers rely on.
    pub fn from_words(
        words: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    ) -> Result<Self, clap::Error> {
        let strict_flags = flags_that_take_one_value_only();
        // Appending keeps each value that clap would otherwise overwrite.
        let keep_every_value = |flag: Arg| {
            if strict_flags.contains(&flag) {
                flag.action(ArgAction::Append)
            } else {
                flag
            }
        };
        let mut command = Self::command().mut_args(keep_every_value);
        let matches = command.try_get_matches_from_mut(words)?;
        for flag in &strict_flags {
            let mut values = matches
                .get_raw(flag.get_id().as_str())
                .into_iter()
                .flatten();
            if let Some(first) = values.next()
                && let Some(other) = values.find(|value| *value != first)
            {
                let name = flag.get_long().unwrap_or(flag.get_id().as_str());
                let message =
                    format!("--{name} takes one value, and was given both {first:?} and {other:?}");
                return Err(command.error(ErrorKind::ArgumentConflict, message));
            }
        }
        Self::from_arg_matches(&matches)
    }
}

/// The flags that take one value and that kubectl does not have.
fn flags_that_take_one_value_only() -> Vec<Arg> {
    let connection = ConnectionFlags::augment_args(clap::Command::new("connection"));
    let is_kubectls = |flag: &Arg| {
        flag.get_long()
            .is_some_and(|name| SHARED_WITH_KUBECTL.contains(&name))
            || connection
                .get_arguments()
                .any(|shared| shared.get_id() == flag.get_id())
    };
    let is_strict = |flag: &&Arg| matches!(flag.get_action(), ArgAction::Set) && !is_kubectls(flag);
    Cli::command()
        .get_arguments()
        .filter(is_strict)
        .cloned()
        .collect()
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Cascade {
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FailOn {
    Hang,
    Warning,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DryRunAt {
    Client,
    Server,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parses(line: &str) -> bool {
        Cli::from_words(line.split_whitespace()).is_ok()
    }

    #[test]
    fn a_flag_that_takes_one_value_refuses_two_different_ones() {
        for (mode, flag, first, second) in [
            ("--preflight", "--release", "shop", "other"),
            ("--preflight", "--fail-on", "warning", "hang"),
            ("--fix", "--plan", "abc", "def"),
            ("", "--stuck-after", "0s", "1h"),
            ("", "--save", "a.jsonl", "b.jsonl"),
            ("", "--color", "always", "never"),
            ("", "--explain", "in-use", "leftover"),
            ("", "--completion", "bash", "zsh"),
        ] {
            let twice = format!("why-stuck {mode} {flag} {first} {flag}={first}");
            assert!(parses(&twice), "{twice}");
            let error = Cli::from_words(format!("{twice} {flag} {second}").split_whitespace())
                .err()
                .unwrap();
            let complaint =
                format!("{flag} takes one value, and was given both {first:?} and {second:?}");
            assert!(error.to_string().contains(&complaint), "{error}");
            assert_eq!(error.exit_code(), 2);
        }
    }

    #[test]
    fn the_last_value_of_one_of_kubectls_flags_wins() {
        let line = "why-stuck --teardown -y -y -n a -n b --context a --context b -o json -o name -l a=1 -l b=2 -v1 -v6 \
                    --timeout 1s --timeout 2s --cascade orphan --cascade foreground --dry-run --dry-run=client -A -A=false";
        let cli = Cli::from_words(line.split_whitespace()).unwrap();
        assert_eq!(cli.connection.namespace.unwrap(), "b");
        assert_eq!(cli.connection.context.unwrap(), "b");
        assert_eq!(cli.selector.unwrap().to_string(), "b=2");
        assert_eq!(cli.timeout, Duration::from_secs(2));
        assert_eq!(cli.verbosity, 6);
        assert!(
            cli.output == Format::Name
                && cli.dry_run == Some(DryRunAt::Client)
                && !cli.all_namespaces
        );
        assert!(matches!(cli.cascade, Some(Cascade::Foreground)));
    }

    #[test]
    fn the_examples_in_the_help_parse() {
        let commands: Vec<&str> = EXAMPLES
            .lines()
            .filter_map(|line| line.strip_prefix("  kubectl ")?.split("  ").next())
            .collect();
        assert_eq!(commands.len(), 7);
        assert!(commands.into_iter().all(parses));
    }

    #[test]
    fn w_is_wait_and_the_default_age_is_the_constant() {
        let cli = Cli::from_words(["why-stuck", "-w", "ns/shop"]).unwrap();
        assert!(cli.wait && cli.targets == ["ns/shop"]);
        assert_eq!(cli.stuck_after, STUCK_AFTER);
    }

    #[test]
    fn dry_run_is_written_as_for_kubectl_and_never_means_a_real_run() {
        for flag in ["--dry-run", "--dry-run=client", "--dry-run=server"] {
            let cli = Cli::from_words(["why-stuck", "--fix", flag, "ns/shop"]).unwrap();
            assert!(
                cli.dry_run.is_some() && cli.targets == ["ns/shop"],
                "{flag}"
            );
        }
        assert!(!parses("why-stuck --fix --dry-run=none"));
    }

    #[test]
    fn a_flag_of_one_mode_is_refused_in_another() {
        for flags in [
            "--force",
            "--fix --finalizer a",
            "--cascade=orphan",
            "--fix --preflight",
            "--fix --from a",
            "--wait --force",
            "--preflight --yes",
            "--teardown --fix",
            "--teardown --fail-on=hang",
            "--all",
            "--fix --cascade=orphan",
        ] {
            assert!(!parses(&format!("why-stuck {flags}")), "{flags}");
        }
    }
}
