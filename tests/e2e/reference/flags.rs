//! The flags, from each binary's `--help`.

use cadastre_tests::{Program, workspace};

use super::{assert_current, code, entries, prose, table};

const PLUGIN: &str = "kubectl-cadastre";
const INTRO: &str = "# Flags

What each program's `--help` says. A flag on the command line wins over its variable. With the chart,
`<service>.extraArgs` passes any flag that its values do not cover.
";

type Row = [String; 4];

#[derive(Default)]
struct Help {
    about: String,
    commands: Vec<String>,
    rows: Vec<Row>,
}

async fn help(binary: &str, command: &[String]) -> Help {
    let program = Program::binary(binary).args(command).arg("--help").env("COLUMNS", "1000");
    let text = program.run().await.success();
    let (about, rest) = text.split_once("\nUsage: ").unwrap();
    let mut help = Help { about: prose(about), ..Help::default() };
    let (mut section, mut items) = ("", Vec::<(&str, String)>::new());
    for line in rest.lines().filter(|line| !line.trim().is_empty()) {
        let text = line.trim_start();
        let (name, meaning) = text.split_once("  ").unwrap_or((text, ""));
        match (line.len() - text.len(), section) {
            (0, _) => section = line,
            (2, "Commands:") if name != "help" => help.commands.push(name.into()),
            (_, "Commands:") => {}
            // Not a heading: the rest of the usage, or the examples after the flags.
            _ if !section.ends_with(':') || section == "Examples:" => {}
            (..=6, _) => items.push((name, meaning.into())),
            _ => {
                let meaning = &mut items.last_mut().unwrap().1;
                if !text.starts_with('[') && meaning.ends_with(|c| !".:".contains(c)) {
                    meaning.push('.');
                }
                *meaning += &format!(" {}", text.strip_prefix("- ").unwrap_or(text));
            }
        }
    }
    items.retain(|(name, _)| !name.ends_with("--help") && !name.ends_with("--version"));
    for (name, mut meaning) in items {
        let variable = take(&mut meaning, "[env: ");
        let default = take(&mut meaning, "[default: ");
        let default = if default.contains(' ') { default } else { code(&default) };
        help.rows.push([code(name), code(variable.trim_end_matches('=')), default, meaning]);
    }
    help
}

/// Cuts one of clap's notes, such as `[default: 5m]`, out of `text`, and gives its value.
fn take(text: &mut String, opening: &str) -> String {
    let Some((before, rest)) = text.split_once(opening) else { return String::new() };
    let (value, after) = rest.split_once(']').unwrap();
    let value = value.to_owned();
    *text = format!("{}{after}", before.trim_end());
    value
}

fn section(heading: &str, about: &str, rows: &[Row], shared: &[Row]) -> String {
    let own: Vec<_> = rows.iter().filter(|row| !shared.contains(row)).cloned().collect();
    let table = table(["Flag", "Variable", "Default", "Meaning"], &own);
    format!("\n{heading}\n\n{}.\n{table}", about.trim_end_matches('.'))
}

#[tokio::test]
async fn the_page_is_current() {
    let mut services = Vec::new();
    for dir in entries(&workspace().join("services")) {
        let name = dir.file_name().unwrap().to_str().unwrap().to_owned();
        if name != PLUGIN {
            services.push((help(&name, &[]).await, name));
        }
    }
    // ip-history gives several of the common flags a meaning of its own, so it is listed in full.
    let takes = |help: &Help, flag| help.rows.iter().any(|row| row[0].starts_with(flag));
    let is_controller = |help: &Help| takes(help, "`--mode ") && !takes(help, "`--listen ");
    let controllers: Vec<_> = services.iter().filter(|(help, _)| is_controller(help)).collect();
    let mut shared = controllers[0].0.rows.clone();
    shared.retain(|row| controllers.iter().all(|(help, _)| help.rows.contains(row)));
    let names: Vec<_> = controllers.iter().map(|(_, name)| name.as_str()).collect();
    let about = format!("Besides their own flags, these are taken by {}", names.join(", "));

    let mut page = format!("{INTRO}{}", section("## All controllers", &about, &shared, &[]));
    for (help, name) in &services {
        let shared = if is_controller(help) { &shared[..] } else { &[] };
        page += &section(&format!("## {name}"), &help.about, &help.rows, shared);
    }

    let global = help(PLUGIN, &[]).await.rows;
    let mut commands = vec![Vec::new()];
    while let Some(command) = commands.pop() {
        let help = help(PLUGIN, &command).await;
        let (heading, shared) = match command.join(" ").as_str() {
            "" => ("## kubectl cadastre".into(), &[][..]),
            words => (format!("### kubectl cadastre {words}"), &global[..]),
        };
        page += &section(&heading, &help.about, &help.rows, shared);
        let below = help.commands.into_iter().rev();
        commands.extend(below.map(|word| [command.clone(), vec![word]].concat()));
    }
    assert_current("flags.md", &page);
}
