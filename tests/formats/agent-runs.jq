# The runs of an agent with collectors and change checks, for `make`. They have a cache entry with a download time, a
# package source, a change report and a checked period.

def build_package($name; $version; $source_type; $project_path; $file):
  {record_type: "package", ecosystem: "npm", package_name: $name, normalized_name: $name, version: $version,
   source_type: $source_type, project_path: $project_path, source_file: "\($project_path)/\($file)"};

def build_run($profile; $time; $records; $summary):
  {run_id: "agent-\($profile)-\($time)", scan_time: $time, profile: $profile,
   endpoint: {hostname: "laptop-agent", username: "ana", uid: "501", device_id: "DEV-AGENT"}}
  + ($records[], $summary + {record_type: "scan_summary", end_time: $time,
                             package_records_emitted: ($records | map(select(.record_type == "package")) | length)});

def build_scans($time; $periods):
  {record_type: "skep_scope", scope_version: 1, covers: ["/code"], ecosystems: ["npm", "mcp", "cargo"], ended_by_itself: true,
   cloud_only_files: 3, change_checks: {ecosystems: ["npm", "mcp"], periods: $periods}} as $scope
  | {status: "complete", roots: [{path: "/code"}], files_considered: 10} as $summary
  | build_run("baseline"; $time; [$scope, build_package("ash"; "1.0.0"; "npm-node_modules"; "/code/tools"; "node_modules/ash/package.json")]; $summary),
    build_run("project"; $time; [
      $scope,
      build_package("fern-pad"; "1.2.3"; "npm-cache"; "/code/.npm"; "_cacache/index-v5/0a/1b/2c") + {download_time: "2026-03-04T05:06:07Z"},
      build_package("moss-ui"; "0.1.0"; "npm-lockfile"; "/code/app"; "package-lock.json") + {package_source: "workspace"}
    ]; $summary);

build_scans("2026-05-01T09:00:00Z"; []),
build_run("project"; "2026-05-01T12:00:00Z";
  [build_package("fern-cli"; "2.0.0"; "npm-node_modules"; "/code/app"; "node_modules/fern-cli/package.json")];
  {status: "change_report", roots: [], files_considered: 0}),
build_scans("2026-05-02T09:00:00Z"; [{from: "2026-05-01T09:00:00Z", until: "2026-05-02T09:00:00Z"}])
