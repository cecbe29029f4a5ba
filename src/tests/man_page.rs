//! Holds the man page to the flags. With `UPDATE_DOCS=1` it rewrites the page.

use clap::CommandFactory;

use crate::cli::Cli;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/kubectl-why-stuck.1");

#[test]
fn the_man_page_is_made_from_the_flags() {
    // `man kubectl why-stuck` looks for a page of this name.
    let command = Cli::command().name("kubectl-why-stuck");
    let notes = command.get_after_help().unwrap().to_string();
    let in_full = |flag: clap::Arg| flag.hide_short_help(false);
    let command = command.after_help(None::<&str>).mut_args(in_full);
    let mut page = Vec::new();
    clap_mangen::Man::new(command).render(&mut page).unwrap();
    let mut page = String::from_utf8(page).unwrap();
    // The notes are laid out in columns, which roff would otherwise run together.
    for note in notes.split("\n\n") {
        let (heading, lines) = note.split_once(":\n").unwrap();
        let (heading, lines) = (heading.to_uppercase(), lines.replace('-', "\\-"));
        page += &format!(".SH \"{heading}\"\n.nf\n{lines}\n.fi\n");
    }

    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    let kept = std::fs::read_to_string(PAGE).unwrap();
    assert!(
        kept == page,
        "the man page is stale; run this with UPDATE_DOCS=1"
    );
}
