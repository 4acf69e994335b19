//! `completion`: scripts for shells, and the answers to kubectl's completion of a plugin.

use clap::{Arg, Command, ValueEnum, ValueHint, builder::PossibleValuesParser};
use clap_complete::Shell;

use crate::output;

/// kubectl runs this, as `kubectl_complete-cadastre`, with the words typed so far.
const HELPER: &str = "#!/bin/sh\nexec kubectl-cadastre completion kubectl -- \"$@\"\n";
// The last line of an answer, in Cobra's protocol: whether the shell should offer file names.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

#[derive(clap::Args)]
pub struct Args {
    /// A shell, or kubectl for the helper to save on your PATH as kubectl_complete-cadastre
    #[arg(value_parser = PossibleValuesParser::new(
        Shell::value_variants().iter().filter_map(Shell::to_possible_value).chain(["kubectl".into()])
    ))]
    shell: String,

    #[arg(last = true, hide = true)]
    words: Vec<String>,
}

impl Args {
    pub fn run(self, mut command: Command) -> anyhow::Result<()> {
        if let Some((partial, before)) = self.words.split_last() {
            command.build();
            return output::write((answer(&command, before, partial).join("\n") + "\n").as_bytes());
        }
        let Ok(shell) = self.shell.parse::<Shell>() else { return output::print(HELPER) };
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "kubectl-cadastre", &mut script);
        // For bash, clap_complete spells a program with a hyphen in two ways, which then never match.
        let script =
            String::from_utf8(script)?.replace("kubectl__subcmd__cadastre", "kubectl__cadastre");
        output::write(script.as_bytes())
    }
}

fn flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|arg| {
        arg.get_long().is_some_and(|long| word == format!("--{long}"))
            || arg.get_short().is_some_and(|short| word == format!("-{short}"))
    })
}

/// The candidates for `partial`, each with its help, and then the directive.
fn answer(mut command: &Command, before: &[String], partial: &str) -> Vec<String> {
    let mut awaited: Option<&Arg> = None;
    for word in before {
        if awaited.take().is_none() {
            awaited = flag(command, word).filter(|arg| arg.get_action().takes_values());
            command = command.find_subcommand(word).unwrap_or(command);
        }
    }
    let (awaited, partial) = match partial.split_once('=') {
        Some((name, value)) if awaited.is_none() => (flag(command, name), value),
        _ => (awaited, partial),
    };
    let (mut offers, mut files) = (Vec::new(), false);
    if awaited.is_none() && partial.starts_with('-') {
        let flags = command.get_arguments().filter(|arg| !arg.is_hide_set());
        offers
            .extend(flags.filter_map(|it| Some((format!("--{}", it.get_long()?), it.get_help()))));
    } else if let Some(arg) = awaited.or(command.get_positionals().next()) {
        offers.extend(arg.get_possible_values().iter().map(|it| (it.get_name().into(), None)));
        files = arg.get_value_hint() == ValueHint::AnyPath;
    } else {
        offers.extend(command.get_subcommands().map(|it| (it.get_name().into(), it.get_about())));
    }
    let offers = offers.into_iter().filter(|(word, _)| word.starts_with(partial));
    let lines = offers.map(|(word, help)| help.map_or(word.clone(), |it| format!("{word}\t{it}")));
    lines.chain([if files { FILES } else { NO_FILES }.into()]).collect()
}
