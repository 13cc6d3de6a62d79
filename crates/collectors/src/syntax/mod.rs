//! The syntax that several file formats share. Nothing here knows which file its input is from.

pub mod json;
pub mod location;
pub mod npm;
pub mod package_json;
pub mod python;
pub mod tree;
