//! Turns server definitions into package records, and lists every other argument as private.

use itertools::Itertools;
use skep_shared::{Text, text::truncate_field};

use super::{
    command::analyze_command,
    privacy,
    remote::{Origin, parse_origin},
    servers::{Server, Transport},
    spec::{PackageManager, Spec},
};
use crate::{CollectedPackage, Collection, McpServer};

pub fn build_collection(servers: &[Server]) -> Collection {
    let mut collection = Collection::default();
    for server in servers {
        let server_name = truncate_field(&server.name);
        match &server.transport {
            Transport::Local { command, arguments } => {
                add_local_server(&mut collection, &server_name, command, arguments)
            }
            Transport::Remote { url } => add_remote_server(&mut collection, &server_name, url),
        }
    }
    // A local source hides some advisories, so among duplicates a record with any other source is retained.
    collection.packages.sort_by_key(CollectedPackage::is_local);
    let get_identity = |package: &CollectedPackage| {
        let server = package.mcp_server.clone().unwrap_or_default();
        [
            package.name.clone(),
            package.version.clone(),
            server.server_name,
            server.package_manager,
            server.requested_spec,
        ]
    };
    collection.packages = collection.packages.into_iter().unique_by(get_identity).collect();
    collection.private_arguments = privacy::index_arguments(&collection.private_arguments);
    collection
}

fn add_remote_server(collection: &mut Collection, server_name: &str, url: &str) {
    match parse_origin(url) {
        Some(Origin::Valid(origin)) => {
            let spec = Spec { requested_spec: origin.into(), ..Spec::unnamed(PackageManager::Remote, None) };
            collection.packages.push(build_package(server_name, spec));
        }
        Some(Origin::Invalid(origin)) => collection.private_arguments.push(origin.into()),
        None => {}
    }
}

fn add_local_server(collection: &mut Collection, server_name: &str, command: &str, arguments: &[String]) {
    let mut analysis = analyze_command(command, arguments);
    collection.is_incomplete |= analysis.is_incomplete;
    for spec in &mut analysis.specs {
        spec.distinguish_from_label(server_name);
    }

    // Where the scanner finds no package it reports the server's name, which would be a duplicate without a version.
    if analysis.specs.iter().any(|spec| spec.is_published_as(server_name)) {
        collection.private_arguments.push(server_name.into());
    }

    let is_reported = |argument: &str| {
        let option_value = argument.trim_prefix("--package=");
        analysis.specs.iter().any(|spec| spec.verbatim_argument.as_deref() == Some(option_value))
    };
    let command_line = command.contains(char::is_whitespace).then_some(command);
    let words = arguments.iter().map(String::as_str).chain(command_line);
    collection.private_arguments.extend(words.filter(|word| !is_reported(word)).map(Text::from));
    collection.packages.extend(analysis.specs.into_iter().map(|spec| build_package(server_name, spec)));
}

fn build_package(server_name: &str, spec: Spec) -> CollectedPackage {
    let server = McpServer {
        server_name: server_name.into(),
        package_manager: spec.package_manager.as_str().into(),
        requested_spec: spec.requested_spec,
    };
    CollectedPackage {
        source: spec.source,
        mcp_server: Some(Box::new(server)),
        ..CollectedPackage::new(spec.name.unwrap_or_else(|| server_name.into()), spec.version)
    }
}
