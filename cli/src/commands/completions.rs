//! `skep completions`: prints a shell completion script.

use std::io::Write;

use anyhow::Result;

/// Print a script that completes skep's commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  echo 'source <(skep completions bash)' >> ~/.bashrc
  echo 'source <(skep completions zsh)' >> ~/.zshrc
  skep completions fish > ~/.config/fish/completions/skep.fish")]
pub struct CompletionsArgs {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl CompletionsArgs {
    pub fn run(self, mut root_command: clap::Command) -> Result<()> {
        // The generator panics on a write error, such as a closed pipe, so it writes to a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root_command, "skep", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}
