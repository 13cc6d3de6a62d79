//! Python's lock files, requirements files and installed distributions.

pub mod conda_lock;
pub mod direct_url;
pub mod installed;
pub mod pdm_lock;
pub mod pipfile_lock;
pub mod poetry_lock;
mod project_directory;
mod project_name;
pub mod pylock;
pub mod requirements;
pub mod uv_lock;
