//! The grammar of each program that downloads and runs a package.

use skep_shared::record::PackageSource;

use super::{
    option_tables::{BUN, CONTAINER_ENGINE, CONTAINER_RUN, DENO, NPM, PIP, PIPX, PNPM, UV, YARN},
    options::{OptionRole, OptionTable},
};
use crate::mcp::spec::{Likelihood, PackageManager, Spec, is_script_file, split_requirements};

/// `yarn NAME` runs either a script or an installed package's executable. These names are nearly always scripts.
const COMMON_SCRIPT_NAMES: [&str; 8] = ["start", "dev", "serve", "server", "build", "watch", "mcp", "stdio"];

#[derive(Clone, Copy, PartialEq)]
pub enum Launcher {
    Npx,
    Npm,
    Pnpx,
    Pnpm,
    Yarn,
    Bunx,
    Bun,
    Deno,
    Uvx,
    Uv,
    Pipx,
    Pip,
    Python,
    Docker,
}

/// What a subcommand does with its operands.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    /// Downloads and runs the first operand.
    Execute,
    /// Installs every operand.
    Install,
    /// Runs a file, a script of the project, or the executable of an installed package.
    RunInstalled,
    /// Runs a command in a project's environment. Only options name packages.
    RunInProject,
    /// Runs a file, a URL or an `npm:` specifier.
    RunModule,
    /// The operand is another subcommand, from this list.
    Select(Subcommands),
}

/// Each entry has names that are separated by spaces. The name `*` stands for an operand that is not a subcommand.
type Subcommands = &'static [(&'static str, Action)];

/// What one invocation of a launcher runs.
#[derive(Default)]
pub struct Invocation<'a> {
    pub specs: Vec<Spec>,
    pub scripts: Vec<&'a str>,
    /// The words from the operand on, which may contain another invocation.
    pub remaining_words: &'a [String],
    pub is_ambiguous: bool,
}

impl Launcher {
    /// `program` is a name, a path, or a substitution such as `$(which npx)`.
    pub fn from_program(program: &str) -> Option<Self> {
        let is_substitution = program.starts_with("$(");
        if program.starts_with(['-', '@']) || program.contains('=') || program.contains("://") {
            return None;
        }
        let path = if is_substitution { program.trim_suffix(')').rsplit(' ').next()? } else { program };
        let file_name = path.rsplit(['/', '\\']).next()?.to_ascii_lowercase();
        let name = [".exe", ".cmd", ".bat", ".ps1", ".js", ".cjs"]
            .iter()
            .fold(&*file_name, |name, suffix| name.trim_suffix(suffix));
        let unversioned_name = name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
        Some(match (name, unversioned_name) {
            ("npx" | "npx-cli", _) => Self::Npx,
            ("npm" | "npm-cli", _) => Self::Npm,
            ("pnpx" | "pnx", _) => Self::Pnpx,
            ("pnpm", _) => Self::Pnpm,
            ("yarn" | "yarnpkg", _) => Self::Yarn,
            ("bunx", _) => Self::Bunx,
            ("bun", _) => Self::Bun,
            ("deno", _) => Self::Deno,
            ("uvx", _) => Self::Uvx,
            ("uv", _) => Self::Uv,
            ("pipx", _) => Self::Pipx,
            ("docker" | "podman" | "nerdctl" | "finch", _) => Self::Docker,
            (_, "pip") => Self::Pip,
            (_, "python" | "pythonw" | "pypy" | "py") => Self::Python,
            _ => return None,
        })
    }

    pub fn package_manager(self) -> PackageManager {
        match self {
            Self::Uvx | Self::Uv => PackageManager::Uv,
            // Records have no value for pip, and `pipx` selects the same registry.
            Self::Pipx | Self::Pip => PackageManager::Pipx,
            Self::Docker => PackageManager::Docker,
            _ => PackageManager::Mcp,
        }
    }

    /// Returns `None` for Python, whose options end at `-m`.
    fn get_grammar(self) -> Option<(&'static OptionTable, Action)> {
        use Action::{Execute, Install, RunInProject, RunInstalled, RunModule, Select};
        Some(match self {
            Self::Npx => (&NPM, Execute),
            Self::Npm => (&NPM, Select(&[("exec x", Execute), ("install i add", Install)])),
            Self::Pnpx => (&PNPM, Execute),
            Self::Pnpm => {
                (&PNPM, Select(&[("dlx", Execute), ("add install i", Install), ("exec run *", RunInstalled)]))
            }
            Self::Yarn => (
                &YARN,
                Select(&[
                    ("dlx", Execute),
                    ("add install", Install),
                    ("global", Select(&[("add", Install)])),
                    ("workspace node", RunInProject),
                    ("exec run *", RunInstalled),
                ]),
            ),
            Self::Bunx => (&BUN, Execute),
            Self::Bun => (&BUN, Select(&[("x", Execute), ("add install i", Install), ("exec run *", RunInstalled)])),
            Self::Deno => (&DENO, Select(&[("x", Execute), ("run serve *", RunModule)])),
            Self::Uvx => (&UV, Execute),
            Self::Uv => (
                &UV,
                Select(&[
                    ("tool", Select(&[("run uvx", Execute), ("install", Install)])),
                    ("pip", Select(&[("install", Install)])),
                    ("run", RunInProject),
                ]),
            ),
            Self::Pipx => (&PIPX, Select(&[("run", Execute), ("install", Install)])),
            Self::Pip => (&PIP, Select(&[("install", Install)])),
            Self::Docker => {
                (&CONTAINER_ENGINE, Select(&[("run", Execute), ("container", Select(&[("run", Execute)]))]))
            }
            Self::Python => return None,
        })
    }

    pub fn parse_arguments(self, arguments: &[String]) -> Invocation<'_> {
        let Some((options, action)) = self.get_grammar() else { return parse_python_arguments(arguments) };
        let invocation = Invocation { remaining_words: arguments, ..Invocation::default() };
        let mut parser = Parser { launcher: self, options, invocation, has_provider: false };
        parser.parse_action(action);
        parser.invocation
    }
}

struct Parser<'a> {
    launcher: Launcher,
    options: &'static OptionTable,
    invocation: Invocation<'a>,
    has_provider: bool,
}

impl<'a> Parser<'a> {
    fn parse_action(&mut self, action: Action) {
        let package_manager = self.launcher.package_manager();
        let rate_package = |word: &str| package_manager.rate_argument(word);
        match action {
            Action::Select(subcommands) => self.parse_subcommand(subcommands),
            Action::Execute => {
                if self.launcher == Launcher::Docker {
                    self.options = &CONTAINER_RUN;
                }
                let Some(operand) = self.parse_options(rate_package) else { return };
                if self.launcher == Launcher::Npm {
                    self.parse_trailing_npm_packages();
                }
                let is_interpreter = package_manager == PackageManager::Uv
                    && operand.split('@').next().and_then(Launcher::from_program) == Some(Launcher::Python);
                if !self.has_provider && !is_interpreter {
                    self.add_spec(operand);
                }
            }
            Action::Install => {
                while let Some(operand) = self.parse_options(rate_package) {
                    self.add_spec(operand);
                    self.skip_operand();
                }
            }
            Action::RunInProject | Action::RunInstalled | Action::RunModule => {
                // These operands are rarely packages, so an ambiguous one is no coverage gap.
                let rate_target =
                    |word: &str| if is_script_file(word) { Likelihood::Evident } else { rate_package(word) };
                match self.parse_options(rate_target) {
                    Some(operand) => self.add_run_target(action, operand),
                    None => self.invocation.is_ambiguous &= action == Action::RunInProject,
                }
            }
        }
    }

    fn parse_subcommand(&mut self, subcommands: Subcommands) {
        let find_action = |word: &str| {
            subcommands.iter().find(|(names, _)| names.split(' ').any(|name| name == word)).map(|&(_, action)| action)
        };
        let rate_subcommand = |word: &str| find_action(word).map_or(Likelihood::Unlikely, |_| Likelihood::Evident);
        let words = self.invocation.remaining_words;
        let operands = self.options.parse(words, rate_subcommand).operands;
        if let Some(action) = operands.first().and_then(|operand| find_action(operand)) {
            self.parse_options(rate_subcommand);
            self.skip_operand();
            self.parse_action(action);
        } else if let Some(default_action) = find_action("*") {
            self.parse_action(default_action);
        }
    }

    /// Advances to the next operand, and returns it.
    fn parse_options(&mut self, rate_operand: impl Fn(&str) -> Likelihood) -> Option<&'a str> {
        let parsed = self.options.parse(self.invocation.remaining_words, rate_operand);
        for (role, value) in parsed.values {
            match role {
                OptionRole::Provider => self.add_provider(value),
                OptionRole::Dependencies => split_requirements(value).into_iter().for_each(|spec| self.add_spec(spec)),
                OptionRole::Script => self.invocation.scripts.push(value),
            }
        }
        self.invocation.is_ambiguous |= parsed.is_ambiguous;
        self.invocation.remaining_words = parsed.operands;
        parsed.operands.first().map(String::as_str)
    }

    fn skip_operand(&mut self) {
        self.invocation.remaining_words.split_off_first();
    }

    /// Unlike npx, `npm exec` reads its options after the operand too, up to a `--`.
    fn parse_trailing_npm_packages(&mut self) {
        let mut words = self.invocation.remaining_words.iter().map(String::as_str).take_while(|word| *word != "--");
        while let Some(word) = words.next() {
            let value = if word == "--package" { words.next() } else { word.strip_prefix("--package=") };
            value.into_iter().for_each(|spec| self.add_provider(spec));
        }
    }

    fn add_run_target(&mut self, action: Action, operand: &str) {
        let is_executable = || {
            !operand.contains(':')
                && !COMMON_SCRIPT_NAMES.contains(&operand)
                && Launcher::from_program(operand).is_none()
        };
        if action == Action::RunModule && operand.starts_with("npm:") {
            self.add_spec(operand);
        } else if is_script_file(operand) {
            // With dependencies, the record of the script would add only the server's name.
            if self.invocation.specs.is_empty() {
                self.invocation.specs.push(Spec::unnamed(self.launcher.package_manager(), Some(PackageSource::Path)));
            }
        } else if action == Action::RunInstalled && is_executable() {
            self.add_spec(operand);
        }
    }

    fn add_provider(&mut self, argument: &str) {
        self.has_provider = true;
        self.add_spec(argument);
    }

    fn add_spec(&mut self, argument: &str) {
        self.invocation.specs.extend(self.launcher.package_manager().parse_spec(argument));
    }
}

fn parse_python_arguments(arguments: &[String]) -> Invocation<'_> {
    let mut remaining_words = arguments;
    while let Some(option) = remaining_words.first().and_then(|word| word.strip_prefix('-')) {
        remaining_words.split_off_first();
        // In a group of short options, the first one that has a value takes the rest of the word.
        let value_option = option.find(['m', 'c', 'W', 'X']).filter(|_| !option.starts_with('-'));
        match value_option.map(|index| option[index..].split_at(1)) {
            Some(("m", attached_value)) => {
                let next_word = remaining_words.first().map_or("", String::as_str);
                let module = if attached_value.is_empty() { next_word } else { attached_value };
                // `python -m pipx` is a launcher, and `remaining_words` starts with its name.
                let specs = Spec::from_python_module(module).into_iter().collect();
                return Invocation { specs, remaining_words, ..Invocation::default() };
            }
            Some(("c", _)) => return Invocation::default(),
            Some((_, "")) => drop(remaining_words.split_off_first()),
            _ => {}
        }
    }
    Invocation { remaining_words, ..Invocation::default() }
}
