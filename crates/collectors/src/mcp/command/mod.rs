//! Finds the packages that a server's command runs.
//!
//! Wrappers (`env`, `sudo`, `cmd /c`, version managers, proxies) are too many to list, so a launcher is recognized at
//! any position. Where it could also be a mere argument of the server, its operand must have the form of a package.

mod launchers;
mod option_tables;
mod options;
mod shell;

pub use self::shell::split_commands;
use self::{launchers::Launcher, options::is_secret_option, shell::is_assignment};
use super::spec::{Likelihood, PackageManager, Spec};

/// These limits keep time and memory linear in the input. A command that exceeds one is incomplete.
const MAX_SCRIPT_DEPTH: usize = 8;
const MAX_INVOCATIONS: usize = 32;
const MAX_SPECS: usize = 64;

/// File names after which the next word is a program. `c` and `k` match the `/c` and `/k` of `cmd`.
const COMMAND_PREFIXES: [&str; 10] = ["--", "c", "k", "env", "exec", "sudo", "nohup", "command", "then", "else"];

/// Programs that print or locate their arguments, and do not run them.
const INERT_PROGRAMS: [&str; 6] = ["echo", "printf", "which", "type", "hash", "export"];

/// Programs with which a command line in a server's argument may start, besides the launchers.
const SCRIPT_STARTERS: [&str; 12] =
    ["env", "exec", "sudo", "cd", "source", ".", "export", "sh", "bash", "zsh", "cmd", "powershell"];

#[derive(Default)]
pub struct Analysis {
    /// Never empty: a command that names no package has one unnamed spec.
    pub specs: Vec<Spec>,
    /// The command may run a package that is not in `specs`.
    pub is_incomplete: bool,
    invocation_count: usize,
}

/// `command` is a program or a whole command line.
pub fn analyze_command(command: &str, arguments: &[String]) -> Analysis {
    let mut commands = if is_launcher_path(command) { vec![vec![command.to_owned()]] } else { split_commands(command) };
    if let Some(last_command) = commands.last_mut() {
        last_command.extend_from_slice(arguments);
    }
    let mut analysis = Analysis::default();
    for words in &commands {
        analysis.scan_words(words, Context { depth: 0, is_certain: true });
    }
    if analysis.specs.is_empty() {
        let package_manager = Launcher::from_program(command).map_or(PackageManager::Mcp, Launcher::package_manager);
        analysis.specs.push(Spec::unnamed(package_manager, None));
    }
    analysis
}

/// Returns `true` for a launcher's absolute path, even if it has spaces like `C:\Program Files\nodejs\npx.cmd`.
fn is_launcher_path(command: &str) -> bool {
    let is_absolute = command.starts_with('/') || command.get(1..2) == Some(":");
    let has_arguments = [" -", " /", " @"].iter().any(|argument_start| command.contains(argument_start));
    is_absolute && !has_arguments && Launcher::from_program(command).is_some()
}

#[derive(Clone, Copy)]
struct Context {
    /// The number of enclosing scripts.
    depth: usize,
    /// The words are known to be a command.
    is_certain: bool,
}

/// Where a launcher's name occurs in a command.
#[derive(Clone, Copy)]
enum Position {
    Program,
    /// The name may be a wrapper's operand, or an argument of the server.
    Argument,
    /// The name may be the option's value, as in `server --runner npx`.
    AfterLongOption,
}

impl Position {
    fn classify(previous_word: &str, is_program: bool) -> Self {
        let is_long_option = previous_word.starts_with("--") && previous_word != "--" && !previous_word.contains('=');
        if is_program {
            Self::Program
        } else if is_long_option && !is_script_option(previous_word) {
            Self::AfterLongOption
        } else {
            Self::Argument
        }
    }

    /// Returns `true` if `spec`, which follows a launcher in this position, may really be an argument of the server.
    fn may_be_secret(self, spec: &Spec) -> bool {
        let Some(name) = &spec.name else { return false };
        let min_likelihood = match self {
            Self::Program => Likelihood::Unlikely,
            Self::AfterLongOption if !name.contains("mcp") => Likelihood::Evident,
            Self::Argument | Self::AfterLongOption => Likelihood::Plausible,
        };
        spec.likelihood < min_likelihood
    }
}

impl Analysis {
    fn scan_words(&mut self, mut words: &[String], context: Context) {
        if words.first().is_some_and(|program| INERT_PROGRAMS.contains(&program.as_str())) {
            return;
        }
        let mut previous_word = "";
        let mut is_program = context.is_certain;
        while let Some(word) = words.split_off_first() {
            if let Some(launcher) = Launcher::from_program(word).filter(|_| !is_command_line(word)) {
                let position = Position::classify(previous_word, is_program);
                words = self.add_invocation(launcher, words, position, context);
            } else if is_script_option(previous_word) {
                self.scan_script(word, context);
            } else if let Some(script) = find_embedded_script(previous_word, word) {
                self.scan_script(script, Context { is_certain: false, ..context });
            }
            let is_prefix = COMMAND_PREFIXES.iter().any(|prefix| get_file_name(word).eq_ignore_ascii_case(prefix));
            is_program = context.is_certain && (is_prefix || is_assignment(word));
            previous_word = word;
        }
    }

    fn scan_script(&mut self, script: &str, context: Context) {
        if !script.contains(char::is_whitespace) {
            return;
        }
        if context.depth == MAX_SCRIPT_DEPTH {
            self.is_incomplete = true;
            return;
        }
        for words in split_commands(script) {
            self.scan_words(&words, Context { depth: context.depth + 1, ..context });
        }
    }

    /// Returns the suffix of `arguments` that `launcher` does not interpret.
    fn add_invocation<'a>(
        &mut self,
        launcher: Launcher,
        arguments: &'a [String],
        position: Position,
        context: Context,
    ) -> &'a [String] {
        self.invocation_count += 1;
        if self.invocation_count > MAX_INVOCATIONS {
            self.is_incomplete = true;
            return &[];
        }
        let invocation = launcher.parse_arguments(arguments);
        self.is_incomplete |= invocation.is_ambiguous;
        for spec in invocation.specs {
            if position.may_be_secret(&spec) || self.specs.len() == MAX_SPECS {
                self.is_incomplete = true;
            } else {
                self.specs.push(spec);
            }
        }
        for script in invocation.scripts {
            self.scan_script(script, context);
        }
        invocation.remaining_words
    }
}

fn get_file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Distinguishes `cd /srv && /usr/bin/npx` from a path with spaces and from `$(which npx)`.
fn is_command_line(word: &str) -> bool {
    word.contains(char::is_whitespace) && !is_launcher_path(word) && !word.starts_with("$(")
}

/// Returns `true` for a shell's `-c` or `-lc`, and for the equivalents of `cmd`, PowerShell, `env` and MCP proxies.
fn is_script_option(word: &str) -> bool {
    let is_shell_option = word
        .strip_prefix('-')
        .is_some_and(|letters| letters.contains('c') && letters.chars().all(|letter| "celixu".contains(letter)));
    let other_options = ["/c", "/k", "-command", "--command", "--stdio", "--split-string", "--run"];
    is_shell_option || word == "-S" || other_options.iter().any(|option| word.eq_ignore_ascii_case(option))
}

/// Returns the command line that `word`, or its value if it is `--option=value`, appears to be.
fn find_embedded_script<'a>(previous_word: &str, word: &'a str) -> Option<&'a str> {
    let (option, value) = word.split_once('=').filter(|_| word.starts_with("--")).unwrap_or((previous_word, word));
    // An assignment that is not an option's value is an environment variable, whatever its value contains.
    if !value.contains(char::is_whitespace)
        || is_secret_option(option)
        || is_assignment(word) && !option.starts_with("--")
    {
        return None;
    }
    let commands = split_commands(value);
    let program = commands.first()?.iter().find(|word| !is_assignment(word))?;
    (Launcher::from_program(program).is_some() || SCRIPT_STARTERS.contains(&get_file_name(program))).then_some(value)
}
