//! Flags that behave as those of Kubernetes' own components do.

use std::time::Duration;

use clap::{Arg, ArgAction, Command};

/// Gives every flag of `command` a `CADASTRE_*` variable, lets every `bool` flag be written `--flag`
/// or `--flag=false`, and lets the last of a repeated flag win.
pub fn conventional(command: Command) -> Command {
    command.args_override_self(true).mut_args(|arg| with_go_boolean(with_variable(arg)))
}

fn with_variable(arg: Arg) -> Arg {
    match arg.get_long() {
        Some(long) if arg.get_env().is_none() => {
            let variable = format!("CADASTRE_{}", long.to_uppercase().replace('-', "_"));
            arg.env(variable).hide_env_values(true)
        }
        _ => arg,
    }
}

fn with_go_boolean(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let arg = if arg.get_default_values().is_empty() { arg.default_value("false") } else { arg };
    arg.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_name("BOOL")
        .value_parser(boolean)
}

/// Parses a boolean as Go's `strconv.ParseBool` does.
pub fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("write true or false".into()),
    }
}

/// Parses a Go duration, such as `90s`, `1h30m` or `0`.
pub fn duration(text: &str) -> Result<Duration, String> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    // Far beyond any sensible setting, and small enough to add to any instant.
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    let signed: jiff::SignedDuration = text
        .parse()
        .map_err(|_| "write a number with a unit (ms, s, m or h), such as 30s or 1h30m")?;
    match Duration::try_from(signed) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err("it must be at most 100 years".into()),
        Err(_) => Err("it must not be negative".into()),
    }
}

/// Parses a [`duration`] that is longer than zero.
pub fn period(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|period| !period.is_zero())
        .ok_or_else(|| "it must be longer than zero".into())
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, FromArgMatches, Parser};

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[arg(long, default_value_t = true)]
        leader_elect: bool,
        #[arg(long)]
        insecure: bool,
    }

    #[test]
    fn booleans_are_written_as_in_go() {
        for (line, expected) in [
            ("x", (true, false)),
            ("x --leader-elect --insecure", (true, true)),
            ("x --leader-elect=false --insecure=1", (false, true)),
            ("x --insecure --insecure=False", (true, false)),
        ] {
            let matches =
                conventional(Flags::command()).try_get_matches_from(line.split(' ')).unwrap();
            let flags = Flags::from_arg_matches(&matches).unwrap();
            assert_eq!((flags.leader_elect, flags.insecure), expected, "{line}");
        }
    }

    #[test]
    fn every_flag_has_a_variable() {
        let command = conventional(Flags::command());
        let variables: Vec<_> = command.get_arguments().filter_map(Arg::get_env).collect();
        assert_eq!(variables, ["CADASTRE_LEADER_ELECT", "CADASTRE_INSECURE"]);
    }

    #[test]
    fn durations_are_written_as_in_go() {
        for (text, millis) in
            [("0", 0), ("250ms", 250), ("1.5s", 1500), ("5m0s", 300_000), ("1h30m", 5_400_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "10", "-1s", "soon", "999999999h"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(period("0s").is_err());
    }
}
