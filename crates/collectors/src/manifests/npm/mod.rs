//! The lock files and installed packages of npm, pnpm, Yarn, Bun and Deno.

pub mod bun_lock;
pub mod deno_lock;
pub mod install_state;
pub mod installed;
mod outline;
pub mod package_lock;
mod pnpm_key;
pub mod pnpm_lock;
mod reference;
pub mod yarn_lock;
